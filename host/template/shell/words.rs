//! Splits a word into its quotes and expansions.

use anyhow::{Context, Result, bail, ensure};

use super::scan::scan_until;
use super::{Parameter, Part, Word, name_length};
use crate::template::holes::WORD_BREAK;

/// Keeps the stack, and the second reading of a `$((` that proves to be a subshell, small.
const MAX_DEPTH: usize = 24;

/// The parameter that `text` starts with, read as if within double quotes.
pub fn expansion_at(text: &str) -> Option<Parameter> {
    Cursor::new(text, 0).ok()?.parameter(true).ok()?
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Within {
    Word,
    DoubleQuotes,
    HereDocument,
    Braces { quoted: bool },
    Arithmetic { open: char, close: char },
}

pub(super) struct Cursor<'a> {
    pub text: &'a str,
    pub at: usize,
    pub depth: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str, depth: usize) -> Result<Self> {
        ensure!(depth < MAX_DEPTH, "expansions nested too deeply");
        Ok(Self { text, at: 0, depth })
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    pub fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.rest().starts_with(text);
        self.at += if found { text.len() } else { 0 };
        found
    }

    fn next(&mut self) -> Option<char> {
        self.peek().inspect(|c| self.at += c.len_utf8())
    }

    pub fn word(&mut self) -> Result<Word> {
        let start = self.at;
        let mut parts = Vec::new();
        if let Some(opening) = ["<(", ">("].into_iter().find(|opening| self.rest().starts_with(opening)) {
            parts.push(self.substitution(opening)?);
        }
        parts.extend(self.parts(Within::Word)?);
        Ok(Word { span: start..self.at, parts })
    }

    pub fn arithmetic_command(&mut self) -> Result<Option<Word>> {
        let start = self.at;
        Ok(self.arithmetic("((", "))")?.map(|part| Word { span: start..self.at, parts: vec![part] }))
    }

    /// Stops before whatever ends them.
    pub fn parts(&mut self, within: Within) -> Result<Vec<Part>> {
        self.depth += 1;
        ensure!(self.depth < MAX_DEPTH, "expansions nested too deeply");
        let (mut parts, mut nesting) = (Vec::new(), 0);
        while let Some(c) = self.peek() {
            match within {
                Within::Word if " \t\n;&|()<>".contains(c) || c == WORD_BREAK => break,
                Within::DoubleQuotes if c == '"' => break,
                Within::Braces { .. } if c == '}' => break,
                Within::Arithmetic { close, .. } if c == close && nesting == 0 => break,
                Within::Arithmetic { open, close } => nesting += i32::from(c == open) - i32::from(c == close),
                _ => {}
            }
            if let Some(part) = self.special(c, within)? {
                parts.push(part);
                continue;
            }
            self.next();
            match parts.last_mut() {
                Some(Part::Text(text)) => text.push(c),
                _ => parts.push(Part::Text(c.into())),
            }
        }
        self.depth -= 1;
        Ok(parts)
    }

    fn special(&mut self, c: char, within: Within) -> Result<Option<Part>> {
        let quoted = !matches!(within, Within::Word | Within::Braces { quoted: false });
        Ok(match c {
            '\\' => {
                let escapable = |next: &char| match within {
                    _ if !quoted || "$`\\\n".contains(*next) => true,
                    Within::Braces { .. } => "\"}".contains(*next),
                    _ => *next == '"' && within != Within::HereDocument,
                };
                let next = self.rest().chars().nth(1).filter(escapable);
                next.inspect(|next| self.at += 1 + next.len_utf8()).map(Part::Escaped)
            }
            '\'' if !quoted => {
                let (text, _) = self.rest()[1..].split_once('\'').context("a ' that is never closed")?;
                self.at += text.len() + 2;
                Some(Part::Single(text.to_owned()))
            }
            '"' if within != Within::HereDocument => {
                self.at += 1;
                let parts = self.parts(Within::DoubleQuotes)?;
                ensure!(self.eat("\""), "a \" that is never closed");
                Some(Part::Double(parts))
            }
            '`' => Some(self.backticks(within == Within::DoubleQuotes)?),
            '$' => self.dollar(quoted)?,
            _ => None,
        })
    }

    fn dollar(&mut self, quoted: bool) -> Result<Option<Part>> {
        for (opening, closing) in [("$((", "))"), ("$[", "]")] {
            if let Some(part) = self.arithmetic(opening, closing)? {
                return Ok(Some(part));
            }
        }
        if self.rest().starts_with("$(") {
            return self.substitution("$(").map(Some);
        }
        if !quoted && self.eat("$'") {
            let start = self.at;
            loop {
                match self.next().context("a ' that is never closed")? {
                    '\'' => return Ok(Some(Part::Ansi(self.text[start..self.at - 1].to_owned()))),
                    '\\' => _ = self.next(),
                    _ => {}
                }
            }
        }
        Ok(self.parameter(quoted)?.map(Part::Parameter))
    }

    fn parameter(&mut self, quoted: bool) -> Result<Option<Parameter>> {
        let start = self.at;
        let braced = self.eat("${");
        self.at += usize::from(!braced);
        let is_prefix = |prefix: &&str| braced && self.rest().strip_prefix(prefix).is_some_and(|r| name_length(r) > 0);
        let prefix = ["#", "!"].into_iter().find(is_prefix).unwrap_or("");
        self.at += prefix.len();
        let is_special = self.peek().is_some_and(|c| c.is_ascii_digit() || "@*#?$!-".contains(c));
        let name = &self.rest()[..name_length(self.rest()).max(is_special.into())];
        self.at += name.len();
        if !braced && name.is_empty() {
            self.at = start;
            return Ok(None);
        }
        let mut operation = None;
        if braced {
            // Quotes in a pattern are quotes even when the whole expansion is quoted.
            let quoted = quoted && !self.rest().starts_with(['#', '%', '/']);
            operation = Some(self.parts(Within::Braces { quoted })?);
            ensure!(self.eat("}"), "a ${{ that is never closed");
        }
        Ok(Some(Parameter { written: self.text[start..self.at].to_owned(), prefix, name: name.to_owned(), operation }))
    }

    /// Reads nothing unless this opens and closes as arithmetic does: `((a) | b)` is a subshell.
    fn arithmetic(&mut self, opening: &'static str, closing: &'static str) -> Result<Option<Part>> {
        let start = self.at;
        if self.eat(opening) {
            let (open, close) = if closing == "]" { ('[', ']') } else { ('(', ')') };
            let parts = self.parts(Within::Arithmetic { open, close })?;
            if self.eat(closing) {
                return Ok(Some(Part::Arithmetic { opening, parts, closing }));
            }
            // Each such level doubles the reading of what it holds, so few are allowed.
            ensure!(self.depth < MAX_DEPTH / 2, "expansions nested too deeply");
        }
        self.at = start;
        Ok(None)
    }

    fn substitution(&mut self, opening: &'static str) -> Result<Part> {
        let start = self.at;
        let syntax = scan_until(&self.rest()[opening.len()..], self.depth + 1, true)?;
        self.at += opening.len() + syntax.source.len() + ")".len();
        Ok(Part::Substitution { opening, syntax, written: self.text[start..self.at].to_owned() })
    }

    fn backticks(&mut self, in_double_quotes: bool) -> Result<Part> {
        let start = self.at;
        self.at += 1;
        let mut script = String::new();
        loop {
            match self.next() {
                None => bail!("a ` that is never closed"),
                Some('`') => break,
                Some('\\') if self.peek().is_some_and(|c| "$`\\".contains(c) || c == '"' && in_double_quotes) => {
                    script.extend(self.next());
                }
                Some(c) => script.push(c),
            }
        }
        let syntax = scan_until(&script, self.depth + 1, false)?;
        Ok(Part::Substitution { opening: "`", syntax, written: self.text[start..self.at].to_owned() })
    }
}
