//! What one run hands to the next: a list of its items with their results, or of the lines that they printed.

use std::io::Read;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::View;
use super::rows::{Column, Fact};
use super::text::plural;
use crate::lists::{List, MAX_LIST_BYTES, plain_items, with_fields};
use crate::run::options::RunOptions;
use crate::run::{Status, Stream};
use crate::template::Field;

impl View<'_> {
    /// The chosen items, and a remark. Results that are gone or too large are left out, since the items alone may be
    /// all that is wanted; a template that asks for one is then refused.
    pub fn list_of(&self, chosen: &[usize]) -> Result<(List, String)> {
        let is_long = |column: &Column| matches!(column, Column::Fact(Fact::Output | Fact::Patch));
        let error = match self.with_results(chosen, |_| true) {
            Ok(list) => return Ok((list, String::new())),
            Err(error) => error,
        };
        let list = self.with_results(chosen, |it| !is_long(it)).or_else(|_| self.with_results(chosen, |_| false))?;
        Ok((list, format!(" It lacks the run's output: {error}")))
    }

    fn with_results(&self, chosen: &[usize], is_wanted: impl Fn(&Column) -> bool) -> Result<List> {
        let (list, spec) = (&self.run.list, &self.run.spec);
        let mut names = if list.columns().is_empty() { vec!["item".to_owned()] } else { list.columns().to_vec() };
        let mut columns: Vec<_> = (0..names.len()).map(|column| Column::List(Field::Column(column))).collect();
        let own = names.len();
        let applies = |fact: &Fact| match fact {
            Fact::Status | Fact::ExitCode | Fact::Error | Fact::Attempts | Fact::Duration | Fact::Output => true,
            Fact::Merge | Fact::Files | Fact::Added | Fact::Removed | Fact::Paths | Fact::Patch => spec.base.is_some(),
            Fact::Branch | Fact::Commit => {
                self.state.items().any(|(_, it)| it.edit.as_ref().is_some_and(|it| it.delivery().is_some()))
            }
            Fact::Verdict => self.spec.judge.is_some(),
            _ => spec.agent().is_some(),
        };
        let facts = Fact::all().filter(applies).map(|fact| (fact.name().to_owned(), "run_", Column::Fact(fact)));
        let fields = if is_wanted(&Column::Answer(String::new())) { self.answer_fields()?.0 } else { Vec::new() };
        let fields = fields.into_iter().map(|key| (key.clone(), "answer_", Column::Answer(key)));
        for (mut name, prefix, column) in facts.chain(fields).filter(|(.., column)| is_wanted(column)) {
            let is_taken = |name: &str| {
                let mut taken =
                    names.iter().map(String::as_str).chain(["name", "stem", "ext", "dir", "index", "contents"]);
                taken.any(|taken| taken.eq_ignore_ascii_case(name))
            };
            while is_taken(&name) {
                name.insert_str(0, prefix);
            }
            names.push(name);
            columns.push(column);
        }
        let mut made = List::table(names, list.item_column());
        made.lent = columns.len() - own;
        for index in chosen {
            made.push(&self.row(*index, &columns)?.into_iter().map(Option::unwrap_or_default).collect::<Vec<_>>())?;
        }
        Ok(made)
    }

    /// The lines, and a remark if some may be error messages or only a part.
    pub fn printed_lines(&self, chosen: &[usize]) -> Result<(List, String)> {
        let (mut list, mut doubtful) = (List::default(), 0);
        for &index in chosen {
            let (item, before) = (self.state.item(index), list.len());
            let source = match item.answer() {
                Some(answer) => self.run.open_answer(answer)?,
                None if self.may_have(index, Stream::Stdout) => self.open(index, Stream::Stdout)?,
                None => continue,
            };
            let mut printed = Vec::new();
            source.take(MAX_LIST_BYTES as u64 + 1).read_to_end(&mut printed)?;
            ensure!(printed.len() <= MAX_LIST_BYTES, "item {index} printed more than a list holds (256 MiB).");
            plain_items(&printed, &self.run.spec.cwd).try_for_each(|line| list.push(&[line]))?;
            doubtful += if item.status == Status::Ok { 0 } else { list.len() - before };
        }
        let remark = format!(" {} came from failed or unfinished items.", plural(doubtful, "line"));
        Ok((with_fields(&list).unwrap_or(list), if doubtful > 0 { remark } else { String::new() }))
    }
}

/// The list without those of an earlier run's results that this run does not name. They would fill its record, and
/// take the names of its own results in an export.
pub fn for_run(list: Arc<List>, options: &RunOptions) -> Result<Arc<List>> {
    if list.lent == 0 {
        return Ok(list);
    }
    let templates = [&options.command, &options.prompt].into_iter().chain(&options.check).chain(&options.judge);
    let text = templates.chain(&options.may_change).map(String::as_str).collect::<Vec<_>>().join(" ").to_lowercase();
    let (columns, own) = (list.columns(), list.columns().len() - list.lent);
    let is_named = |name: &str| {
        text.split(&format!("item.{}", name.to_lowercase()))
            .skip(1)
            .any(|rest| !rest.starts_with(|c: char| c.is_alphanumeric() || c == '_'))
    };
    let kept: Vec<_> = (0..columns.len()).filter(|at| *at < own || is_named(&columns[*at])).collect();
    let names: Vec<_> = kept.iter().map(|at| columns[*at].clone()).collect();
    let mut narrow = List::table(if names == ["item"] { Vec::new() } else { names }, list.item_column());
    for index in 1..=list.len() {
        narrow.push(&kept.iter().map(|at| list.cell(index, *at)).collect::<Vec<_>>())?;
    }
    Ok(Arc::new(narrow))
}
