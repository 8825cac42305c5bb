//! What a cell looks like, which is all that tells a header from a row.

use std::sync::LazyLock;

use regex::Regex;

/// What lists' first columns are mostly called.
const USUAL_WORDS: &str = "command dir directory file filename folder full host id item key link login name org owner \
    package path project repo repository service source task url user username";

/// A number, date, address or file name, which nobody would call a column.
pub fn is_data(cell: &str) -> bool {
    static DATA: LazyLock<Regex> = LazyLock::new(|| {
        let pattern =
            r"^[-+]?[0-9][-0-9.,:/ TZ]*$|://|^[^ ]+@[^ ]+\.[a-z]+$|^[.~]*/[^ ]|^[^ ]*[^ .]\.[a-z][a-z0-9]{0,3}$";
        Regex::new(pattern).expect("the pattern is valid")
    });
    DATA.is_match(cell.trim())
}

/// Such as `Main.swift`, `My Report.PDF` or `src/app`. A column may have a name like that, so it takes more to tell.
pub fn is_path(cell: &str) -> bool {
    static PATH: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[^ ]+/[^ ]*$|[^ .]\.[A-Za-z][A-Za-z0-9]{0,9}$").expect("the pattern is valid"));
    PATH.is_match(cell.trim()) && !cell.contains("://") && !cell.contains('@')
}

/// A year, a date or a time of day.
pub fn is_time(cell: &str) -> bool {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[-0-9./: TZ]*(\b(19|20)[0-9]{2}\b|[0-9][/:][0-9])").expect("the pattern is valid")
    });
    TIME.is_match(cell)
}

/// Such as `name`, `File path` or `owner/repo`.
pub fn is_usual_name(cell: &str) -> bool {
    let is_usual = |word: &str| USUAL_WORDS.split(' ').any(|usual| usual.eq_ignore_ascii_case(word));
    cell.split([' ', '_', '-', '.', '/']).all(is_usual)
}
