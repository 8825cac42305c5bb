//! Parts of a path that are nothing but the item. Were it empty, `rm -r out/$item` would delete all of `out`.

use super::Level;
use super::flow::Held;
use super::names::Piece;
use crate::template::guard::Rule;
use crate::template::shell::{Parameter, Part};

pub const EMPTY: &str = "the item or a field is empty, and is a whole part of a path, which would then name another \
    folder. Fill it in, or give a default: ${item:-NAME}";

impl Level<'_, '_> {
    pub fn guard_paths(&mut self, parts: &[Part]) {
        let (text, copies) = self.outline(parts);
        let mut copies = copies.into_iter();
        for path in text.split([' ', '\n', '"', '\'', '=', ':', ',']) {
            for part in path.split('/').filter(|part| part.contains('\0')) {
                let mut within: Vec<_> = copies.by_ref().take(part.matches('\0').count()).collect();
                let first = within.remove(0);
                let rest: Option<_> = within.into_iter().map(|mut held| Some(held.pop_first()?.0)).collect();
                if let Some(rest) = rest.filter(|_| part != path && part.trim_matches(['\0', '*']).is_empty()) {
                    self.shared.flow.demand(&Rule::Filled(rest), EMPTY, first);
                }
            }
        }
    }

    /// The text with a NUL for each expansion, and the values that each may be a copy of.
    pub fn outline(&self, parts: &[Part]) -> (String, Vec<Held>) {
        let of_piece = |piece| match piece {
            Piece::Text(text) => (text, Vec::new()),
            Piece::Mention(mention) => self.outline_of(&mention.parameter),
        };
        let each = parts.iter().flat_map(|part| match part {
            Part::Text(text) | Part::Single(text) => self.pieces(text).into_iter().map(of_piece).collect(),
            Part::Double(parts) => vec![self.outline(parts)],
            Part::Parameter(parameter) => vec![self.outline_of(parameter)],
            _ => vec![("_".to_owned(), Vec::new())],
        });
        let (text, copies): (String, Vec<_>) = each.unzip();
        (text, copies.concat())
    }

    fn outline_of(&self, parameter: &Parameter) -> (String, Vec<Held>) {
        let is_field = |text: &str| text.strip_prefix('$').is_some_and(|name| self.shared.fields.contains_key(name));
        let (mention, given) = (self.mention(parameter), self.names.get(&parameter.name));
        let copies = match given {
            _ if [":-", ":=", ":+", ":?"].iter().any(|it| parameter.operation_text().starts_with(it)) => Held::new(),
            _ if parameter.is_argument() => self.shared.flow.arguments.clone(),
            Some(given) if !matches!(&given[..], [only] if is_field(only)) => Held::new(),
            _ if given.is_none() && mention.is_none() => Held::new(),
            _ => self.carried([&Part::Parameter(parameter.clone())]),
        };
        (format!("\0{}", mention.map(|it| it.suffix).unwrap_or_default()), vec![copies])
    }
}
