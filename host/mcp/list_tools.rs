//! The tools that make and keep lists.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::call::{Call, LIST_ID, RUN_ID, Reply};
use super::tool::{Effect, Tool};
use crate::lists::{List, MAX_ITEMS, MAX_LIST_BYTES, Parsed, Reading};
use crate::process::{Ending, capture};
use crate::run::params::{FROM_0, FROM_1, Kind, MATCH, Param, READING, STATUS, optional, required};
use crate::run::seconds;
use crate::system::lock;
use crate::view::text::{clip, printable};
use crate::view::{self, Filter};

/// Its limit is for an array that comes inside a string.
const ITEMS: Param = Param { longest: 4 << 20, ..required("items", Kind::Texts, "") };

pub const TOOLS: &[Tool] = &[
    Tool {
        name: "create_list",
        description: "Make a list from the given items (paths, URLs, any text) and return its ID for the run tools. \
            Lists last until the server exits. At most 1,000,000 items.",
        params: &[&[ITEMS]],
        effect: Effect::Adds,
        handler: create,
    },
    Tool {
        name: "create_list_from_shell",
        description: "Make a list from what a shell command prints, such as `git ls-files -z '*.ts'`: an item per \
            non-blank line, or per NUL if there is one. With column or header, a table; \
            lines of JSON objects have their keys as fields. No output makes no list. A non-zero exit is reported.",
        params: &[
            &[
                required("command", Kind::Text, ""),
                optional("cwd", Kind::Text, "Folder to run in, also for the list's runs. Default: the server's"),
            ],
            READING,
        ],
        effect: Effect::Runs,
        handler: from_shell,
    },
    Tool {
        name: "create_list_from_file",
        description: "Make a list from a file of lines, CSV, TSV, a JSON array, JSON Lines or a workbook. A table's \
            columns become ${item.COLUMN} in commands and {{item.COLUMN}} in prompts; {{item.COLUMN.KEY}} reaches into JSON.",
        params: &[&[required("path", Kind::Text, "")], READING],
        effect: Effect::Adds,
        handler: from_file,
    },
    Tool {
        name: "create_list_from_run",
        description: "Make a list from a run's items, such as the failed ones, or from the lines that they printed. \
            Items keep their results, as in {{item.output}} and each field of an answer.",
        params: &[&[
            RUN_ID,
            STATUS,
            MATCH,
            optional("from_output", Kind::Switch, "Take the printed lines, not the items"),
        ]],
        effect: Effect::Adds,
        handler: from_run,
    },
    Tool {
        name: "get_list",
        description: "Show a list's items, numbered from 1, a page at a time.",
        params: &[&[LIST_ID, optional("offset", FROM_0, "Items to skip"), optional("limit", FROM_1, "")]],
        effect: Effect::Reads,
        handler: get,
    },
    Tool {
        name: "update_list",
        description: "Replace all of a list's items. Runs already started keep theirs.",
        params: &[&[LIST_ID, ITEMS]],
        effect: Effect::Removes,
        handler: update,
    },
    Tool {
        name: "delete_list",
        description: "Forget a list. Its runs are not affected.",
        params: &[&[LIST_ID]],
        effect: Effect::Removes,
        handler: delete,
    },
    Tool {
        name: "list_all_lists",
        description: "Show every list's ID and size.",
        params: &[],
        effect: Effect::Reads,
        handler: |call| Ok(Reply::Text(view::lists::all(&lock(&call.shelf).all(), call.settings.max_reply_bytes))),
    },
];

fn given_items(call: &Call) -> Result<List> {
    List::from_items(call.arguments.get("items").as_array().into_iter().flatten().filter_map(|item| item.as_str()))
}

fn create(call: &Call) -> Result<Reply> {
    let list = given_items(call)?;
    let kept = lock(&call.shelf).add(list, call.engine.env.cwd.clone(), false);
    Ok(Reply::Text(view::lists::created(&kept.id, &kept.list, "")))
}

/// For a list whose items the caller has not seen.
fn keep_and_show(call: &Call, list: List, made_in: PathBuf, remark: &str) -> Reply {
    let kept = lock(&call.shelf).add(list, made_in, call.arguments.get("cwd").is_string());
    Reply::Text(view::lists::created(&kept.id, &kept.list, remark) + &view::lists::first_few(&kept.list))
}

fn from_shell(call: &Call) -> Result<Reply> {
    let engine = &call.engine;
    let cwd = engine.folder(call.arguments.get("cwd").as_str().map(Path::new), &engine.env.cwd)?;
    let beats = Cell::new(0);
    let give_up = || {
        call.heartbeat(&beats);
        call.is_overdue()
    };
    let most = (MAX_LIST_BYTES + 2 * MAX_ITEMS) as u64;
    let output = capture(
        engine.shell(&call.settings)?.running(call.arguments.text("command")),
        &cwd,
        &engine.env.temp_dir(),
        most,
        &give_up,
    )?;
    let failure = match output.how {
        Ending::Exited(0) => None,
        Ending::Exited(code) => Some(format!("ended with exit code {code}")),
        Ending::Signalled(signal) => Some(format!("was killed by signal {signal}")),
        Ending::TooMuchOutput => bail!("the command printed more than a list holds (256 MiB). Narrow it."),
        _ => bail!(
            "the command was stopped after {}. Narrow it, or save its output to a file and use create_list_from_file.",
            seconds(call.began.elapsed())
        ),
    };
    let stderr = clip(&printable(output.stderr.as_bytes()), 1000);
    let stderr = if stderr.is_empty() { stderr } else { format!("\nstderr: {stderr}") };
    let parsed = call.arguments.parse::<Reading>()?.parse(&output.stdout, None, &cwd);
    let Parsed { list, understood, is_plain, .. } = parsed.context("cannot make a list from the command's output")?;
    if list.is_empty() {
        let how = failure.as_ref().map(|failure| format!("{failure} and ")).unwrap_or_default();
        ensure!(
            failure.is_none() || stderr.is_empty(),
            "the command {how}printed no items in {}.{stderr}",
            cwd.display()
        );
        return Ok(Reply::Text(format!(
            "Warning: the command {how}printed no items in {}, so there is no list.{stderr}",
            cwd.display()
        )));
    }
    let warning = failure.map(|failure| format!("\nWarning: the command {failure}, so the list may be partial."));
    let read = if is_plain { String::new() } else { format!(" Read as {understood}.") };
    Ok(keep_and_show(call, list, cwd, &(read + &warning.unwrap_or_default() + &stderr)))
}

fn from_file(call: &Call) -> Result<Reply> {
    let env = &call.engine.env;
    let path = env.resolve(call.arguments.text("path").as_ref(), &env.cwd);
    let parsed = call.arguments.parse::<Reading>()?.file(&path, &env.cwd, &|| call.is_overdue())?;
    Ok(keep_and_show(call, parsed.list, env.cwd.clone(), &format!(" Read as {}.", parsed.understood)))
}

fn from_run(call: &Call) -> Result<Reply> {
    let run = call.run()?;
    let view = call.view(&run);
    let chosen: Vec<_> = view.select(&call.arguments.parse()?, usize::MAX)?.items.iter().map(|item| item.0).collect();
    let (list, remark) =
        if call.arguments.is_on("from_output") { view.printed_lines(&chosen)? } else { view.list_of(&chosen)? };
    let going = if view.state.is_active() { " The run is still going, so more may follow." } else { "" };
    Ok(keep_and_show(call, list, run.spec.cwd.clone(), &(remark + going)))
}

fn get(call: &Call) -> Result<Reply> {
    let kept = lock(&call.shelf).get(call.arguments.text("list_id"))?;
    let (Filter { offset, limit, .. }, budget) = (call.arguments.parse()?, call.settings.max_reply_bytes);
    Ok(Reply::Text(view::lists::page(&kept.id, &kept.list, offset.unwrap_or(0), limit, budget)))
}

fn update(call: &Call) -> Result<Reply> {
    let (id, list) = (call.arguments.text("list_id"), given_items(call)?);
    let now = list.len();
    let before = lock(&call.shelf).replace(id, list)?.len();
    Ok(Reply::Text(format!("Updated list \"{id}\" from {before} items to {now} items.")))
}

fn delete(call: &Call) -> Result<Reply> {
    let id = call.arguments.text("list_id");
    let count = lock(&call.shelf).remove(id)?.len();
    Ok(Reply::Text(format!("Deleted list \"{id}\", which had {count} items.")))
}
