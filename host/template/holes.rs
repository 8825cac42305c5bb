//! Text with holes. While a command is being rewritten, a hole is one private-use character, so that it passes
//! through the scanners of nested shells like any other letter.

use anyhow::{Context, Result};

use super::field::Value;
use super::quote::Quoting;
use super::rewrite::Held;
use crate::lists::Row;

const FIRST: u32 = 0x10_0001;

/// Stands between the words that `ssh` and `eval` join into one script. It scans as a space.
pub const WORD_BREAK: char = '\u{10_0000}';

pub fn is_reserved(c: char) -> bool {
    c >= WORD_BREAK
}

#[derive(Clone, Debug)]
pub enum Hole {
    Fill(Fill),
    /// What the shell at `depth` expands before it hands the text on, and what the result may hold.
    Expansion {
        source: String,
        depth: usize,
        carries: Held,
    },
}

/// A value, quoted once for each shell that will read it, innermost first.
#[derive(Clone, Debug, PartialEq)]
pub struct Fill {
    pub value: Value,
    pub quotings: Vec<Quoting>,
    /// Anything but a number is put between these, to make a program's string literal.
    pub literal: Option<u8>,
}

impl From<Value> for Fill {
    fn from(value: Value) -> Self {
        Self { value, quotings: Vec::new(), literal: None }
    }
}

impl Fill {
    pub fn quoted(mut self, quoting: Quoting) -> Self {
        self.quotings.push(quoting);
        self
    }

    fn write(&self, row: &Row, out: &mut Vec<u8>) -> Result<()> {
        let mut value = self.value.of(row);
        anyhow::ensure!(!value.contains(&0), "the item has a NUL byte, which no command can be given. Remove it.");
        if let Some(quote) = self.literal.filter(|_| !is_number(&value)) {
            value = [&[quote], &*value, &[quote]].concat().into();
        }
        for quoting in &self.quotings {
            let mut quoted = Vec::new();
            quoting.write(&value, &mut quoted);
            value = quoted.into();
        }
        out.extend(&*value);
        Ok(())
    }
}

/// Only what a program prints back as it was written, so not `007` or `1.10`.
fn is_number(value: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(value) else { return false };
    text.len() <= 15 && text.parse::<f64>().is_ok_and(|number| number.is_finite() && number.to_string() == text)
}

#[derive(Default)]
pub struct Holes(Vec<Hole>);

impl Holes {
    pub fn add(&mut self, hole: Hole) -> Result<char> {
        let mark = char::from_u32(FIRST + self.0.len() as u32);
        self.0.push(hole);
        mark.context("the command has too many expansions. Move it into a script, and pass $item to that.")
    }

    pub fn get(&self, mark: char) -> Option<&Hole> {
        self.0.get(u32::from(mark).checked_sub(FIRST)? as usize)
    }

    /// `None` if the text waits for a shell's expansion.
    pub fn finish(&self, text: &str) -> Option<Text> {
        let (mut pieces, mut tail) = (Vec::new(), String::new());
        for c in text.chars() {
            match self.get(c) {
                Some(Hole::Fill(fill)) => pieces.push((std::mem::take(&mut tail), fill.clone())),
                Some(Hole::Expansion { .. }) => return None,
                None => tail.push(c),
            }
        }
        Some(Text { pieces, tail })
    }
}

/// Text that lacks only an item.
#[derive(Debug)]
pub struct Text {
    /// Each fill with the text before it.
    pieces: Vec<(String, Fill)>,
    tail: String,
}

impl Text {
    pub fn render(&self, row: &Row) -> Result<Vec<u8>> {
        let mut out = Vec::with_capacity(self.tail.len() + self.pieces.len() * (row.item.len() + 32));
        for (before, fill) in &self.pieces {
            out.extend(before.as_bytes());
            fill.write(row, &mut out)?;
        }
        out.extend(self.tail.as_bytes());
        Ok(out)
    }
}
