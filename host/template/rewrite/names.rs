//! Which variables mean the item, and which are the command's own.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use super::Level;
use crate::template::code::{self, Reading, among, program_name};
use crate::template::field::{Field, Value};
use crate::template::shell::{Parameter, Part, Simple, Syntax, expansion_at, name_length};

/// The variables that a script sets, each with the words that it is given.
pub type Names = HashMap<String, Vec<String>>;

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
            let is_own = |name: &str| self.reassigns(name) || (self.shared.is_set)(name);
            if parameter.name.starts_with("item") && !is_own(&parameter.name) {
                suffix = parameter.name.split_off("item".len());
            }
            parameter.written = format!("${{{}}}", parameter.name);
            parameter.operation = Some(Vec::new());
        }
        let field = *self.shared.fields.get(&parameter.name).filter(|_| parameter.name != "item" || !self.inherits)?;
        let is_known = parameter.prefix.is_empty() && !self.reassigns(&parameter.name);
        let value = Value::new(field, parameter.operation_text()).filter(|_| is_known);
        Some(Mention { parameter, field, value, suffix })
    }

    pub fn note(&mut self, field: Field) {
        self.shared.flow.mentioned.insert((field.into(), false));
    }

    pub fn reassigns(&self, name: &str) -> bool {
        self.names.contains_key(name)
    }

    /// Finds the mentions within single quotes or a quoted here-document.
    pub fn pieces(&self, mut literal: &str) -> Vec<Piece> {
        let (mut pieces, mut text) = (Vec::new(), String::new());
        while let Some(dollar) = literal.find('$') {
            text.push_str(&literal[..dollar]);
            literal = &literal[dollar..];
            let name = literal[1..].trim_start_matches(['{', '#']);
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

    /// A program in a variable is read as the one that it was given. One with arguments that lead to code, as in
    /// `run="ssh -p 22 host"`, stands for `$ssh`, whose words are code that we do not rewrite.
    pub fn read(&self, command: &Simple) -> Reading {
        let (mut words, start) = (command.texts(), command.start());
        let given = words.get(start).and_then(|word| self.names.get(word.strip_prefix('$')?));
        match given.map(|given| &given[..given.len().min(32)]) {
            Some([program]) => words[start].clone_from(program),
            Some(given) if code::read(given, 0).input.is_some() || given.iter().any(|it| among("-c -e eval", it)) => {
                words[start] = "$ssh".into();
            }
            _ => {}
        }
        code::read(&words, start)
    }

    pub fn learn_names(&mut self, syntax: &Syntax) {
        for command in &syntax.commands {
            let (start, declares) = (command.start(), command.runs("export local readonly declare typeset env"));
            for (at, word) in command.words.iter().enumerate() {
                let text = word.text();
                // `item=$item` changes nothing.
                let is_same = text == "item=$item" && !syntax.source[word.span.clone()].contains(['%', '#', '/', ':']);
                let name = word.assigns().filter(|_| (at < start || declares) && !is_same);
                if let Some(name) = name.or(command.array.as_deref()) {
                    let given = text.split_once('=').map_or(&*text, |(_, value)| value).split_whitespace();
                    self.names.entry(name.to_owned()).or_default().extend(given.map(str::to_owned));
                }
                self.learn_within(&word.parts);
            }
            let texts = command.texts();
            let fills = command.runs("read getopts mapfile readarray")
                || command.runs("printf") && texts.contains(&"-v".into());
            let defines = command.then == "(" && !command.runs("") || command.runs("function");
            let names = texts.iter().skip(start + usize::from(!defines)).map(|text| &text[..name_length(text)]);
            let count = if fills || defines { texts.len() } else { command.runs("for select").into() };
            for name in names.take(count).filter(|name| !name.is_empty()) {
                let flow = &mut self.shared.flow;
                if defines {
                    flow.functions.insert(name.to_owned());
                } else {
                    self.names.entry(name.to_owned()).or_default();
                }
                if fills || defines || texts.len() < start + 3 {
                    flow.variables.insert(name.to_owned(), flow.mentioned.clone());
                }
            }
        }
    }

    fn learn_within(&mut self, parts: &[Part]) {
        for part in parts {
            match part {
                Part::Double(parts) => self.learn_within(parts),
                Part::Substitution { syntax, .. } => self.learn_names(syntax),
                Part::Parameter(parameter) if parameter.assigns() => {
                    self.names.entry(parameter.name.clone()).or_default();
                }
                _ => {}
            }
        }
    }
}

/// Programs that write a variable as we write the item, and how they declare one.
static DECLARATIONS: LazyLock<[(&str, Regex); 3]> = LazyLock::new(|| {
    [
        ("jq yq gojq", r"(--(arg|argjson|slurpfile|rawfile) |\bas ([\[{][^|]{0,80})?\$)(?<name>item\w*)"),
        ("awk gawk mawk nawk", r"-v ?(?<name>item\w*)"),
        (
            "perl ruby php",
            r"\b(my|our|local|for|foreach|as)\s*(\([$@%\w\s,]*?)?[$@%](?<name>item\w*)|\$(?<set>item\w*) += ",
        ),
    ]
    .map(|(programs, pattern)| (programs, Regex::new(pattern).expect("the pattern is valid")))
});

/// The variables that a command declares for a program, to which `'$item'` then belongs.
pub fn of_program(command: &Simple) -> Vec<String> {
    let mut words = command.texts();
    let programs: Vec<String> = words.iter().map(|word| program_name(word)).collect();
    words.extend(command.here_documents.iter().map(|document| document.text.clone()));
    let text = words.join(" ");
    let patterns = DECLARATIONS.iter().filter(|(names, _)| programs.iter().any(|program| among(names, program)));
    let found = patterns.flat_map(|(_, pattern)| pattern.captures_iter(&text));
    found.filter_map(|found| Some(found.name("name").or(found.name("set"))?.as_str().to_owned())).collect()
}
