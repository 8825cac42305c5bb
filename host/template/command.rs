//! `$item` and `${item.X}` in a shell command.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::field::{Field, Fields, OPERATORS};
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
    fields: Fields,
    /// It is the same for every item.
    pub is_constant: bool,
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
pub fn without_items(text: &str, role: Role) -> String {
    let mut rewriter = Rewriter::new(HashMap::new(), &|_| false, role == Role::Check);
    // What we cannot read is for the shell to report.
    let script = rewriter.script(text, Style::Variables).ok();
    script.filter(|script| !script.contains(is_reserved)).unwrap_or_else(|| text.to_owned())
}

impl Command {
    /// `is_set` tells whether the children's environment has a variable.
    pub fn parse(text: &str, role: Role, columns: &[String], is_set: &dyn Fn(&str) -> bool) -> Result<Self> {
        if let Some(c) = text.chars().find(|&c| c == '\0' || is_reserved(c)) {
            bail!("the command has the character U+{:04X}, which it may not. Write it with printf.", u32::from(c));
        }
        let mut fields = Fields::new(columns);
        let (text, variables) = name_fields(&spare_own_variable(text), &mut fields)?;
        let mut rewriter = Rewriter::new(variables, is_set, role == Role::Check);
        let script = rewriter.script(&text, Style::Variables)?;
        let mentions_item = !rewriter.flow.mentioned.is_empty();
        ensure!(
            mentions_item || !(text.contains("{{item}}") || text.contains("{{item.")),
            "the command has {{{{item}}}}, which only prompts use, so every item would run the same. Write $item or ${{item.X}}."
        );
        let direct = rewriter.direct(&text)?;
        rewriter.judges = false;
        let readable = rewriter.script(&text, Style::Inline)?;
        let guards = std::mem::take(&mut rewriter.flow.guards).into_iter().collect();
        let is_constant = !mentions_item && !text.contains("PAR5_INDEX");
        let finish = |text| rewriter.holes.finish(text).context("the command is too intricate. Move it into a script.");
        Ok(Self { script: finish(&script)?, readable: finish(&readable)?, direct, guards, fields, is_constant })
    }

    /// What the caller should know about the command as it is written, for a list of `total` items.
    pub fn remark(&self, total: usize) -> Option<String> {
        let effect = if total > 1 { "every item runs the same" } else { "it does not get the item" };
        self.is_constant.then(|| format!("The command has no $item, so {effect}."))
    }

    /// `folder` is where it will run. An error is this item's alone.
    pub fn render(&self, row: &Row, folder: &Path) -> Result<Script> {
        self.with_checked(row, folder, |row| {
            let render = |text: &Text| text.render(row).map(OsString::from_vec);
            let direct = self.direct.as_ref().map(|arguments| arguments.iter().map(render).collect()).transpose()?;
            Ok(Script { text: render(&self.script)?, direct })
        })
    }

    /// An equivalent command that a person can read and paste. A check's pipes are shown as they were written.
    pub fn show(&self, row: &Row, folder: &Path) -> Result<String> {
        self.with_checked(row, folder, |row| match String::from_utf8(self.readable.render(row)?) {
            Ok(command) => Ok(command),
            Err(_) => Ok(spell_out_invalid_bytes(&self.script.render(row)?)),
        })
    }

    /// A file named `-n` becomes `./-n`, which no program takes for an option.
    fn with_checked<T>(&self, row: &Row, folder: &Path, write: impl Fn(&Row) -> Result<T>) -> Result<T> {
        self.fields.complete(row, folder, |row| {
            let is_file = |cell: &[u8]| folder.join(OsString::from_vec(cell.to_vec())).symlink_metadata().is_ok();
            let dotted = |cell: &&[u8]| (cell.starts_with(b"-") && is_file(cell)).then(|| [b"./", *cell].concat());
            let (item, cells) = (dotted(&row.item), row.cells.iter().map(dotted).collect::<Vec<_>>());
            let cells = cells.iter().zip(&row.cells).map(|(dotted, cell)| dotted.as_deref().unwrap_or(cell)).collect();
            let row = Row { item: item.as_deref().unwrap_or(row.item), cells, ..*row };
            self.guards.iter().try_for_each(|guard| guard.check(&row))?;
            write(&row)
        })
    }
}

/// Turns each `${item.X` into `${par5_X`, since a column's name may hold anything. From here on a field is a variable.
fn name_fields(text: &str, known: &mut Fields) -> Result<(String, HashMap<String, Field>)> {
    const OPENING: &str = "${item.";
    let mut fields = HashMap::from([("item".to_owned(), Field::Item)]);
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
        let operators = inside.rmatch_indices(OPERATORS).map(|(at, _)| at);
        let mut ends = [inside.len()].into_iter().chain(operators);
        let Some((name, field)) = ends.find_map(|end| Some((&inside[..end], known.named(&inside[..end])?))) else {
            bail!("{} For the text itself, write \\${{item.…}}.", known.unknown(&format!("{OPENING}{inside}}}")));
        };
        let variable = match field {
            Field::Column(column) if name.is_empty() || name_length(name) < name.len() => {
                format!("par5_{}", column + 1)
            }
            _ => format!("par5_{name}"),
        };
        named.push_str(&format!("${{{variable}"));
        fields.insert(variable, field);
        rest = &after[name.len()..];
    }
    Ok((named + rest, fields))
}

#[test]
fn any_text_is_taken_or_refused_and_one_without_the_item_is_left_alone() {
    const PIECES: &str = "'·\"·\\·`·$·$(·$((·${·${x·}·(·)·))·<<·<<-·<<<·E·\nE\n·\n· ·;·|·&·#·>·é·=·/·[[ ·]]·-gt·case ·esac·\
        sh -c ·eval ·ssh h ·sed ·sed s·perl -e·awk ·python -c ·find -exec ·su --command=·cat·echo·$'·-·for ·{ ·read ·x=·\
        $item·${item·${item.name}·'$item'·\"$item\"·${item%.é}";
    let (pieces, mut random) = (PIECES.split('·').collect::<Vec<_>>(), fastrand::Rng::with_seed(1));
    for _ in 0..5_000 {
        let text: String = (0..random.usize(1..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        _ = without_items(&text, Role::Check);
        if let (Ok(command), false) = (Command::parse(&text, Role::Work, &[], &|_| false), text.contains("item")) {
            assert_eq!(command.render(&Row::sample(b"a", 1), ".".as_ref()).unwrap().text, *text);
        }
    }
}
