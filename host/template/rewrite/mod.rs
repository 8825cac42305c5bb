//! Rewrites a script so that each mention of the item gives its exact bytes.
//!
//! A shell gets its values from assignments put before its script, and every mention becomes a quoted expansion:
//! `wc '$item'` turns into `item='a b'; wc ''"${item}"''`. The script of a nested shell is taken out of its quotes,
//! rewritten in the same way and quoted again, so it needs no environment and works behind `sudo` or `docker exec`.

mod direct;
mod expansions;
mod names;
mod nested;

use std::ops::Range;

use anyhow::{Result, anyhow, ensure};

use super::code::{self, Language};
use super::field::{Field, Value};
use super::guard::{Guard, Rule};
use super::holes::{Fill, Hole, Holes};
use super::quote::Quoting;
use super::shell::{self, HereDocument, Part, Simple, Syntax, Word};
use expansions::Context;
use names::Names;

const MAX_DEPTH: usize = 6;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Variables,
    /// Values are quoted in place wherever that is simple, as a person would write them.
    Inline,
}

/// What all the shells of one command share.
pub struct Rewriter<'a> {
    /// The variable for each field that the command may mention.
    fields: Vec<(String, Field)>,
    is_set: &'a dyn Fn(&str) -> bool,
    pub holes: Holes,
    pub guards: Vec<Guard>,
    pub mentions_item: bool,
}

type Edits = Vec<(Range<usize>, String)>;

/// The rewriting of one shell's script.
struct Level<'a, 'b> {
    shared: &'a mut Rewriter<'b>,
    depth: usize,
    style: Style,
    names: Names,
    /// Variables of the program that the current command runs, such as jq's.
    foreign_names: Vec<String>,
    assignments: Vec<(String, Fill)>,
}

impl<'b> Rewriter<'b> {
    pub fn new(fields: Vec<(String, Field)>, is_set: &'b dyn Fn(&str) -> bool) -> Self {
        Self { fields, is_set, holes: Holes::default(), guards: Vec::new(), mentions_item: false }
    }

    pub fn script(&mut self, script: &str, style: Style) -> Result<String> {
        self.nested_script(script, style, 0, &Names::default())
    }

    fn nested_script(&mut self, script: &str, style: Style, depth: usize, outer: &Names) -> Result<String> {
        ensure!(depth < MAX_DEPTH, "the command nests too many shells. Move it into a script, and pass $item to that.");
        let whose = if depth == 0 { "the command" } else { "the script that the command gives to another shell" };
        let syntax = shell::scan(script).map_err(|error| anyhow!("{whose} has {error}. Check its quoting."))?;
        let mut level = self.level(&syntax, style, depth, outer);
        let body = level.script(&syntax)?;
        let mut assignments = Vec::new();
        for (name, fill) in level.assignments {
            assignments.push(format!("{name}={}", self.holes.add(Hole::Fill(fill.quoted(Quoting::Word)))?));
        }
        Ok(if assignments.is_empty() { body } else { format!("{}; {body}", assignments.join(" ")) })
    }

    fn level(&mut self, syntax: &Syntax, style: Style, depth: usize, outer: &Names) -> Level<'_, 'b> {
        let names = outer.inherited();
        let mut level = Level { shared: self, depth, style, names, foreign_names: Vec::new(), assignments: Vec::new() };
        level.learn_names(syntax);
        level
    }
}

impl Level<'_, '_> {
    fn script(&mut self, syntax: &Syntax) -> Result<String> {
        let mut edits = Edits::new();
        for (at, command) in syntax.commands.iter().enumerate() {
            let next = syntax.commands.get(at + 1).filter(|_| command.piped);
            // A number written in place just before `>` would name a descriptor.
            if command.words.iter().any(|word| syntax.source[word.span.end..].starts_with(['<', '>'])) {
                self.with_variables(|level| level.command(command, next, &mut edits))?;
            } else {
                self.command(command, next, &mut edits)?;
            }
        }
        edits.sort_by_key(|(span, _)| (span.start, span.end));
        let (mut script, mut copied) = (String::new(), 0);
        for (span, text) in edits {
            script.extend([&syntax.source[copied..span.start], &text]);
            copied = span.end;
        }
        Ok(script + &syntax.source[copied..])
    }

    fn command(&mut self, command: &Simple, piped_to: Option<&Simple>, edits: &mut Edits) -> Result<()> {
        let outer_names = std::mem::replace(&mut self.foreign_names, names::of_program(command));
        let reading = read(command);
        let mut input = reading.input;
        if let Some(language) = piped_to.and_then(|next| read(next).input) {
            let words = &command.words[command.start()..];
            match words.first().map(Word::text).as_deref() {
                Some("cat") => input = Some(language),
                // These interpret backslashes, so no quoting would hold.
                Some("echo" | "printf") => {
                    let is_bare_format = words.get(1).is_some_and(|format| code::among(r"%s %s\n", &format.text()));
                    self.code(&words[1 + usize::from(is_bare_format)..], 0, Language::Foreign)?;
                }
                _ => {}
            }
        }

        for (word, code) in command.words.iter().zip(self.code_words(command, &reading)?) {
            edits.push((word.span.clone(), self.word(word, code)?));
        }
        for word in &command.targets {
            edits.push((word.span.clone(), self.word(word, None)?));
        }
        for word in &command.here_strings {
            let code = self.input(&word.parts, input)?;
            edits.push((word.span.clone(), self.word(word, code)?));
        }
        for document in &command.here_documents {
            if let Some(mut body) = self.here_document(document, input)? {
                // The delimiter may have been quoted, and now there is something to expand.
                let mut delimiter = "END".to_owned();
                while body.contains(&delimiter) {
                    delimiter.push('_');
                }
                body.push_str(if body.ends_with('\n') { "" } else { "\n" });
                edits.push((document.span.clone(), body + &delimiter));
                edits.push((document.delimiter.clone(), delimiter));
            }
        }
        self.foreign_names = outer_names;
        Ok(())
    }

    /// For each word that is code and mentions the item, the text that it has to expand to.
    fn code_words(&mut self, command: &Simple, reading: &code::Reading) -> Result<Vec<Option<String>>> {
        let mut texts = vec![None; command.words.len()];
        for code in &reading.code {
            let rewritten = self.code(&command.words[code.words.clone()], code.skip, code.language)?;
            for (text, rewritten) in texts[code.words.clone()].iter_mut().zip(rewritten) {
                *text = rewritten;
            }
        }
        Ok(texts)
    }

    fn input(&mut self, parts: &[Part], language: Option<Language>) -> Result<Option<String>> {
        let Some(language) = language else { return Ok(None) };
        Ok(self.code(&[Word { span: 0..0, parts: parts.to_vec() }], 0, language)?.pop().flatten())
    }

    fn word(&mut self, word: &Word, code: Option<String>) -> Result<String> {
        match code {
            Some(code) => self.as_word(&code),
            None => self.parts(&word.parts, Context::Unquoted),
        }
    }

    /// The body for an unquoted delimiter, unless the here-document can stay as it is.
    fn here_document(&mut self, document: &HereDocument, language: Option<Language>) -> Result<Option<String>> {
        let body = &document.body[..];
        let text = match (self.input(body, language)?, body) {
            (Some(code), _) => code,
            (None, [Part::Single(literal)]) => match self.unquote(body, false)? {
                text if text == *literal => return Ok(None),
                text => text,
            },
            (None, _) => {
                return Ok(Some(self.parts(body, Context::HereDocument)?).filter(|text| *text != document.text));
            }
        };
        Ok(Some(self.as_here_document(&text)))
    }

    fn guard(&mut self, values: Vec<Value>, rule: &Rule, danger: &str) {
        for value in values {
            let guard = Guard { value, rule: rule.clone(), danger: danger.to_owned() };
            if !self.shared.guards.contains(&guard) {
                self.shared.guards.push(guard);
            }
        }
    }

    fn assign(&mut self, name: &str, fill: Fill) {
        if !self.assignments.iter().any(|(assigned, _)| assigned == name) {
            self.assignments.push((name.to_owned(), fill));
        }
    }
}

fn read(command: &Simple) -> code::Reading {
    code::read(&command.words.iter().map(Word::text).collect::<Vec<_>>(), command.start())
}
