//! Which variables mean the item, which are the command's own, and which of its own may hold the item's bytes.

use std::collections::HashMap;

use super::Level;
use crate::template::code::{among, program_name};
use crate::template::field::{Field, Value};
use crate::template::holes::Hole;
use crate::template::shell::{Parameter, Part, Simple, Syntax, Word, expansion_at, name_length};

/// The variables that a script sets, each with the values that it was made from.
#[derive(Clone, Default)]
pub struct Names(HashMap<String, Vec<Value>>);

impl Names {
    /// A nested shell may see exported variables, but gets `item` afresh.
    pub fn inherited(&self) -> Self {
        let mut names = self.clone();
        names.0.remove("item");
        names
    }
}

/// An expansion of the item or of a field.
pub struct Mention {
    /// With braces, and without the suffix.
    pub parameter: Parameter,
    pub field: Field,
    /// What it expands to, if that is known without a shell.
    pub value: Option<Value>,
    /// The `_x` of `$item_x`.
    pub suffix: String,
}

/// A piece of text in which the shell itself would expand nothing.
pub enum Piece {
    Text(String),
    Mention(Mention),
}

impl Level<'_, '_> {
    pub fn mention(&self, parameter: &Parameter) -> Option<Mention> {
        let (mut parameter, mut suffix) = (parameter.clone(), String::new());
        if parameter.operation.is_none() {
            let is_own = |name: &str| self.names.0.contains_key(name) || (self.shared.is_set)(name);
            if parameter.name.starts_with("item") && !is_own(&parameter.name) {
                suffix = parameter.name.split_off("item".len());
            }
            parameter.written = format!("${{{}}}", parameter.name);
            parameter.operation = Some(Vec::new());
        }
        let (_, field) = *self.shared.fields.iter().find(|(name, _)| *name == parameter.name)?;
        let is_known = parameter.prefix.is_empty() && !self.reassigns(&parameter.name);
        let value = Value::new(field, parameter.operation_text()).filter(|_| is_known);
        Some(Mention { parameter, field, value, suffix })
    }

    pub fn reassigns(&self, name: &str) -> bool {
        self.names.0.contains_key(name)
    }

    /// Finds the mentions within single quotes or a quoted here-document.
    pub fn pieces(&self, mut literal: &str) -> Vec<Piece> {
        let (mut pieces, mut text) = (Vec::new(), String::new());
        while let Some(dollar) = literal.find('$') {
            text.push_str(&literal[..dollar]);
            literal = &literal[dollar..];
            let name = literal.trim_start_matches('$').trim_start_matches(['{', '#']);
            let parameter = (name.starts_with("item") || name.starts_with("par5_")).then(|| expansion_at(literal));
            let parameter = parameter.flatten().filter(|parameter| !self.foreign_names.contains(&parameter.name));
            let mut length = 1;
            match parameter.and_then(|parameter| Some((self.mention(&parameter)?, parameter.written.len()))) {
                Some(_) if (text.len() - text.trim_end_matches('\\').len()) % 2 == 1 => {
                    text.pop();
                    text.push('$');
                }
                Some((mention, written)) => {
                    pieces.push(Piece::Text(std::mem::replace(&mut text, mention.suffix.clone())));
                    pieces.push(Piece::Mention(Mention { suffix: String::new(), ..mention }));
                    length = written;
                }
                None => text.push('$'),
            }
            literal = &literal[length..];
        }
        pieces.push(Piece::Text(text + literal));
        pieces
    }

    /// The values whose bytes these parts may expand to.
    pub fn carried(&self, parts: &[Part]) -> Vec<Value> {
        let mut values = Vec::new();
        for part in parts {
            match part {
                Part::Escaped(_) | Part::Arithmetic { .. } => {}
                Part::Text(text) => values.extend(self.carried_by_holes(text)),
                Part::Single(text) | Part::Ansi(text) => {
                    values.extend(self.carried_by_holes(text));
                    for piece in self.pieces(text) {
                        if let Piece::Mention(mention) = piece {
                            values.extend(self.carried(&[Part::Parameter(mention.parameter)]));
                        }
                    }
                }
                Part::Double(parts) => values.extend(self.carried(parts)),
                Part::Parameter(parameter) if parameter.prefix == "#" => {}
                Part::Parameter(parameter) => {
                    values.extend(self.mention(parameter).map(|mention| mention.value.unwrap_or(mention.field.into())));
                    values.extend(self.names.0.get(&parameter.name).into_iter().flatten().cloned());
                    values.extend(self.carried(parameter.operation.as_deref().unwrap_or_default()));
                }
                Part::Substitution { syntax, .. } => {
                    values.extend(syntax.commands.iter().flat_map(|command| self.printed(command)));
                }
            }
        }
        let mut distinct = Vec::new();
        for value in values {
            if !distinct.contains(&value) {
                distinct.push(value);
            }
        }
        distinct
    }

    fn carried_by_holes(&self, text: &str) -> Vec<Value> {
        let carried = text.chars().filter_map(|c| match self.shared.holes.get(c)? {
            Hole::Expansion { carries, .. } => Some(carries.clone()),
            Hole::Fill(_) => None,
        });
        carried.flatten().collect()
    }

    /// The values that a command may print, which are taken to be those among its arguments.
    fn printed(&self, command: &Simple) -> Vec<Value> {
        let program = command.words.get(command.start()).map(Word::text).unwrap_or_default();
        let arguments = if among("cat head tail jq", &program) { &[][..] } else { &command.words };
        let values = arguments.iter().chain(&command.here_strings).flat_map(|word| self.carried(&word.parts));
        let is_name = |value: &Value| program == "basename" && *value == Field::Item.into();
        values.map(|value| if is_name(&value) { Field::Name.into() } else { value }).collect()
    }

    pub fn learn_names(&mut self, syntax: &Syntax) {
        for command in &syntax.commands {
            let (before, words) = command.words.split_at(command.start());
            let program = words.first().map(Word::text).unwrap_or_default();
            let declares = among("export local readonly declare typeset env", &program);
            for word in before.iter().chain(words.iter().filter(|_| declares)) {
                // `item=$item` changes nothing.
                let is_same = |text: &str| ["item=$item", "item=${item}"].contains(&&*text.replace('"', ""));
                if let Some(name) = word.assigns().filter(|_| !is_same(&syntax.source[word.span.clone()])) {
                    self.learn(name, std::slice::from_ref(word));
                }
            }
            if among("for select", &program) && words.len() > 1 {
                self.learn(&words[1].text(), &words[2..]);
            } else if among("read getopts mapfile readarray local", &program) {
                for word in &words[1..] {
                    self.learn(&word.text(), &command.here_strings);
                }
            }
            for word in &command.words {
                self.learn_within(&word.parts);
            }
        }
    }

    fn learn_within(&mut self, parts: &[Part]) {
        for part in parts {
            match part {
                Part::Double(parts) => self.learn_within(parts),
                Part::Substitution { syntax, .. } => self.learn_names(syntax),
                Part::Parameter(parameter) if parameter.operation_text().trim_start_matches(':').starts_with('=') => {
                    self.learn(&parameter.name, &[Word { span: 0..0, parts: vec![part.clone()] }]);
                }
                _ => {}
            }
        }
    }

    fn learn(&mut self, name: &str, from: &[Word]) {
        let values: Vec<Value> = from.iter().flat_map(|word| self.carried(&word.parts)).collect();
        self.names.0.entry(name.to_owned()).or_default().extend(values);
    }
}

/// The variables that a command declares for jq, awk or Perl, where `'$item'` may then be theirs.
pub fn of_program(command: &Simple) -> Vec<String> {
    let words: Vec<String> = command.words.iter().map(Word::text).collect();
    let runs = |programs: &str| words.iter().any(|word| among(programs, &program_name(word)));
    let declarations: &[&str] = match () {
        () if runs("jq yq gojq") => &["--arg ", "--argjson ", "--slurpfile ", "--rawfile ", "as $"],
        () if runs("awk gawk mawk nawk") => &["-v "],
        () if runs("perl") => &["my $"],
        () => &[],
    };
    let text = words.join(" ");
    let rests = declarations.iter().flat_map(|declaration| text.split(declaration).skip(1));
    rests.map(|rest| rest[..name_length(rest)].to_owned()).collect()
}
