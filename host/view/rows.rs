//! A list or a run as a table: its columns, and each item's cells. Queries, exports and the next run's list read these.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::io::Read;

use anyhow::{Result, ensure};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{View, causes};
use crate::lists::List;
use crate::run::{Stream, Work};
use crate::template::Field;
use crate::worktree::Edits;

/// Answers whose keys are data would otherwise have a column for every item.
const MOST_FIELDS: usize = 200;
pub const LONGEST_CELL: usize = 16 << 20;

/// `None` where there is no value.
pub type Cell<'a> = Option<Cow<'a, [u8]>>;

#[derive(Debug, Clone, PartialEq)]
pub enum Column {
    /// What the list alone knows.
    List(Field),
    Fact(Fact),
    /// A top-level field of the answers.
    Answer(String),
}

/// What a run knows of an item.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fact {
    Status,
    ExitCode,
    Error,
    Attempts,
    Duration,
    Output,
    Answer,
    InputTokens,
    OutputTokens,
    CachedTokens,
    Cost,
    Agent,
    Model,
    Merge,
    Files,
    Added,
    Removed,
    Paths,
    Patch,
    Branch,
    Commit,
    Verdict,
    Ref,
}

/// In the order of the variants.
const FACTS: [(Fact, &str); 23] = [
    (Fact::Status, "status"),
    (Fact::ExitCode, "exit_code"),
    (Fact::Error, "error"),
    (Fact::Attempts, "attempts"),
    (Fact::Duration, "duration_ms"),
    (Fact::Output, "output"),
    (Fact::Answer, "answer"),
    (Fact::InputTokens, "input_tokens"),
    (Fact::OutputTokens, "output_tokens"),
    (Fact::CachedTokens, "cached_tokens"),
    (Fact::Cost, "cost_usd"),
    (Fact::Agent, "agent"),
    (Fact::Model, "model"),
    (Fact::Merge, "merge"),
    (Fact::Files, "files"),
    (Fact::Added, "added"),
    (Fact::Removed, "removed"),
    (Fact::Paths, "paths"),
    (Fact::Patch, "patch"),
    (Fact::Branch, "branch"),
    (Fact::Commit, "commit"),
    (Fact::Verdict, "judge_reason"),
    (Fact::Ref, "ref"),
];

impl Fact {
    pub fn name(self) -> &'static str {
        FACTS[self as usize].1
    }

    /// A query has all but the ref, whose name a list's own column is more likely to want.
    pub fn all() -> impl Iterator<Item = Self> {
        FACTS.into_iter().map(|(fact, _)| fact).filter(|fact| *fact != Self::Ref)
    }
}

impl Column {
    pub const INDEX: Self = Self::List(Field::Index);
}

/// The columns under their names in SQL, where letter case does not count. `fields` are a run's answers'.
pub fn columns(list: &List, fields: Option<&[String]>) -> Vec<(String, Column)> {
    let lower = |names: &[String]| names.iter().map(|name| name.to_lowercase()).collect::<HashSet<_>>();
    let (own, answered) = (lower(list.columns()), lower(fields.unwrap_or_default()));
    let parts = [("name", Field::Name), ("dir", Field::Dir), ("ext", Field::Ext)];
    let first = [("item", Field::Item), ("idx", Field::Index)].into_iter();
    let first = first.chain(parts.into_iter().filter(|(name, _)| !own.contains(*name)));
    let mut columns: Vec<_> = first.map(|(name, field)| (name.to_owned(), Column::List(field))).collect();
    let facts = Fact::all().filter(|_| fields.is_some()).map(|fact| (fact.name().to_owned(), Column::Fact(fact)));
    let facts: Vec<_> = facts.collect();
    let ours: HashSet<_> = columns.iter().chain(&facts).map(|(name, _)| name.clone()).collect();
    let named = |name: &String, prefix: &str, rivals: &HashSet<String>| {
        let clashes = ours.contains(&name.to_lowercase()) || rivals.contains(&name.to_lowercase());
        if clashes { format!("{prefix}_{name}") } else { name.clone() }
    };
    for (at, name) in list.columns().iter().enumerate() {
        if at != list.item_column() || !name.eq_ignore_ascii_case("item") {
            columns.push((named(name, "list", &answered), Column::List(Field::Column(at))));
        }
    }
    columns.extend(facts);
    columns.extend(fields.into_iter().flatten().map(|key| (named(key, "answer", &own), Column::Answer(key.clone()))));
    tell_apart(columns.iter_mut().map(|(name, _)| name));
    columns
}

/// Gives a name that is taken the number of its column.
pub fn tell_apart<'a>(names: impl Iterator<Item = &'a mut String>) {
    let mut seen = HashSet::new();
    for (at, name) in names.enumerate() {
        while !seen.insert(name.to_lowercase()) {
            *name += &format!("_{}", at + 1);
        }
    }
}

/// A name as SQL needs it.
pub fn sql_name(name: &str) -> String {
    let is_word = name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    let is_keyword =
        "add all and as between case check collate commit create default delete distinct drop else escape \
        exists from group having in index insert into is join limit not null on or order primary references select set \
        table then to transaction union unique update using values when where"
            .split_whitespace()
            .any(|keyword| keyword.eq_ignore_ascii_case(name));
    if is_word && !is_keyword { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

pub fn list_cell(list: &List, index: usize, field: Field) -> Cow<'_, [u8]> {
    match field {
        Field::Column(column) => list.cell(index, column).into(),
        _ => field.of(&crate::lists::Row { index, item: list.item(index), cells: Vec::new(), is_sample: false }),
    }
}

impl<'a> View<'a> {
    pub fn schema(&self) -> Option<Value> {
        let Work::Agent { output_schema, .. } = &self.run.spec.work else { return None };
        serde_json::from_str(output_schema.as_ref()?).ok()
    }

    /// The answers' top-level keys, then the schema's other ones; and whether these hold all that was answered.
    pub fn answer_fields(&self) -> Result<(Vec<String>, bool)> {
        let Some(schema) = self.schema() else { return Ok((Vec::new(), true)) };
        let (mut fields, mut seen, mut are_all) = (Vec::new(), HashSet::new(), true);
        let mut add = |object: &Value| {
            let keys = object.as_object().into_iter().flat_map(|object| object.keys());
            fields.extend(keys.filter(|key| seen.len() <= MOST_FIELDS && seen.insert((*key).clone())).cloned());
        };
        for (index, _) in self.state.items() {
            let Some(answer) = self.structured_answer(index)? else { continue };
            let answer: Value = serde_json::from_str(&answer).unwrap_or_default();
            are_all &= answer.is_object();
            add(&answer);
        }
        add(&schema["properties"]);
        are_all &= fields.len() <= MOST_FIELDS;
        fields.truncate(MOST_FIELDS);
        Ok((fields, are_all))
    }

    /// A file is read only for a column that needs it, and one that is gone is an error.
    pub fn row(&self, index: usize, columns: &[Column]) -> Result<Vec<Cell<'a>>> {
        let wants_fields = columns.iter().any(|column| matches!(column, Column::Answer(_)));
        let answer = if wants_fields { self.structured_answer(index)? } else { None };
        let fields: HashMap<String, &RawValue> =
            answer.as_deref().and_then(|answer| serde_json::from_str(answer).ok()).unwrap_or_default();
        let owned = |text: Option<String>| text.map(|text| text.into_bytes().into());
        let cell =
            |column: &Column| match column {
                Column::List(field) => Ok(Some(list_cell(&self.run.list, index, *field))),
                Column::Fact(fact) => self.fact(index, *fact).map(owned),
                // A string loses its quotes, and anything else stays as it is written.
                Column::Answer(key) => Ok(owned(fields.get(key).and_then(|json| {
                    serde_json::from_str(json.get()).unwrap_or_else(|_| Some(json.get().to_owned()))
                }))),
            };
        columns.iter().map(cell).collect()
    }

    fn fact(&self, index: usize, fact: Fact) -> Result<Option<String>> {
        fn text(value: Option<impl ToString>) -> Option<String> {
            value.map(|value| value.to_string())
        }
        let (item, spec) = (self.state.item(index), &self.run.spec);
        let (usage, change, has_run) = (|| self.state.usage_of(index), item.change(), item.attempts > 0);
        let is_measured = has_run && spec.base.is_some();
        Ok(match fact {
            Fact::Status => text(Some(item.status.name())),
            Fact::ExitCode => text(item.exit_code),
            Fact::Error => item.error.as_ref().map(|error| causes::problem(error)),
            Fact::Attempts => text(Some(item.attempts)),
            Fact::Duration => text(item.duration_ms.filter(|_| has_run)),
            Fact::Output if has_run => {
                let (stream, output) = self.output(index, LONGEST_CELL);
                ensure!(!output.is_gone, self.gone(index, stream));
                ensure!(output.cut == 0, too_long(index, fact));
                Some(output.text)
            }
            Fact::Patch if change.is_some() => {
                let mut patch = Vec::new();
                self.open(index, Stream::Patch)?.take(LONGEST_CELL as u64 + 1).read_to_end(&mut patch)?;
                ensure!(!patch.is_empty(), "the patch of item {index} has been deleted. Leave that column out.");
                ensure!(patch.len() <= LONGEST_CELL, too_long(index, fact));
                Some(String::from_utf8_lossy(&patch).into_owned())
            }
            Fact::Output | Fact::Patch => None,
            Fact::Answer => self.structured_answer(index)?,
            Fact::InputTokens => text(usage().map(|usage| usage.input_tokens)),
            Fact::OutputTokens => text(usage().map(|usage| usage.output_tokens)),
            Fact::CachedTokens => text(usage().map(|usage| usage.cached_tokens)),
            Fact::Cost => text(usage().and_then(|usage| usage.cost_usd).map(|cost| json!((cost * 1e9).round() / 1e9))),
            Fact::Agent => text(self.agent_of(index)),
            Fact::Model => text(item.model.as_ref()),
            Fact::Merge => text(item.merge().map(crate::worktree::MergeResult::name)),
            Fact::Files => text(is_measured.then(|| change.map_or(0, |change| change.file_count))),
            Fact::Added => text(is_measured.then(|| change.map_or(0, |change| change.added))),
            Fact::Removed => text(is_measured.then(|| change.map_or(0, |change| change.removed))),
            Fact::Paths => text(change.map(|change| change.files.iter().map(|file| &*file.path).collect::<Value>())),
            Fact::Branch => text(item.edit.as_ref().and_then(|edit| Some(edit.delivery()?.0))),
            Fact::Commit => text(item.edit.as_ref().and_then(|edit| Some(edit.delivery()?.1))),
            Fact::Verdict => text(item.verdict.as_ref()),
            Fact::Ref => item.unmerged().map(|_| Edits::ref_name(&spec.id, index)),
        })
    }
}

fn too_long(index: usize, fact: Fact) -> String {
    format!("the {} of item {index} is over 16 MiB, the limit of a cell. Leave that column out.", fact.name())
}
