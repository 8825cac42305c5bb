//! What a table's name stands for: a list, a file or a run.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow};

use super::GiveUp;
use crate::lists::{List, Reading, Shelf};
use crate::run::{Engine, Run, State};
use crate::system::lock;
use crate::view::rows::{Cell, Column, columns, list_cell};
use crate::view::text::clip;
use crate::view::{View, Voice, causes};

const NAMED: usize = 10;

pub struct Source {
    pub name: String,
    pub columns: Vec<(String, Column)>,
    pub made_in: (PathBuf, bool),
    pub remark: Option<String>,
    pub list: Arc<List>,
    /// With its state when it was found, so that all columns are of one moment.
    run: Option<(Arc<Run>, Arc<State>)>,
}

impl Source {
    pub fn find(engine: &Engine, shelf: &Mutex<Shelf>, name: String, give_up: GiveUp) -> Result<Self> {
        let of_list = |name, list: Arc<List>, made_in, remark| {
            Ok(Self { name, columns: columns(&list, None), made_in, remark, list, run: None })
        };
        let (env, kept) = (&engine.env, lock(shelf).get(&name));
        if let Ok(kept) = kept {
            return of_list(name, kept.list, (kept.made_in, kept.is_placed), None);
        }
        let path = env.resolve(name.as_ref(), &env.cwd);
        if path.exists() && !path.is_dir() {
            let parsed = Reading::default().file(&path, &env.cwd, give_up).map_err(|error| {
                anyhow!("{error} Where a file needs an argument, make a list or run of it first, and query that.")
            })?;
            let remark = parsed.has_choices.then(|| format!("Read {name} as {}.", parsed.understood));
            return of_list(name, Arc::new(parsed.list), (env.cwd.clone(), false), remark);
        }
        let run = engine.find(&name).map_err(|error| unknown(engine, shelf, &name, &error))?;
        let view = View::new(&run, None, Voice::Terminal);
        let going = view.state.is_active().then(|| format!("Run {} is still going.", run.spec.short_id()));
        Ok(Self {
            name,
            columns: columns(&run.list, Some(&view.answer_fields()?.0)),
            made_in: (run.spec.cwd.clone(), false),
            remark: causes::damage(&run.spec, &view.state).or(going),
            list: run.list.clone(),
            run: Some((run.clone(), view.state)),
        })
    }

    /// Gives each row's cells in `columns`.
    pub fn rows<'a>(&'a self, columns: &'a [Column]) -> impl Iterator<Item = Result<Vec<Cell<'a>>>> {
        let view = self
            .run
            .as_ref()
            .map(|(run, state)| View { state: state.clone(), ..View::new(run, None, Voice::Terminal) });
        (1..=self.list.len()).map(move |index| {
            let cell = |column: &Column| match column {
                Column::List(field) => Some(list_cell(&self.list, index, *field)),
                _ => None,
            };
            view.as_ref().map_or_else(|| Ok(columns.iter().map(cell).collect()), |view| view.row(index, columns))
        })
    }
}

fn unknown(engine: &Engine, shelf: &Mutex<Shelf>, name: &str, why_no_run: &anyhow::Error) -> anyhow::Error {
    let mut text = format!("no list, run or file is named {:?}.", clip(name, 200));
    if name.chars().all(|c| c.is_ascii_hexdigit() || c == '-') {
        text = why_no_run.to_string();
    }
    let lists: Vec<_> = lock(shelf).all().iter().rev().take(NAMED).map(|(id, _)| format!("\"{id}\"")).collect();
    let runs: Vec<_> =
        engine.list(false).from(0).take(NAMED).map(|(spec, _)| format!("\"{}\"", spec.short_id())).collect();
    for (what, names) in [("lists", lists), ("runs", runs)] {
        text.extend((!names.is_empty()).then(|| format!(" The newest {what}: {}.", names.join(", "))));
    }
    anyhow!("{text} A file's path starts from {}.", engine.env.cwd.display())
}
