//! `{{item}}` and `{{item.X}}` in a prompt.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::field::{Field, Fields};
use crate::lists::Row;

#[derive(Debug)]
pub struct Prompt {
    /// Each field with the text before it, and its name as written.
    pieces: Vec<(String, Field, String)>,
    tail: String,
    fields: Fields,
}

impl Prompt {
    pub fn parse(text: &str, columns: &[String]) -> Result<Self> {
        ensure!(
            text.contains("{{item") || !has_shell_form(text),
            "the prompt has $item, which only commands use, so every agent would get the same text. Write {{{{item}}}}."
        );
        let (mut pieces, mut copied, mut fields, mut unknown) = (Vec::new(), 0, Fields::new(columns), None);
        for (at, opening) in text.match_indices("{{item") {
            let Some((inside, _)) = text[at + opening.len()..].split_once("}}") else { break };
            let end = at + opening.len() + inside.len() + "}}".len();
            let field = match inside.strip_prefix('.') {
                _ if at < copied => continue,
                None if inside.is_empty() => Field::Item,
                Some(name) if !name.contains("{{") => match fields.named(name) {
                    Some(field) => field,
                    // With no table to ask about, this is more likely a Vue or Jinja template that the prompt quotes.
                    None if columns.is_empty() => {
                        unknown.get_or_insert(&text[at..end]);
                        continue;
                    }
                    None => bail!(fields.unknown(&text[at..end])),
                },
                _ => continue,
            };
            pieces.push((text[copied..at].to_owned(), field, inside.strip_prefix('.').unwrap_or("item").to_owned()));
            copied = end;
        }
        if let Some(written) = unknown.filter(|_| pieces.is_empty()) {
            bail!(fields.unknown(written));
        }
        let is_near_miss =
            |after: &str| after.split_once("}}").is_some_and(|(it, _)| it.trim().eq_ignore_ascii_case("item"));
        ensure!(
            !pieces.is_empty() || !text.split("{{").skip(1).any(is_near_miss),
            "every item would get the same text. Write {{{{item}}}} in lower case and with no spaces."
        );
        Ok(Self { pieces, tail: text[copied..].to_owned(), fields })
    }

    pub fn is_constant(&self) -> bool {
        self.pieces.is_empty()
    }

    /// The text, and the offset of each `@` in it that is the caller's own. `folder` is where the item works.
    pub fn render(&self, row: &Row, folder: &Path) -> Result<(String, Vec<usize>)> {
        self.fields.complete(row, folder, |row| self.fill(row, str::to_owned))
    }

    /// The text, with each value as `escape` gives it.
    pub fn render_with(&self, row: &Row, folder: &Path, escape: fn(&str) -> String) -> Result<String> {
        self.fields.complete(row, folder, |row| Ok(self.fill(row, escape)?.0))
    }

    /// The item, and each field that it uses, by name.
    pub fn values(&self, row: &Row, folder: &Path) -> Result<Vec<(String, String)>> {
        let used =
            self.pieces.iter().filter(|(_, field, _)| *field != Field::Index).map(|(_, field, name)| (&**name, *field));
        let fields = [("item", Field::Item)].into_iter().chain(used);
        self.fields.complete(row, folder, |row| {
            fields.map(|(name, field)| Ok((name.into(), text(&field.of(row))?.into()))).collect()
        })
    }

    fn fill(&self, row: &Row, escape: fn(&str) -> String) -> Result<(String, Vec<usize>)> {
        let (mut prompt, mut own) = (String::new(), Vec::new());
        for (number, (before, field, _)) in self.pieces.iter().enumerate() {
            let value = &escape(text(&field.of(row))?);
            own.extend(own_at_signs(before, number > 0, true).map(|at| prompt.len() + at));
            prompt.extend([&**before, value]);
        }
        own.extend(own_at_signs(&self.tail, !self.is_constant(), false).map(|at| prompt.len() + at));
        Ok((prompt + &self.tail, own))
    }
}

fn text(value: &[u8]) -> Result<&str> {
    let text = str::from_utf8(value).ok();
    text.context("the item is not UTF-8, so it cannot stand in a prompt. Rename the file or convert the list.")
}

/// An `@` right after an item would start a word, or not, as the item pleased. One within a word that runs on into an
/// item, as in `git@{{item}}`, was not meant to name a file.
fn own_at_signs(text: &str, after_item: bool, before_item: bool) -> impl Iterator<Item = usize> {
    let last_space = text.rfind(char::is_whitespace).unwrap_or(0);
    text.match_indices('@').map(|(at, _)| at).filter(move |&at| match text[..at].chars().next_back() {
        None => !after_item,
        Some(previous) => !(previous.is_ascii_alphanumeric() && before_item && at > last_space),
    })
}

fn has_shell_form(text: &str) -> bool {
    let ends_name = |rest: &str| !rest.starts_with(char::is_alphanumeric);
    ["$item", "${item"].iter().any(|form| text.split(form).skip(1).any(ends_name))
}
