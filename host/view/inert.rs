//! Text that cannot drive a terminal. A control character is spelled as JSON spells it, so JSON stays what it was.

use std::io::{self, Write};

/// Line breaks and tabs are kept.
pub fn inert(text: &str) -> String {
    String::from_utf8_lossy(&spell_out(text.as_bytes())).into_owned()
}

/// The same for a stream, which must be flushed at its end.
pub struct Inert<W> {
    out: W,
    /// A last byte whose meaning depends on the next.
    held: Vec<u8>,
}

impl<W> Inert<W> {
    pub fn new(out: W) -> Self {
        Self { out, held: Vec::new() }
    }
}

impl<W: Write> Write for Inert<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.held.extend_from_slice(bytes);
        let known = self.held.len() - usize::from(matches!(self.held.last(), Some(b'\r' | 0xc2)));
        self.out.write_all(&spell_out(self.held.drain(..known).as_slice()))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.write_all(&spell_out(&std::mem::take(&mut self.held)))?;
        self.out.flush()
    }
}

fn spell_out(mut bytes: &[u8]) -> Vec<u8> {
    let mut shown = Vec::with_capacity(bytes.len());
    loop {
        bytes = match bytes {
            [] => return shown,
            [byte @ (b'\n' | b'\t'), rest @ ..] => {
                shown.push(*byte);
                rest
            }
            [b'\r', b'\n', rest @ ..] => {
                shown.extend(b"\r\n");
                rest
            }
            [code @ (..0x20 | 0x7f), rest @ ..] | [0xc2, code @ 0x80..0xa0, rest @ ..] => {
                shown.extend(format!("\\u{code:04x}").bytes());
                rest
            }
            [byte, rest @ ..] => {
                shown.push(*byte);
                rest
            }
        };
    }
}
