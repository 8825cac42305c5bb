//! As much of the shell's syntax as it takes to know how each `$` is quoted and which command it belongs to.
//!
//! This is a scanner and not a parser crate because those give a word as one string or as pieces without the nesting
//! that we must write back, and reject whatever is not of their dialect, while a nested script may be for dash, bash
//! or zsh and has gaps where the outer shell expands something. Compound commands need no tree here. Nor does safety
//! rest on the scan: an item reaches `sh` in a variable, whose value a shell never parses.

mod scan;
mod words;

use std::ops::Range;

use super::code::among;
pub use scan::scan;
pub use words::expansion_at;

#[derive(Clone, Debug, Default)]
pub struct Syntax {
    pub source: String,
    pub commands: Vec<Simple>,
}

/// The words between two operators, keywords included.
#[derive(Clone, Debug, Default)]
pub struct Simple {
    pub words: Vec<Word>,
    /// Each operator with its word.
    pub redirections: Vec<(&'static str, Word)>,
    pub here_documents: Vec<HereDocument>,
    pub span: Range<usize>,
    /// Where the pipeline that it is part of starts.
    pub pipeline: usize,
    /// The operator after it, or `pattern` for the `)` of a `case`.
    pub then: &'static str,
    /// The words are no command but the elements of this array.
    pub array: Option<String>,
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
    /// As `${x:=…}` does.
    pub fn assigns(&self) -> bool {
        self.operation_text().trim_start_matches(':').starts_with('=')
    }

    pub fn is_argument(&self) -> bool {
        self.name.starts_with(|c: char| c.is_ascii_digit() || c == '@' || c == '*')
    }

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
                Part::Substitution { opening: opening @ ("<(" | ">("), .. } => (*opening).to_owned(),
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
        let leads = "if then elif else while until do ! { time command builtin";
        self.words.iter().take_while(|word| word.assigns().is_some() || among(leads, &word.text())).count()
    }

    pub fn texts(&self) -> Vec<String> {
        self.words.iter().map(Word::text).collect()
    }

    /// Whether the program is one of these. A list that ends in a space takes a command that has none.
    pub fn runs(&self, programs: &str) -> bool {
        among(programs, &self.words.get(self.start()).map(Word::text).unwrap_or_default())
    }

    /// It only ends a group, a loop or the like.
    pub fn closes(&self) -> bool {
        self.words.iter().all(|word| among("} fi done esac", &word.text()))
    }

    pub fn is_piped(&self) -> bool {
        self.then == "|" || self.then == "|&"
    }

    pub fn redirected(&self, operator: &'static str) -> impl Iterator<Item = &Word> {
        self.redirections.iter().filter(move |(its, _)| *its == operator).map(|(_, word)| word)
    }

    pub fn all_words(&self) -> impl Iterator<Item = &Word> {
        self.words.iter().chain(self.redirections.iter().map(|(_, word)| word))
    }
}

/// The length of the variable name that `text` starts with.
pub fn name_length(text: &str) -> usize {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return 0;
    }
    text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len())
}
