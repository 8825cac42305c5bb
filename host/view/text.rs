//! Small pieces of wording, and making any bytes safe to show.

use std::time::{Duration, SystemTime};

/// On one line, with control characters spelled out, so that it can pass for nothing but itself.
pub fn line(bytes: &[u8], most: usize) -> String {
    let mut shown = String::new();
    for chunk in bytes[..bytes.len().min(most.saturating_add(4))].utf8_chunks() {
        for c in chunk.valid().chars() {
            if c.is_control() && c != '\t' { shown.extend(c.escape_default()) } else { shown.push(c) }
        }
        shown += &chunk.invalid().escape_ascii().to_string();
    }
    clip(&shown, most)
}

/// Output without colours or control characters, its line breaks kept.
pub fn printable(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let text = console::strip_ansi_codes(&text).replace("\r\n", "\n").replace('\r', "\n");
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}

pub fn clip(text: &str, most: usize) -> String {
    if text.len() <= most { text.to_owned() } else { format!("{}…", &text[..text.floor_char_boundary(most)]) }
}

/// The last guard on a reply's size.
pub fn fit(mut reply: String, budget: Option<usize>) -> String {
    const NOTICE: &str = "\n[Cut at max_reply_bytes.]";
    reply.truncate(reply.trim_end_matches('\n').len());
    if let Some(budget) = budget.filter(|budget| reply.len() > *budget) {
        let notice = if budget > 2 * NOTICE.len() { NOTICE } else { "" };
        reply.truncate(reply.floor_char_boundary(budget - notice.len()));
        reply += notice;
    }
    reply
}

/// `label: text`, with any further lines indented under it.
pub fn labelled(label: &str, text: &str) -> String {
    match text.trim_end() {
        "" => format!("  {label}\n"),
        text if text.contains('\n') => format!("  {label}:\n    {}\n", text.replace('\n', "\n    ")),
        text => format!("  {label}: {text}\n"),
    }
}

pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn capital(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}

pub fn dollars(amount: f64) -> String {
    if amount >= 0.1 || amount == 0.0 { format!("${amount:.2}") } else { format!("${amount:.4}") }
}

/// RFC 3339, in UTC, rounded up to the second.
pub fn timestamp(ms: u64) -> String {
    humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_secs(ms.div_ceil(1000))).to_string()
}

/// `1-16, 18, 20-300`.
pub fn ranges(indexes: &[usize], most: usize) -> String {
    let mut shown = String::new();
    for run in indexes.chunk_by(|a, b| a + 1 == *b) {
        if shown.len() > most {
            return shown + ", …";
        }
        shown += if shown.is_empty() { "" } else { ", " };
        shown += &if let [first, .., last] = run { format!("{first}-{last}") } else { run[0].to_string() };
    }
    shown
}
