//! Splits a script into simple commands, and finds the bodies of its here-documents.

use anyhow::{Result, bail};

use super::words::{Cursor, Within};
use super::{HereDocument, Part, Simple, Syntax, Word};
use crate::template::holes::WORD_BREAK;

pub fn scan(script: &str) -> Result<Syntax> {
    scan_until(script, 0, false)
}

/// With `parenthesis`, stops before the `)` that closes a substitution.
pub(super) fn scan_until(script: &str, depth: usize, parenthesis: bool) -> Result<Syntax> {
    let mut scanner = Scanner {
        cursor: Cursor::new(script, depth)?,
        syntax: Syntax::default(),
        command: Simple::default(),
        open: Vec::new(),
        awaited: Vec::new(),
    };
    while let Some(c) = scanner.cursor.peek() {
        if c == ')' && parenthesis && scanner.open.is_empty() {
            break;
        }
        scanner.step(c)?;
    }
    if parenthesis && scanner.cursor.peek().is_none() {
        bail!("a $( that is never closed");
    }
    scanner.end_command();
    Ok(Syntax { source: script[..scanner.cursor.at].to_owned(), ..scanner.syntax })
}

#[derive(PartialEq)]
enum Open {
    Parenthesis,
    /// Here a `)` ends a pattern and closes nothing.
    Case,
}

/// A here-document whose body starts on the next line.
struct Awaited {
    command: usize,
    delimiter: Word,
    strips_tabs: bool,
}

struct Scanner<'a> {
    cursor: Cursor<'a>,
    syntax: Syntax,
    command: Simple,
    open: Vec<Open>,
    awaited: Vec<Awaited>,
}

impl Scanner<'_> {
    fn step(&mut self, c: char) -> Result<()> {
        if self.skip_blanks() {
            return Ok(());
        }
        let rest = self.cursor.rest();
        if c == '#' {
            self.cursor.at += rest.find('\n').unwrap_or(rest.len());
        } else if self.cursor.eat("\n") {
            self.end_command();
            for awaited in std::mem::take(&mut self.awaited) {
                self.here_document(awaited)?;
            }
        } else if rest.starts_with("<(") || rest.starts_with(">(") {
            self.word()?;
        } else if c == '<' || c == '>' || rest.starts_with("&>") {
            self.redirection()?;
        } else if let Some(word) = self.cursor.arithmetic_command()? {
            self.command.words.push(word);
        } else if ";&|()".contains(c) {
            self.operator(c);
        } else {
            self.word()?;
        }
        Ok(())
    }

    fn skip_blanks(&mut self) -> bool {
        let start = self.cursor.at;
        while [" ", "\t", "\\\n", WORD_BREAK.encode_utf8(&mut [0; 4])].iter().any(|blank| self.cursor.eat(blank)) {}
        self.cursor.at > start
    }

    fn operator(&mut self, c: char) {
        self.syntax.has_operators = true;
        if !self.cursor.eat("||") {
            self.cursor.at += 1;
            self.command.piped = c == '|';
        }
        self.end_command();
        if c == '(' {
            self.open.push(Open::Parenthesis);
        } else if c == ')' {
            self.open.pop_if(|open| *open == Open::Parenthesis);
        }
    }

    fn word(&mut self) -> Result<()> {
        let word = self.cursor.word()?;
        let written = &self.cursor.text[word.span.clone()];
        if matches!(written, "case" | "esac") && self.command.start() == self.command.words.len() {
            if written == "case" {
                self.open.push(Open::Case);
            } else {
                self.open.pop_if(|open| *open == Open::Case);
            }
        }
        let is_descriptor = written.bytes().all(|b| b.is_ascii_digit()) && self.cursor.rest().starts_with(['<', '>']);
        if !is_descriptor {
            self.command.words.push(word);
        }
        Ok(())
    }

    fn redirection(&mut self) -> Result<()> {
        const OPERATORS: [&str; 12] = ["<<<", "<<-", "<<", "<&", "<>", "<", "&>>", "&>", ">>", ">&", ">|", ">"];
        self.syntax.has_operators = true;
        let operator = OPERATORS.into_iter().find(|operator| self.cursor.eat(operator));
        self.skip_blanks();
        let word = self.cursor.word()?;
        match operator {
            Some("<<<") => self.command.here_strings.push(word),
            Some(operator @ ("<<" | "<<-")) => {
                let command = self.syntax.commands.len();
                self.command.targets.push(Word { span: word.span.start..word.span.start, parts: Vec::new() });
                self.awaited.push(Awaited { command, delimiter: word, strips_tabs: operator == "<<-" });
            }
            _ => self.command.targets.push(word),
        }
        Ok(())
    }

    fn here_document(&mut self, Awaited { command, delimiter, strips_tabs }: Awaited) -> Result<()> {
        let (start, last_line) = (self.cursor.at, delimiter.text());
        let (mut body, mut end) = (String::new(), self.cursor.text.len());
        for line in self.cursor.rest().split_inclusive('\n') {
            self.cursor.at += line.len();
            let line = if strips_tabs { line.trim_start_matches('\t') } else { line };
            if line.strip_suffix('\n').unwrap_or(line) == last_line {
                end = self.cursor.at - usize::from(line.ends_with('\n'));
                break;
            }
            body.push_str(line);
        }
        let text = body.clone();
        let body = if delimiter.parts.iter().all(|part| matches!(part, Part::Text(_))) {
            Cursor::new(&body, self.cursor.depth + 1)?.parts(Within::HereDocument)?
        } else {
            vec![Part::Single(body)]
        };
        let document = HereDocument { delimiter: delimiter.span, span: start..end, text, body };
        self.syntax.commands[command].here_documents.push(document);
        Ok(())
    }

    fn end_command(&mut self) {
        let command = std::mem::take(&mut self.command);
        if command.words.len() + command.targets.len() + command.here_strings.len() > 0 {
            self.syntax.commands.push(command);
        }
    }
}
