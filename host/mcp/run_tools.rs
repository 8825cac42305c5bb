//! The tools that start runs, and those that look after them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::call::{Call, FORMAT, LIST_ID, RUN_ID, Reply, WAIT};
use super::tool::{Effect, Tool};
use crate::config::Access;
use crate::lists::Kept;
use crate::run::options::{Choice, RedoOptions, ResumeOptions, RunOptions};
use crate::run::params::{
    AGENT, COMMAND, DRAIN, FILTER, FROM_1, Kind, MERGE, PAGE, PROMPT, REDO, RESUME, RUN, optional, required,
};
use crate::run::{Controls, Resumed, Run, Started, Stream};
use crate::system::lock;
use crate::view::{self, Filter, JSON_PAGE, View, Voice, causes};

pub const TOOLS: &[Tool] = &[
    Tool {
        name: "run_shell_across_list",
        description: "Run a shell command for each item of a list, in parallel. $item is the item, always one word and \
            never code, quoted or not; also ${item%.x} and ${item.name|stem|ext|dir|index}. Replies with counts, each \
            failure with the line that explains it, and short outputs; all output is in files. A failed item is a \
            result, not an error. If the wait ends first, the run goes on and the reply gives the next call. No \
            timeout by default.",
        params: &[&[LIST_ID, COMMAND], RUN, &[WAIT, FORMAT]],
        effect: Effect::Runs,
        handler: start,
    },
    Tool {
        name: "run_agent_across_list",
        description: "Run an AI coding agent for each item of a list, in parallel. Each costs money and knows only its \
            prompt: pilot with max_items, and cap with max_cost_usd. Replies as run_shell_across_list does, with \
            answers and spending. If agents edit shared files, set worktree. With check and retries, an agent is \
            shown its failed check and carries on. An auth failure stops the run and a rate limit pauses it. With no \
            timeout, an agent silent for 5 minutes is stopped.",
        params: &[&[LIST_ID, required("agent", Kind::Text, ""), PROMPT], AGENT, RUN, &[WAIT, FORMAT]],
        effect: Effect::Runs,
        handler: start,
    },
    Tool {
        name: "get_run",
        description: "Show a run, after waiting for its end if wait_seconds is given. With status, match, offset or \
            limit, lists those items with their output. Any unique start of the run's id will do.",
        params: &[&[RUN_ID, WAIT], FILTER, &[FORMAT]],
        effect: Effect::Reads,
        handler: get,
    },
    Tool {
        name: "read_output",
        description: "Read one item's output, also while it runs. Long output comes in pages.",
        params: &[&[
            RUN_ID,
            required("index", FROM_1, "The item's number, from 1"),
            optional("stream", Kind::Choice(&Stream::NAMES), "Default stdout. events: an agent's raw output"),
            optional("offset", Kind::Whole(i64::MIN, i64::MAX), "In bytes; negative counts from the end"),
            FORMAT,
        ]],
        effect: Effect::Reads,
        handler: read,
    },
    Tool {
        name: "list_runs",
        description: "Show this folder's runs, newest first, also those from before a restart. Finds a lost run id.",
        params: &[&[optional("all", Kind::Switch, "Every folder's")], PAGE, &[FORMAT]],
        effect: Effect::Reads,
        handler: list,
    },
    Tool {
        name: "cancel_run",
        description: "Stop a run and all its processes. Finished items are kept, and resume_run runs the rest.",
        params: &[&[RUN_ID, DRAIN]],
        effect: Effect::Removes,
        handler: cancel,
    },
    Tool {
        name: "resume_run",
        description: "Run a stopped run's pending and interrupted items; finished ones are never repeated. Options \
            given replace the earlier ones. Caps count the whole run's spending.",
        params: &[&[RUN_ID], RESUME, &[WAIT, FORMAT]],
        effect: Effect::Runs,
        handler: resume,
    },
    Tool {
        name: "redo_items",
        description: "Run chosen items of a stopped or finished run again, from nothing and on the checkout as it is \
            now. Default: those that failed or that a merge left out. A new prompt, command, check or agent also holds \
            for later resumes: so tune a pilot here (give its indexes), then resume_run.",
        params: &[&[RUN_ID], REDO, &[WAIT, FORMAT]],
        effect: Effect::Runs,
        handler: redo,
    },
    Tool {
        name: "merge_run",
        description: "Merge a worktree run's changes into the working tree, uncommitted, keeping edits made there \
            meanwhile. An item that conflicts or breaks the check is left out whole and named. Leaves no conflict \
            markers, and is safe to repeat. revert also serves agents that had no worktree.",
        params: &[&[RUN_ID], MERGE, &[WAIT, FORMAT]],
        effect: Effect::Runs,
        handler: merge,
    },
];

fn start(call: &Call) -> Result<Reply> {
    let kept = lock(&call.shelf).get(call.arguments.text("list_id"))?;
    let options: RunOptions = call.arguments.parse()?;
    require_project(call, &kept, &options)?;
    let list = view::for_run(kept.list, &options)?;
    match call.engine.start(&call.settings, &list, &kept.made_in, options, &|| call.is_unwanted())? {
        Started::DryRun(preview) if call.wants_json() => Reply::json(&view::preview_json(&preview)),
        Started::DryRun(preview) => Ok(Reply::Text(view::preview_text(&preview, call.settings.max_reply_bytes))),
        Started::Run(run) => {
            call.attend(&run)?;
            show(call, &run, &Filter::default())
        }
    }
}

/// A desktop client starts us in the home folder or in `/`, where nobody means agents to be let loose.
fn require_project(call: &Call, list: &Kept, options: &RunOptions) -> Result<()> {
    let Some(agent) = &options.agent else { return Ok(()) };
    let access = options.access.unwrap_or_else(|| call.settings.agent(&call.engine.env, agent).access);
    ensure!(
        access <= Access::ReadOnly
            || options.cwd.is_some()
            || list.is_placed
            || call.engine.env.is_project(&list.made_in),
        "agents that may write would start in {}, which is no project. Give the project's folder as cwd, or set access \
         to read_only.",
        list.made_in.display()
    );
    Ok(())
}

fn resume(call: &Call) -> Result<Reply> {
    go_on(call, &call.run()?, call.arguments.parse::<ResumeOptions>()?.split())
}

fn redo(call: &Call) -> Result<Reply> {
    let run = call.run()?;
    go_on(call, &run, call.arguments.parse::<RedoOptions>()?.split(&call.view(&run).spec)?)
}

fn go_on(call: &Call, run: &Arc<Run>, asked: (Choice, Controls)) -> Result<Reply> {
    match call.engine.resume(&call.settings, run, asked, &|| call.is_unwanted())? {
        Resumed::Going => call.attend(run)?,
        Resumed::Capped(halt) => return Err(causes::capped(&halt)),
        Resumed::NothingToRun if call.wants_json() => {}
        Resumed::NothingToRun => {
            let view = call.view(run);
            return Ok(Reply::Text(view.nothing_to_resume() + view.verdict().trim_end()));
        }
    }
    show(call, run, &Filter::default())
}

fn merge(call: &Call) -> Result<Reply> {
    let run = call.run()?;
    call.engine.merge(&call.settings, &run, call.arguments.parse()?, &|| call.is_unwanted())?;
    call.attend(&run)?;
    let view = View { forecast: true, ..call.view(&run) };
    if let Some(failure) = view.state.merge_failure() {
        bail!("{}", causes::merge_failure(failure));
    }
    if call.wants_json() { json_page(&view, &Filter::default()) } else { Ok(Reply::Text(view.merge_reply())) }
}

fn get(call: &Call) -> Result<Reply> {
    let run = call.run()?;
    call.wait(&run, call.patience(Duration::ZERO));
    show(call, &run, &call.arguments.parse()?)
}

fn show(call: &Call, run: &Run, filter: &Filter) -> Result<Reply> {
    let view = call.view(run);
    if call.wants_json() {
        return json_page(&view, filter);
    }
    Ok(Reply::Text(if filter.is_empty() { view.summary() } else { view.page(filter)? }))
}

fn json_page(view: &View, filter: &Filter) -> Result<Reply> {
    Reply::json(&view.json(&view.select(filter, JSON_PAGE)?))
}

fn read(call: &Call) -> Result<Reply> {
    #[derive(serde::Deserialize)]
    struct Asked {
        index: usize,
        stream: Option<Stream>,
        offset: Option<i64>,
    }
    let (run, Asked { index, stream, offset }) = (call.run()?, call.arguments.parse()?);
    let slice = call.view(&run).slice(index, stream.unwrap_or(Stream::Stdout), offset.unwrap_or(0))?;
    if call.wants_json() { Reply::json(&slice.json()) } else { Ok(Reply::Verbatim(slice.text())) }
}

fn list(call: &Call) -> Result<Reply> {
    let (all, page) = (call.arguments.is_on("all"), call.arguments.parse()?);
    let runs = &call.engine.list(all);
    if call.wants_json() {
        return Reply::json(&view::runs_json(runs, &page, JSON_PAGE));
    }
    Ok(Reply::Text(view::runs_text(runs, &page, call.settings.max_reply_bytes, all, Voice::Tools(None))))
}

fn cancel(call: &Call) -> Result<Reply> {
    let run = call.run()?;
    let had_anything = run.peek(|state| state.is_active() || state.is_abandoned);
    let remark = if had_anything { "" } else { "Nothing to cancel. " };
    call.engine.cancel(&run, call.arguments.is_on("drain"))?;
    call.wait(&run, call.in_time(Duration::from_secs(15)));
    Ok(Reply::Text(format!("{remark}{}", call.view(&run).after_cancel().trim_end())))
}
