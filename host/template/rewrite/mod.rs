//! Rewrites a script so that each mention of the item gives its exact bytes.
//!
//! A shell gets its values from assignments put before its script, and every mention becomes a quoted expansion:
//! `wc '$item'` turns into `item='a b'; wc ''"${item}"''`. The script of a nested shell is taken out of its quotes,
//! rewritten in the same way and quoted again, so it needs no environment and works behind `sudo` or `docker exec`.

mod direct;
mod expansions;
mod flow;
mod names;
mod nested;
mod paths;
mod verdict;

use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Result, anyhow, ensure};

use super::code::{Code, Language, Reading, among};
use super::field::Field;
use super::guard::Rule;
use super::holes::{Fill, Hole, Holes};
use super::quote::Quoting;
use super::shell::{self, HereDocument, Part, Simple, Syntax, Word};
use expansions::Context;
use flow::Flow;
pub use flow::Held;
use names::Names;

const PASSED_ON: &str = "another shell could read as code. Pass it as an argument: sh -c '… \"$1\" …' sh $item";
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
    fields: HashMap<String, Field>,
    is_set: &'a dyn Fn(&str) -> bool,
    /// The exit status of the script at hand is a check's verdict.
    pub judges: bool,
    pub holes: Holes,
    pub flow: Flow,
}

/// The variables of the shell around a script, and whether its own `item` reaches that script.
type Outer = (Names, bool);
type Edits = Vec<(Range<usize>, String)>;

/// The rewriting of one shell's script.
struct Level<'a, 'b> {
    shared: &'a mut Rewriter<'b>,
    depth: usize,
    style: Style,
    names: Names,
    /// `item` is a variable that an outer shell set for itself, and that this one sees.
    inherits: bool,
    /// It sets an `item` of its own, which the programs that it starts get too.
    exports: bool,
    /// Variables of the program that the current command runs, such as jq's.
    foreign_names: Vec<String>,
    assignments: Vec<(String, Fill)>,
}

impl<'b> Rewriter<'b> {
    pub fn new(fields: HashMap<String, Field>, is_set: &'b dyn Fn(&str) -> bool, judges: bool) -> Self {
        Self { fields, is_set, judges, holes: Holes::default(), flow: Flow::default() }
    }

    pub fn script(&mut self, script: &str, style: Style) -> Result<String> {
        self.nested_script(script, style, 0, Outer::default())
    }

    fn nested_script(&mut self, script: &str, style: Style, depth: usize, outer: Outer) -> Result<String> {
        ensure!(depth < MAX_DEPTH, "the command nests too many shells. Move it into a script, and pass $item to that.");
        let whose = if depth == 0 { "the command" } else { "the script that the command gives to another shell" };
        let syntax = shell::scan(script).map_err(|error| anyhow!("{whose} has {error}. Check its quoting."))?;
        // A function that goes to another shell leaves our variables behind.
        let sends_functions = ["export -f", "declare -f", "typeset -f"].iter().any(|it| script.contains(it));
        let mut level = self.level(&syntax, if sends_functions { Style::Inline } else { style }, depth, outer);
        let body = level.script(&syntax)?;
        let mut assignments = Vec::new();
        for (name, fill) in level.assignments {
            let export = if sends_functions { "export " } else { "" };
            assignments.push(format!("{export}{name}={}", self.holes.add(Hole::Fill(fill.quoted(Quoting::Word)))?));
        }
        Ok(if assignments.is_empty() { body } else { format!("{}; {body}", assignments.join("; ")) })
    }

    fn level(&mut self, syntax: &Syntax, style: Style, depth: usize, (mut names, inherits): Outer) -> Level<'_, 'b> {
        names.remove("item");
        let (foreign_names, assignments, exports) = (Vec::new(), Vec::new(), inherits);
        let mut level = Level { shared: self, depth, style, names, inherits, exports, foreign_names, assignments };
        level.learn_names(syntax);
        let exports = |command: &Simple| {
            let has = |word: &str| command.texts().iter().any(|text| text.split('=').next() == Some(word));
            let is_prefix = command.words[..command.start()].iter().any(|word| word.assigns() == Some("item"));
            has("item") && (command.runs("export env") || has("-x"))
                || is_prefix && !command.runs("")
                || has("set") && has("-a")
        };
        level.exports |= level.reassigns("item") && syntax.commands.iter().any(exports);
        level
    }
}

impl Level<'_, '_> {
    fn script(&mut self, syntax: &Syntax) -> Result<String> {
        let mut edits = if self.shared.judges { verdict::edits(&syntax.commands) } else { Edits::new() };
        let mut piped = Held::new();
        for (at, command) in syntax.commands.iter().enumerate() {
            let next = syntax.commands.get(at + 1).filter(|_| command.is_piped());
            // A number written in place just before `>` would name a descriptor.
            let precedes = command.words.iter().any(|word| syntax.source[word.span.end..].starts_with(['<', '>']));
            let style = if precedes { Style::Variables } else { self.style };
            let printed = self.with_style(style, |level| level.command(command, piped, next, &mut edits))?;
            piped = if next.is_some() { printed } else { Held::new() };
        }
        edits.sort_by_key(|(span, _)| (span.start, span.end));
        let (mut script, mut copied) = (String::new(), 0);
        for (span, text) in edits {
            script.extend([&syntax.source[copied..span.start], &text]);
            copied = span.end;
        }
        Ok(script + &syntax.source[copied..])
    }

    /// Gives what it may print, unless that is the item alone for the `next` to run.
    fn command(&mut self, command: &Simple, piped: Held, next: Option<&Simple>, edits: &mut Edits) -> Result<Held> {
        let outer_names = std::mem::replace(&mut self.foreign_names, names::of_program(command));
        let (reading, next) = (self.read(command), next.and_then(|next| self.read(next).input));
        let input = reading.input.or(next.filter(|_| command.runs("cat"))).filter(|it| *it != Language::Foreign);
        let printed = self.follow(command, &reading, piped, input.is_some());
        for (word, code) in command.words.iter().zip(self.code_words(command, &reading)?) {
            edits.push((word.span.clone(), self.word(word, code)?));
        }
        for (operator, word) in &command.redirections {
            let code = self.input(&word.parts, input.filter(|_| *operator == "<<<"))?;
            if *operator != "<<<" {
                self.guard_paths(&word.parts);
            }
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
        let is_asked_for = match &command.words[command.start()..] {
            [_, word] => command.runs("echo") && self.is_only_a_mention(&word.parts),
            [_, format, word] => among(r"%s %s\n", &format.text()) && self.is_only_a_mention(&word.parts),
            _ => false,
        };
        Ok(if next.is_some() && is_asked_for { Held::new() } else { printed })
    }

    /// For each word that is code and mentions the item, the text that it has to expand to.
    fn code_words(&mut self, command: &Simple, reading: &Reading) -> Result<Vec<Option<String>>> {
        let mut texts = vec![None; command.words.len()];
        for code in &reading.code {
            let rewritten = self.code(&command.words[code.words.clone()], code, command.runs("eval trap"))?;
            texts.splice(code.words.clone(), rewritten);
        }
        let is_code = |at| reading.code.iter().any(|it| it.words.contains(&at) && it.language != Language::Foreign);
        let is_function =
            command.words.get(command.start()).is_some_and(|it| self.shared.flow.functions.contains(&it.text()));
        for (_, word) in command.words.iter().enumerate().filter(|(at, _)| !is_code(*at)) {
            self.guard_paths(&word.parts);
            match self.outline(&word.parts) {
                (text, _) if text != "\0" => {}
                (_, mut held) if command.runs("cd") => {
                    self.shared.flow.demand(&Rule::Filled(vec![]), paths::EMPTY, held.remove(0));
                }
                (_, held) if is_function || !reading.code.is_empty() => {
                    self.shared.flow.arguments.extend(held.into_iter().flatten());
                }
                _ => {}
            }
        }
        Ok(texts)
    }

    fn input(&mut self, parts: &[Part], language: Option<Language>) -> Result<Option<String>> {
        let Some(language) = language else { return Ok(None) };
        let (word, code) = (Word { span: 0..0, parts: parts.to_vec() }, Code { words: 0..1, skip: 0, language });
        Ok(self.code(&[word], &code, false)?.pop().flatten())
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

    fn assign(&mut self, name: &str, fill: Fill) {
        if !self.assignments.iter().any(|(assigned, _)| assigned == name) {
            self.assignments.push((name.to_owned(), fill));
        }
    }
}
