//! The items in what a command printed.

/// Lines, trimmed, without the blank ones. Output with a NUL, as from `find -print0`, is split there and kept exact.
pub fn printed_items(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    let output = output.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(output);
    let (output, separator) = match memchr::memrchr(0, output) {
        Some(last) if output[last + 1..].trim_ascii().is_empty() => (&output[..last], 0),
        Some(_) => (output, 0),
        None => (output, b'\n'),
    };
    let items = output.split(move |byte| *byte == separator);
    items.map(move |item| if separator == 0 { item } else { item.trim_ascii() }).filter(|item| !item.is_empty())
}
