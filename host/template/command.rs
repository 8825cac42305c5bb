//! `$item` and `${item.X}` in a shell command.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::field::Field;
use super::guard::Guard;
use super::holes::{Text, is_reserved};
use super::javascript::spare_own_variable;
use super::quote::spell_out_invalid_bytes;
use super::rewrite::{Rewriter, Style};
use super::shell::name_length;
use crate::lists::Row;
use crate::system::OsStringExt;

/// A command or a check, ready for any item of one list.
#[derive(Debug)]
pub struct Command {
    script: Text,
    /// The same, as a person would write it.
    readable: Text,
    direct: Option<Vec<Text>>,
    guards: Vec<Guard>,
}

/// What to spawn for one item.
#[derive(Debug)]
pub struct Script {
    /// For the `-c` of bash, or of any POSIX shell.
    pub text: OsString,
    /// The same command with no shell, when it needs none. If this cannot be spawned, the shell gets `text`:
    /// it reports a missing program, or runs a script that has no `#!`.
    pub direct: Option<Vec<OsString>>,
}

/// What a command's exit status is taken to mean.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    Work,
    Check,
}

/// The text for a shell of a command that belongs to no item, such as a merge's check.
pub fn without_items(text: &str, _role: Role) -> String {
    text.to_owned()
}

impl Command {
    /// `is_set` tells whether the children's environment has a variable.
    pub fn parse(text: &str, _role: Role, columns: &[String], is_set: &dyn Fn(&str) -> bool) -> Result<Self> {
        if let Some(c) = text.chars().find(|&c| c == '\0' || is_reserved(c)) {
            bail!("the command has the character U+{:04X}, which it may not. Write it with printf.", u32::from(c));
        }
        let (text, fields) = name_fields(&spare_own_variable(text), columns)?;
        let mut rewriter = Rewriter::new(fields, is_set);
        let script = rewriter.script(&text, Style::Variables)?;
        ensure!(
            rewriter.mentions_item || !(text.contains("{{item}}") || text.contains("{{item.")),
            "the command has {{{{item}}}}, which only prompts use, so every item would run the same. Write $item or ${{item.X}}."
        );
        let readable = rewriter.script(&text, Style::Inline)?;
        let direct = rewriter.direct(&text)?;
        let finish = |text| rewriter.holes.finish(text).context("the command is too intricate. Move it into a script.");
        Ok(Self { script: finish(&script)?, readable: finish(&readable)?, direct, guards: rewriter.guards })
    }

    /// What the caller should know about the command as it is written, for a list of `total` items.
    pub fn remark(&self, _total: usize) -> Option<String> {
        None
    }

    /// `folder` is where it will run. An error is this item's alone.
    pub fn render(&self, row: &Row, _folder: &Path) -> Result<Script> {
        self.guards.iter().try_for_each(|guard| guard.check(row))?;
        let render = |text: &Text| text.render(row).map(OsString::from_vec);
        let direct = self.direct.as_ref().map(|arguments| arguments.iter().map(render).collect()).transpose()?;
        Ok(Script { text: render(&self.script)?, direct })
    }

    /// An equivalent command that a person can read and paste.
    pub fn show(&self, row: &Row, _folder: &Path) -> Result<String> {
        self.guards.iter().try_for_each(|guard| guard.check(row))?;
        match String::from_utf8(self.readable.render(row)?) {
            Ok(command) => Ok(command),
            Err(_) => Ok(spell_out_invalid_bytes(&self.script.render(row)?)),
        }
    }
}

/// Turns each `${item.X` into `${par5_X`, since a column's name may hold anything. From here on a field is a variable.
fn name_fields(text: &str, columns: &[String]) -> Result<(String, Vec<(String, Field)>)> {
    const OPENING: &str = "${item.";
    let mut fields = vec![("item".to_owned(), Field::Item)];
    let (mut named, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once(OPENING) {
        named.push_str(before);
        rest = after;
        if (named.len() - named.trim_end_matches('\\').len()) % 2 == 1 {
            named.push_str(OPENING);
            continue;
        }
        let inside = &after[..after.find('}').unwrap_or(after.len())];
        // The longest name wins: `${item.a/b}` is the column `a/b` if there is one, and else an operation on `a`.
        let operators = inside.rmatch_indices([':', '%', '#', '/', '^', ',']).map(|(at, _)| at);
        let mut ends = [inside.len()].into_iter().chain(operators);
        let Some((name, field)) = ends.find_map(|end| Some((&inside[..end], Field::named(&inside[..end], columns)?)))
        else {
            bail!(
                "{} For the text itself, write \\${{item.…}}.",
                Field::unknown(&format!("{OPENING}{inside}}}"), columns)
            );
        };
        let variable = match field {
            Field::Column(column) if name.is_empty() || name_length(name) < name.len() => {
                format!("par5_{}", column + 1)
            }
            _ => format!("par5_{name}"),
        };
        named.push_str(&format!("${{{variable}"));
        fields.push((variable, field));
        rest = &after[name.len()..];
    }
    Ok((named + rest, fields))
}
