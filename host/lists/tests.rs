use std::path::Path;

use super::{Parsed, Reading};

fn parse(bytes: &[u8], name: Option<&Path>, column: Option<&str>) -> anyhow::Result<Parsed> {
    Reading { column: column.map(str::to_owned), ..Reading::default() }.parse(bytes, name, "/nowhere".as_ref())
}

fn read_file(path: &Path) -> anyhow::Result<Parsed> {
    Reading::default().file(path, "/nowhere".as_ref(), &|| true)
}

fn read(name: &str, bytes: impl AsRef<[u8]>, column: Option<&str>) -> Parsed {
    let bytes = bytes.as_ref();
    parse(bytes, Some(Path::new(name)), column).unwrap_or_else(|error| panic!("{}: {error}", bytes.escape_ascii()))
}

fn error(name: &str, bytes: impl AsRef<[u8]>, column: Option<&str>) -> String {
    parse(bytes.as_ref(), Some(Path::new(name)), column).unwrap_err().to_string()
}

fn items(name: &str, bytes: impl AsRef<[u8]>) -> Vec<String> {
    read(name, bytes, None).list.items().map(|item| String::from_utf8(item.to_vec()).unwrap()).collect()
}

const CLEAN: &str = "name,city,zip\nZoë,\"Köln, DE\",01067\nAl,Rome,1.10\n";

#[test]
fn messy_tables_give_the_list_of_the_clean_one() {
    let clean = read("a.csv", CLEAN, None).list;
    assert_eq!(clean.row(1).cells, ["Zoë".as_bytes(), "Köln, DE".as_bytes(), b"01067"]);
    let utf16 = |unit: fn(u16) -> [u8; 2], mark| format!("{mark}{CLEAN}").encode_utf16().flat_map(unit).collect();
    let mut forms: Vec<Vec<u8>> = vec![utf16(u16::to_le_bytes, "\u{feff}"), utf16(u16::to_be_bytes, "\u{feff}")];
    let texts = [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n"),
        CLEAN.replace('\n', "\n,,\n"),
        CLEAN.replace('\n', ",,\n"),
        format!("```csv\n{CLEAN}```\n"),
        CLEAN.trim_end().to_owned(),
        format!("Customers\n{CLEAN}"),
        format!("Customers,,\nExported on May 5, 2024\n\n{CLEAN}"),
        format!("# one, two, three\n{CLEAN}"),
        CLEAN.replace("Al,", "name,city,zip\nAl,"),
        CLEAN.replace("Al,", "\u{feff}name,city,zip\nAl,"),
        format!("Made:,today,by me\nFor:,you,too\n{CLEAN}"),
        "name,city,zip\nZoë,\"Köln, DE\" ,\"01067\"\nAl,Rome,1.10\n".to_owned(),
        "name;city;zip\nZoë;Köln, DE;01067\nAl;Rome;1.10\n".to_owned(),
        "sep=;\nname;city;zip\nZoë;Köln, DE;01067\nAl;Rome;1.10\n".to_owned(),
        "name\tcity\tzip\nZoë\tKöln, DE\t01067\nAl\tRome\t1.10\n".to_owned(),
        "name, city, zip\nZoë, \"Köln, DE\", 01067\nAl, Rome, 1.10\n".to_owned(),
        "name, city, zip\nZoë,\"Köln, DE\", 01067\nAl, Rome, 1.10\n".to_owned(),
        ",name,city,zip\n,Zoë,\"Köln, DE\",01067\n,Al,Rome,1.10\n".to_owned(),
    ];
    forms.extend(texts.map(String::into_bytes));
    for form in forms {
        assert_eq!(read("a.csv", &form, None).list, clean, "{}", form.escape_ascii());
        assert_eq!(read("a.csv", &form, Some("NAME")).list, clean, "{}", form.escape_ascii());
    }
}

#[test]
fn json_gives_the_same_list_with_numbers_as_typed() {
    let rows = [r#"{"name":"Zo\u00eb","city":"Köln, DE","zip":"01067"}"#, r#"{"zip":1.10,"name":"Al","city":"Rome"}"#];
    let array = format!("[\n{}\n]", rows.join(",\n"));
    let wrapped = format!(r#"{{"count":2,"rows":{array}}}"#);
    for (name, text) in [("a.json", &array), ("a", &array), ("a.json", &wrapped), ("a.jsonl", &rows.join("\r\n\r\n"))] {
        assert_eq!(read(name, text, None).list, read("a.csv", CLEAN, None).list, "{text}");
    }
    assert_eq!(
        items("a.json", r#"["a b", 12345678901234567890123, [1, 2]]"#),
        ["a b", "12345678901234567890123", "[1, 2]"]
    );
}

#[test]
fn says_what_it_understood() {
    let bytes: Vec<u8> = "\u{feff}Staff\n\na;b\n;2\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(
        read("a.csv", bytes, None).understood,
        "CSV with semicolons, UTF-16LE, header on line 3, 1 item is empty"
    );
}

#[test]
fn lines_are_not_mistaken_for_a_table_or_for_json() {
    for text in [
        "Smith, John\nDoe, Jane",
        "a.txt,1\nb.txt,2",
        "[x] done\n[ ] not",
        "{a,b}.txt\nc",
        "M\ta.rs\nD\tb.rs",
        "[1]\n[2] b",
    ] {
        assert_eq!(items("list", text), text.lines().collect::<Vec<_>>());
    }
    assert_eq!(items("list.txt", "a,b\nc,d\n"), ["a,b", "c,d"]);
    assert_eq!(items("list", "a,b\nc,d\n"), ["c"]);
    assert_eq!(items("list", "a\nb\0c\0"), ["a\nb", "c"]);
}

#[test]
fn one_column_needs_no_header_if_it_is_plainly_data() {
    assert_eq!(items("a.csv", "https://a.example\nhttps://b.example\n"), ["https://a.example", "https://b.example"]);
    assert_eq!(items("a.csv", "url\nhttps://a.example\n"), ["https://a.example"]);
    assert_eq!(items("a.csv", "Pages to check today\n\nurl\nhttps://a.example\n"), ["https://a.example"]);
    assert_eq!(items("a.csv", "task\nrun a; run b\nrest\n"), ["run a; run b", "rest"]);
}

#[test]
fn file_names_of_any_kind_are_no_header() {
    for text in ["Main.swift\nApp.swift", "IMG_1.JPG\nIMG_2.JPG", "My Report.pdf\nb.pdf", "src/app\nsrc/lib\nb.rs"] {
        assert_eq!(items("a.csv", text), text.lines().collect::<Vec<_>>());
    }
    assert_eq!(items("a.csv", "Input/Output\nin\nout\n"), ["in", "out"]);
    assert_eq!(items("a.csv", "user.name,age\nal,30\n"), ["al"]);
}

#[test]
fn one_column_may_hold_the_other_delimiters_unquoted() {
    for text in [
        "Page title\nHome | Acme\nAbout | Acme\nContact",
        "Full name\nSmith; John\nDoe; Jane",
        "command\ncd a; make\ncd b; make",
    ] {
        let lines: Vec<_> = text.lines().collect();
        assert_eq!(items("a.csv", text), lines[1..]);
        assert_eq!(read("a.csv", text, Some(lines[0])).list, read("a.csv", text, None).list);
    }
    assert_eq!(read("a.csv", "tags\na;b\nc;d\n", Some("tags")).list.item(1), b"a;b");
    assert_eq!(items("a.csv", "Our staff\nname; age\nAl; 30\n"), ["Al"]);
}

#[test]
fn a_header_is_not_taken_for_a_title() {
    for above in
        ["name, role\n\n", "name,2023,2024\n\n", "name,1,2,3\n", "# name,role\n", "Made,2024-05-05\n\nname,role\n"]
    {
        let header = above.trim_end().lines().last().unwrap();
        let cell = if header.contains(", ") { ", x" } else { ",x" };
        let row = |name| format!("{name}{}", cell.repeat(header.matches(',').count()));
        let text = format!("{above}{}\n{}\n", row("al"), row("bo"));
        assert_eq!(items("a.csv", &text), ["al", "bo"], "{text}");
    }
}

#[test]
fn cells_stay_as_typed() {
    assert_eq!(
        items("a.csv", "a,b\n\"Heat\" (1995),1\n x ,2\n\"l1\r\nl2 \"\"q\"\"\",3"),
        ["\"Heat\" (1995)", " x ", "l1\r\nl2 \"q\""]
    );
    assert_eq!(items("a.csv", "Name,Date of birth\n\nAl,unknown\n\nBo,May\n"), ["Al", "Bo"]);
    assert_eq!(items("a.csv", ",name\n0,Al\n1,Bo\n"), ["Al", "Bo"]);
}

#[test]
fn what_is_ambiguous_is_refused_with_its_line() {
    for (name, text, expected) in [
        ("a.csv", "a,b\n1,2\n3,4,5\n6,7\n", "line 3 has 3 cells, but the header on line 1 has 2"),
        ("a.csv", "a,b\n1,2\n\"3,4\n5,6\n", "line 3 has a \" that is not closed"),
        ("a.csv", "a.txt,1\nb.txt,2\n", "line 1 has \"a.txt\", which looks like data"),
        ("a.csv", "Main.swift,x\nApp.swift,y\n", "line 1 has \"Main.swift\", which looks like data"),
        ("a.csv", "src/a.py,TODO\nsrc/b.py,12\nsrc/c.py,7\n", "line 1 has \"src/a.py\""),
        ("a.csv", "Staff list\nwho; role\nal; dev\n", "either line 1 or line 2"),
        ("a.csv", "Staff, by team\n\nwho, role\nal, dev\n", "either line 1 or line 3 could be the header"),
        ("a.csv", "alice,2020-01-01\nbob,2021-01-01\n", "line 1 has \"2020-01-01\""),
        ("a.csv", "alice,30\nbob,40\n", "line 1 has \"30\", which looks like data"),
        ("a.csv", "Full name\nSmith, John\nDoe, Jane\n", "either line 1 or line 2"),
        ("a.csv", "a,b\nx,y,z\nu,v,w\n", "either line 1 or line 2"),
        ("a.csv", "name\nSmith, John\nDoe, Jane\n", "either line 1 or line 2"),
        ("a.jsonl", "{\"a\":1}\n{\"a\":}\n", "line 2"),
        ("a.json", "[{\"a\":1},\n2]", "value 2 (line 2)"),
        ("a.json", "{\"a\":[],\"b\":[]}", "several arrays"),
        ("a.csv", "a,b\n1,2\0\n", "line 2 has a NUL byte"),
        ("a.xlsx", "PK\x03\x04", "Save the sheet as CSV"),
    ] {
        let error = error(name, text, None);
        assert!(error.contains(expected), "{text}: {error}");
    }
    assert!(error("a.csv", b"\xc3\xa9\n\xe9\n", None).starts_with("line 2 is not UTF-8"));
    assert_eq!(error("a.csv", CLEAN, Some("town")), r#"it has no column "town". Use one of: "name", "city", "zip"."#);
}

#[test]
fn limits_are_named() {
    assert!(error("a.txt", "a\n".repeat(1_000_001), None).contains("at most 1,000,000 items"));
    assert!(error("a.txt", "a".repeat((1 << 20) + 1), None).contains("1 MiB"));
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(1 << 30).unwrap();
    assert!(read_file(file.path()).unwrap_err().to_string().contains("256 MiB"));
}

#[test]
fn a_pipe_with_no_writer_or_a_device_does_not_block() {
    let folder = tempfile::tempdir().unwrap();
    let pipe = folder.path().join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    assert!(read_file(&pipe).unwrap_err().to_string().contains("its writer has not finished"));
    assert!(read_file(Path::new("/dev/zero")).unwrap_err().to_string().contains("device"));
}

#[test]
#[cfg(target_os = "linux")]
fn the_name_of_a_real_file_keeps_its_bytes() {
    use std::os::unix::ffi::OsStrExt;
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(std::ffi::OsStr::from_bytes(b"caf\xe9")), "").unwrap();
    std::fs::write(folder.path().join("list"), b"caf\xe9\n").unwrap();
    assert_eq!(read_file(&folder.path().join("list")).unwrap().list.item(1), b"caf\xe9");
}

#[test]
fn any_bytes_are_read_or_refused() {
    let pieces: Vec<&[u8]> =
        b"a~b c~1~a.txt~,~,~;~\t~\n~\n~\r~\"~ ~[~]~{~}~:~\"k\":~\\~\0~\xe9~\xc3\xa9~\xff\xfe~# ~sep=~```"
            .split(|&byte| byte == b'~')
            .collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5_000 {
        let bytes: Vec<u8> =
            (0..random.usize(..16)).flat_map(|_| pieces[random.usize(..pieces.len())]).copied().collect();
        let (name, column) = (random.choice(["a", "a.csv", "a.tsv", "a.json"]), random.choice(["", "a"]));
        match parse(&bytes, name.map(Path::new), column) {
            Ok(parsed) => assert!(!parsed.understood.is_empty() && parsed.list.len() <= bytes.len()),
            Err(error) => assert!(error.to_string().ends_with('.'), "{error}"),
        }
    }
}

#[test]
fn a_table_of_text_alone_is_found_under_its_title_whatever_its_columns_are_called() {
    for text in [
        "Staff list,,2024-05-05\n,,\nwho,role,team\nal,dev,a\nbo,ops,b\n",
        "Staff list,,Made in May\n\nwho,role,team\nal,dev,a\nbo,ops,b\n",
        "Staff, by team\n\nname, role\nal, dev\nbo, ops\n",
        "# exported by tool, v2\nwho, role\nal, dev\nbo, ops\n",
        "Staff list\nname; role\nal; dev\nbo; ops\n",
        "name,2024\n\nal,x\nbo,y\n",
        "name, age\n\nal, unknown\nbo, 4\n",
        "who,user.name,Node.js\nal,Al,yes\nbo,Bo,no\n",
        "host,80,443\nal,1,2\nbo,3,4\n",
        "who,1/5/24,9:00\nal,1,2\nbo,3,4\n",
    ] {
        assert_eq!(items("a.csv", text), ["al", "bo"], "{text}");
    }
    assert_eq!(items("a.csv", "owner/repo\nrust-lang/rust\n"), ["rust-lang/rust"]);
}
