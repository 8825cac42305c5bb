//! Writes a word back, with each mention of the item quoted for the place where it stands.

use std::slice::from_ref;

use anyhow::Result;

use super::names::{Mention, Piece};
use super::{Held, Level, Style};
use crate::template::field::{Field, Value};
use crate::template::guard::{Rule, WORDS};
use crate::template::holes::{Fill, Hole};
use crate::template::quote::Quoting;
use crate::template::shell::{Parameter, Part, Syntax, Word, name_length};

const ARITHMETIC: &str = "shell arithmetic could run as code. Use it there only with a list of whole numbers.";

#[derive(Clone, Copy, PartialEq)]
pub enum Context {
    Unquoted,
    Double,
    HereDocument,
}

impl Level<'_, '_> {
    pub fn parts(&mut self, parts: &[Part], context: Context) -> Result<String> {
        let mut out = String::new();
        for (at, part) in parts.iter().enumerate() {
            let text = match part {
                Part::Text(text) => text.clone(),
                Part::Escaped(c) => format!("\\{c}"),
                Part::Single(literal) => self.literal("'", literal)?,
                Part::Ansi(literal) => self.with_style(Style::Variables, |level| level.literal("$'", literal))?,
                Part::Double(parts) => format!("\"{}\"", self.parts(parts, Context::Double)?),
                // A value written in place could join what precedes it, as in `$HOME$item` or `~$item`.
                Part::Parameter(parameter) if at > 0 && joins(&parts[at - 1]) => {
                    self.with_style(Style::Variables, |level| level.parameter(parameter, context))?
                }
                Part::Parameter(parameter) => self.parameter(parameter, context)?,
                Part::Substitution { opening, syntax, written } => self.substitution(opening, syntax, written)?,
                Part::Arithmetic { opening, parts, closing } => {
                    self.guard_arithmetic(parts, true);
                    format!("{opening}{}{closing}", self.parts(parts, Context::HereDocument)?)
                }
            };
            out.push_str(&text);
        }
        Ok(out)
    }

    pub fn with_style<T>(&mut self, style: Style, rewrite: impl FnOnce(&mut Self) -> T) -> T {
        let style = std::mem::replace(&mut self.style, style);
        let result = rewrite(self);
        self.style = style;
        result
    }

    fn literal(&mut self, opening: &str, literal: &str) -> Result<String> {
        let mut out = opening.to_owned();
        for piece in self.pieces(literal) {
            match piece {
                Piece::Text(text) => out.push_str(&text),
                Piece::Mention(mention) => match self.inline(&mention, Quoting::InSingleQuotes)? {
                    Some(hole) => out.push(hole),
                    None => out.push_str(&format!("'\"{}\"{opening}", self.expansion(&mention)?)),
                },
            }
        }
        Ok(out + "'")
    }

    fn parameter(&mut self, parameter: &Parameter, context: Context) -> Result<String> {
        let Some(mention) = self.mention(parameter) else { return self.operation(parameter, context) };
        let quoting = if context == Context::Double { Quoting::InDoubleQuotes } else { Quoting::Word };
        let inline = if context == Context::HereDocument { None } else { self.inline(&mention, quoting)? };
        let text = match inline {
            Some(hole) => hole.to_string(),
            None if context == Context::Unquoted => format!("\"{}\"", self.expansion(&mention)?),
            None => self.expansion(&mention)?,
        };
        Ok(text + &mention.suffix)
    }

    fn inline(&mut self, mention: &Mention, quoting: Quoting) -> Result<Option<char>> {
        self.note(mention.field);
        let value = mention.value.clone().filter(|_| self.style == Style::Inline);
        value.map(|value| self.shared.holes.add(Hole::Fill(Fill::from(value).quoted(quoting)))).transpose()
    }

    /// For use within double quotes.
    pub fn expansion(&mut self, mention: &Mention) -> Result<String> {
        let mut parameter = mention.parameter.clone();
        self.note(mention.field);
        self.assign(&parameter.name, Value::from(mention.field).into());
        // Within the double quotes that we add, the single quotes of `${item:-'a b'}` would be text.
        if !is_pattern(&parameter) {
            for part in parameter.operation.iter_mut().flatten() {
                if let Part::Single(text) = part {
                    *part = Part::Double(vec![Part::Text(escape(text, "\\$`\""))]);
                }
            }
        }
        self.operation(&parameter, Context::Double)
    }

    fn operation(&mut self, parameter: &Parameter, context: Context) -> Result<String> {
        let Some(parts) = &parameter.operation else { return Ok(parameter.written.clone()) };
        let operation = parameter.operation_text();
        let held = if parameter.assigns() { self.carried(parts) } else { Held::new() };
        self.shared.flow.variables.entry(parameter.name.clone()).or_default().extend(held);
        if operation.ends_with("@P") || parameter.prefix == "!" && !operation.ends_with(['@', '*', ']']) {
            let value = Parameter { prefix: "", operation: None, ..parameter.clone() };
            self.demand(&WORDS, "bash could run as code in this expansion. Use $item.", &[Part::Parameter(value)]);
        }
        let is_offset = operation.strip_prefix(':').is_some_and(|rest| !rest.starts_with(['-', '=', '+', '?']));
        let context = if is_offset || operation.starts_with('[') {
            self.guard_arithmetic(parts, false);
            Context::HereDocument
        } else if is_pattern(parameter) {
            Context::Unquoted
        } else {
            context
        };
        let operation = self.with_style(Style::Variables, |level| level.parts(parts, context))?;
        Ok(format!("${{{}{}{operation}}}", parameter.prefix, parameter.name))
    }

    fn substitution(&mut self, opening: &str, syntax: &Syntax, written: &str) -> Result<String> {
        let judges = std::mem::take(&mut self.shared.judges);
        let script = self.with_style(Style::Variables, |level| level.script(syntax))?;
        self.shared.judges = judges;
        Ok(match opening {
            _ if script == syntax.source => written.to_owned(),
            "`" if script.contains(['#', '\n']) => format!("$( {script}\n)"),
            "`" => format!("$( {script} )"),
            _ => format!("{opening}{script})"),
        })
    }

    /// Unless it `is_number`, this may be the key of an associative array.
    pub fn guard_arithmetic(&mut self, parts: &[Part], is_number: bool) {
        let text = Word { span: 0..0, parts: parts.to_vec() }.text();
        let unquoted = parts.iter().flat_map(|it| if let Part::Double(parts) = it { parts } else { from_ref(it) });
        let values =
            unquoted.filter_map(|it| if let Part::Parameter(it) = it { self.mention(it)?.value } else { None });
        let mut held: Held = values.map(|value| (value, true)).collect();
        // Here a name needs no `$`.
        let names: Vec<_> = text.split(|c: char| !c.is_ascii_alphanumeric() && !"_$".contains(c)).collect();
        if names.contains(&"item") && self.provide_item() && !self.reassigns("item") {
            held.insert((Field::Item.into(), true));
        }
        if is_number {
            self.shared.flow.demand(&Rule::Digits("+-"), ARITHMETIC, held);
        }
        let is_variable = |name: &&str| name_length(name) > 0 && !name.starts_with("PAR5_") && *name != "RANDOM";
        if names.iter().any(is_variable)
            || !self.carried(parts).is_empty()
            || text.contains('$') && !text.contains("$PAR5_")
        {
            self.shared.flow.evaluates();
        }
    }

    /// For where `item` is read without a mention that we could rewrite. False if this shell has no item of ours.
    pub fn provide_item(&mut self) -> bool {
        let has_item = self.shared.fields.contains_key("item") && !self.inherits;
        if has_item {
            self.note(Field::Item);
            self.assign("item", Value::from(Field::Item).into());
        }
        has_item
    }

    /// A word that expands to `text`.
    pub fn as_word(&mut self, text: &str) -> Result<String> {
        let mut word = String::from("'");
        for c in text.chars() {
            match self.shared.holes.get(c).cloned() {
                Some(Hole::Fill(fill)) if self.style == Style::Inline => {
                    word.push(self.shared.holes.add(Hole::Fill(fill.quoted(Quoting::InSingleQuotes)))?);
                }
                hole => match hole.and_then(|hole| self.source_of(hole)) {
                    Some(source) => word.push_str(&format!("'\"{source}\"'")),
                    None if c == '\'' => word.push_str(r"'\''"),
                    None => word.push(c),
                },
            }
        }
        Ok(word + "'")
    }

    /// The body of an unquoted here-document that expands to `text`.
    pub fn as_here_document(&mut self, text: &str) -> String {
        let each = text.chars().map(|c| {
            let source = self.shared.holes.get(c).cloned().and_then(|hole| self.source_of(hole));
            source.unwrap_or_else(|| escape(&c.to_string(), "\\$`"))
        });
        each.collect()
    }

    /// What makes this shell fill the hole, unless that is for an outer shell to do.
    fn source_of(&mut self, hole: Hole) -> Option<String> {
        match hole {
            Hole::Expansion { source, depth, .. } => (depth == self.depth).then_some(source),
            Hole::Fill(fill) => {
                let known = self.assignments.iter().find(|(name, assigned)| *assigned == fill && !self.reassigns(name));
                // `eval` shares its variables with the shell around it, hence the depth.
                let fresh = || format!("par5_{}_{}", self.depth, self.assignments.len());
                let name = known.map_or_else(fresh, |(name, _)| name.clone());
                self.assign(&name, fill);
                Some(format!("${{{name}}}"))
            }
        }
    }

    /// A part as it is written within double quotes.
    pub fn source(&mut self, part: &Part) -> Result<String> {
        let source = self.parts(from_ref(part), Context::HereDocument)?;
        Ok(match part {
            // Text may follow it directly.
            Part::Parameter(Parameter { operation: None, name, .. }) if !source.starts_with("${") => {
                format!("${{{name}}}")
            }
            _ => source,
        })
    }
}

fn joins(previous: &Part) -> bool {
    match previous {
        Part::Parameter(parameter) => parameter.operation.is_none(),
        Part::Text(text) => text.ends_with(['$', '~', '\\']) || text.contains(['{', '[']),
        _ => false,
    }
}

fn is_pattern(parameter: &Parameter) -> bool {
    parameter.operation_text().starts_with(['#', '%', '/'])
}

fn escape(text: &str, special: &str) -> String {
    text.chars().flat_map(|c| special.contains(c).then_some('\\').into_iter().chain([c])).collect()
}
