//! Keeping a spreadsheet from running a cell, in a way that can be undone.

use super::records::Record;

/// A spreadsheet takes a cell that starts with an apostrophe for text.
pub fn without_formula(cell: String) -> String {
    if needs_mark(&cell) { format!("'{cell}") } else { cell }
}

pub fn unmarked(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| needs_mark(rest)).unwrap_or(cell)
}

/// Whether these are the columns of a run's export. Any other file's apostrophes are its author's.
pub fn is_export(header: &Record) -> bool {
    let names: Vec<_> = header.filled().map(|name| name.trim_start_matches("run.")).collect();
    let ours = ["index", "status", "exit_code", "attempts", "duration_ms", "error"];
    names.windows(ours.len()).any(|names| names == ours)
}

/// So does a cell that only looks marked, or it would lose its apostrophe on the way back.
fn needs_mark(cell: &str) -> bool {
    let cell = cell.trim_start_matches('\'');
    let visible = cell.trim_start_matches(|c: char| c.is_whitespace() || c.is_control() || c == '\u{feff}');
    visible.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) && !cell.parse::<f64>().is_ok_and(f64::is_finite)
}
