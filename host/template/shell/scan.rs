//! Splits a script into simple commands, and finds the bodies of its here-documents.

use anyhow::{Result, bail};

use super::words::{Cursor, Within};
use super::{HereDocument, Part, Simple, Syntax, Word};
use crate::template::code::among;
use crate::template::holes::WORD_BREAK;

pub fn scan(script: &str) -> Result<Syntax> {
    scan_until(script, 0, false)
}

/// With `parenthesis`, stops before the `)` that closes a substitution.
pub(super) fn scan_until(script: &str, depth: usize, parenthesis: bool) -> Result<Syntax> {
    let (cursor, command) = (Cursor::new(script, depth)?, Simple::default());
    let mut scanner = Scanner { cursor, commands: vec![], command, open: vec![], awaited: vec![], pipeline: None };
    while let Some(c) = scanner.cursor.peek() {
        if c == ')' && parenthesis && !scanner.is_in(")") && !scanner.is_in("esac") && !scanner.is_in("]]") {
            break;
        }
        scanner.step(c)?;
    }
    if parenthesis && scanner.cursor.peek().is_none() {
        bail!("a $( that is never closed");
    }
    scanner.end_command("");
    Ok(Syntax { source: script[..scanner.cursor.at].to_owned(), commands: scanner.commands })
}

/// A here-document whose body starts on the next line.
struct Awaited {
    command: usize,
    delimiter: Word,
    strips_tabs: bool,
}

struct Scanner<'a> {
    cursor: Cursor<'a>,
    commands: Vec<Simple>,
    command: Simple,
    /// What will close each open group, and where the pipeline that holds the group starts.
    open: Vec<(&'static str, Option<usize>)>,
    awaited: Vec<Awaited>,
    pipeline: Option<usize>,
}

impl Scanner<'_> {
    fn step(&mut self, c: char) -> Result<()> {
        const OPERATORS: [&str; 8] = ["&&", "||", "|&", "|", "&", ";", "(", ")"];
        if self.skip_blanks() {
            return Ok(());
        }
        let (start, rest) = (self.cursor.at, self.cursor.rest());
        let is_substitution = rest.starts_with("<(") || rest.starts_with(">(");
        if self.is_in("]]") && "&|()<>\n".contains(c) && !is_substitution {
            self.cursor.at += 1;
        } else if c == '#' && (!self.is_in("]]") || self.cursor.text[..start].ends_with([' ', '\t', '\n'])) {
            self.cursor.at += rest.find('\n').unwrap_or(rest.len());
        } else if self.cursor.eat("\n") {
            self.end_command("");
            for awaited in std::mem::take(&mut self.awaited) {
                self.here_document(awaited)?;
            }
        } else if (c == '<' || c == '>' || rest.starts_with("&>")) && !is_substitution {
            self.redirection()?;
            self.reach(start);
        } else if let Some(word) = self.cursor.arithmetic_command()? {
            self.command.words.push(word);
            self.reach(start);
        } else if let Some(operator) = OPERATORS.into_iter().find(|operator| self.cursor.eat(operator)) {
            self.operator(operator, start);
        } else {
            self.word()?;
        }
        Ok(())
    }

    fn is_in(&self, closer: &str) -> bool {
        self.open.last().is_some_and(|(its, _)| *its == closer)
    }

    /// Takes what was read since `start` into the command.
    fn reach(&mut self, start: usize) {
        self.pipeline.get_or_insert(start);
        let span = &mut self.command.span;
        *span = if span.end == 0 { start } else { span.start }..self.cursor.at;
    }

    fn skip_blanks(&mut self) -> bool {
        let start = self.cursor.at;
        while [" ", "\t", "\\\n", WORD_BREAK.encode_utf8(&mut [0; 4])].iter().any(|blank| self.cursor.eat(blank)) {}
        self.cursor.at > start
    }

    fn operator(&mut self, operator: &'static str, start: usize) {
        let before = self.command.words.last().filter(|word| word.span.end == start && word.text().ends_with('='));
        let array = before.and_then(Word::assigns).filter(|_| operator == "(").map(str::to_owned);
        let pipeline = self.pipeline.or(Some(start));
        if self.command.span.end == 0 {
            self.command.span = start..start;
        }
        self.end_command(if operator == ")" && self.is_in("esac") { "pattern" } else { operator });
        if operator == "(" {
            self.open.push((")", pipeline));
            self.command.array = array;
        } else if operator == ")" {
            self.command.array = None;
            self.pipeline = self.open.pop_if(|(closer, _)| *closer == ")").and_then(|(_, pipeline)| pipeline);
        }
    }

    fn word(&mut self) -> Result<()> {
        let word = self.cursor.word()?;
        let (text, rest) = (self.cursor.text, self.cursor.rest());
        let written = &text[word.span.clone()];
        self.reach(word.span.start);
        let keywords = "if then elif else while until do ! { time } fi done esac";
        let is_keyword = among(keywords, written) || among("for select case [[", written);
        let leads = |word: &Word| among(keywords, &text[word.span.clone()]);
        if written == "]]" || is_keyword && self.command.array.is_none() && self.command.words.iter().rev().all(leads) {
            let opens = [("if", "fi"), ("case", "esac"), ("{", "}"), ("[[", "]]"), ("for select while until", "done")];
            if let Some((_, pipeline)) = self.open.pop_if(|(closer, _)| *closer == written) {
                self.pipeline = pipeline;
            } else if let Some((_, closer)) = opens.iter().find(|(openers, _)| among(openers, written)) {
                self.open.extend((!rest.starts_with([')', '|'])).then_some((*closer, self.pipeline.take())));
            } else if written != "time" {
                self.pipeline = None;
            }
        }
        if !(written.bytes().all(|b| b.is_ascii_digit()) && rest.starts_with(['<', '>'])) {
            self.command.words.push(word);
        }
        if matches!(&self.command.words[..], [first, _] if first.text() == "function") {
            self.end_command("");
        }
        Ok(())
    }

    fn redirection(&mut self) -> Result<()> {
        const OPERATORS: [&str; 12] = ["<<<", "<<-", "<<", "<&", "<>", "<", "&>>", "&>", ">>", ">&", ">|", ">"];
        let operator = OPERATORS.into_iter().find(|operator| self.cursor.eat(operator)).unwrap_or_default();
        self.skip_blanks();
        let mut word = self.cursor.word()?;
        if operator == "<<" || operator == "<<-" {
            let none = Word { span: word.span.start..word.span.start, parts: Vec::new() };
            let delimiter = std::mem::replace(&mut word, none);
            self.awaited.push(Awaited { command: self.commands.len(), delimiter, strips_tabs: operator == "<<-" });
        }
        self.command.redirections.push((operator, word));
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
        self.commands[command].here_documents.push(document);
        Ok(())
    }

    /// A command with no words is kept for its operator, such as the `|` after a subshell.
    fn end_command(&mut self, then: &'static str) {
        let next = Simple { array: self.command.array.clone(), ..Simple::default() };
        let command =
            Simple { then, pipeline: self.pipeline.unwrap_or(0), ..std::mem::replace(&mut self.command, next) };
        let is_empty = command.all_words().next().is_none() && then.is_empty();
        self.commands.extend((!is_empty).then_some(command));
        if !self.commands.last().is_some_and(Simple::is_piped) {
            self.pipeline = None;
        }
    }
}
