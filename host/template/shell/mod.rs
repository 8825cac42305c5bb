//! As much of the shell's syntax as it takes to know how each `$` is quoted and which command it belongs to.
//!
//! This is a scanner and not a parser crate because those give a word as one string or as pieces without the nesting
//! that we must write back, and reject whatever is not of their dialect, while a nested script may be for dash, bash
//! or zsh and has gaps where the outer shell expands something. Compound commands need no tree here. Nor does safety
//! rest on the scan: an item reaches `sh` in a variable, whose value a shell never parses.

mod scan;
mod words;

use std::ops::Range;

pub use scan::scan;
pub use words::expansion_at;

#[derive(Clone, Debug, Default)]
pub struct Syntax {
    pub source: String,
    pub commands: Vec<Simple>,
    /// It has an operator other than a line break.
    pub has_operators: bool,
}

/// The words between two operators, keywords included.
#[derive(Clone, Debug, Default)]
pub struct Simple {
    pub words: Vec<Word>,
    /// What redirections name.
    pub targets: Vec<Word>,
    pub here_strings: Vec<Word>,
    pub here_documents: Vec<HereDocument>,
    /// Its output goes to the next command.
    pub piped: bool,
}

#[derive(Clone, Debug)]
pub struct Word {
    pub span: Range<usize>,
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug)]
pub struct HereDocument {
    pub delimiter: Range<usize>,
    /// The body and the line that ends it, without that line's break.
    pub span: Range<usize>,
    /// The body, without the tabs that `<<-` strips.
    pub text: String,
    /// One `Part::Single` if the delimiter is quoted.
    pub body: Vec<Part>,
}

#[derive(Clone, Debug)]
pub enum Part {
    Text(String),
    /// A backslash and this.
    Escaped(char),
    Single(String),
    /// `$'…'`
    Ansi(String),
    Double(Vec<Part>),
    Parameter(Parameter),
    /// `$(…)`, `<(…)` or backticks, which are `written` with escapes that `syntax` lacks.
    Substitution {
        opening: &'static str,
        syntax: Syntax,
        written: String,
    },
    Arithmetic {
        opening: &'static str,
        parts: Vec<Part>,
        closing: &'static str,
    },
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub written: String,
    /// `#` for a length, `!` for an indirection.
    pub prefix: &'static str,
    pub name: String,
    /// What follows the name within braces, operator included. `None` without braces.
    pub operation: Option<Vec<Part>>,
}

impl Parameter {
    pub fn operation_text(&self) -> &str {
        match self.operation {
            Some(_) => &self.written["${".len() + self.prefix.len() + self.name.len()..self.written.len() - 1],
            None => "",
        }
    }
}

impl Word {
    /// The word without its quotes, to recognise programs and options by. A variable is left as `$NAME`.
    pub fn text(&self) -> String {
        fn text(parts: &[Part]) -> String {
            let each = parts.iter().map(|part| match part {
                Part::Text(text) | Part::Single(text) | Part::Ansi(text) => text.clone(),
                Part::Escaped('\n') => String::new(),
                Part::Escaped(c) => c.to_string(),
                Part::Double(parts) => text(parts),
                Part::Parameter(parameter) => format!("${}", parameter.name),
                Part::Substitution { .. } | Part::Arithmetic { .. } => "$".to_owned(),
            });
            each.collect()
        }
        text(&self.parts)
    }

    /// The variable, if this has the form `NAME=…`.
    pub fn assigns(&self) -> Option<&str> {
        let Some(Part::Text(text)) = self.parts.first() else { return None };
        let (name, rest) = text.split_at(name_length(text));
        (!name.is_empty() && (rest.starts_with('=') || rest.starts_with("+="))).then_some(name)
    }
}

impl Simple {
    /// Where the program's name is, past keywords and assignments.
    pub fn start(&self) -> usize {
        self.words.iter().take_while(|word| word.assigns().is_some() || leads_a_command(&word.text())).count()
    }
}

fn leads_a_command(word: &str) -> bool {
    matches!(word, "if" | "then" | "elif" | "else" | "while" | "until" | "do" | "!" | "{")
}

/// The length of the variable name that `text` starts with.
pub fn name_length(text: &str) -> usize {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return 0;
    }
    text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len())
}
