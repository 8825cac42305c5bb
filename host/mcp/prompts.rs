//! The prompts that lead a model through the two main jobs. Most clients offer them as slash commands.

use rmcp::ErrorData;
use rmcp::model::{GetPromptRequestParams, GetPromptResult, Prompt, PromptArgument, PromptMessage, Role};

use crate::view::text::clip;

const GOAL: &str = "goal";

struct Job {
    name: &'static str,
    description: &'static str,
    goal: &'static str,
    steps: &'static str,
}

const JOBS: [Job; 2] = [
    Job {
        name: "audit",
        description: "Ask one question of many files, and tally the answers",
        goal: "What to look for, and where",
        steps: "\
1. List the files with `create_list_from_shell`, as with git ls-files -z. Leave out generated and vendored ones.
2. Pilot: `run_agent_across_list` with `access` read_only and `max_items` 3. The agent knows only its `prompt`, so say \
there all that it needs about {{item}}. Give an `output_schema` with an enum for the severity, the line and a short \
finding. If each file can be judged alone, put {{item.contents}} in the prompt and use `access` none with `batch` 10, \
which costs far less.
3. Check those answers against the files. If they are off, call `redo_items` with their `indexes` and a better `prompt`.
4. Tell me the estimate for the rest, and agree a cap with me. Then call `resume_run` with `max_cost_usd`, or with \
`max_total_tokens` if no cost is reported.
5. Tally and pick with `query`, and do not page through the answers. Report the totals, the worst findings with file and \
line, any items that failed, and the cost. Change no file unless I ask; the query's result is the list for that run.",
    },
    Job {
        name: "migrate",
        description: "Make one change across many files, checked and merged",
        goal: "What to change, and where",
        steps: "\
1. List the files that need it with `create_list_from_shell`, as with git grep -lz. Find a command that passes only when \
one file is done right, and one that tests the whole project. If a plain command can make the change, use \
`run_shell_across_list` below.
2. Pilot: `run_agent_across_list` with `worktree`, `max_items` 3, the first command as `check` (with $item), `retries` 1, \
and `may_change` set to the files that an item may touch. The agent knows only its `prompt`, so say there all that it \
needs about {{item}}, with an example.
3. Read the patches with `query`. If they are off, call `redo_items` with their `indexes` and a better `prompt`.
4. Tell me the estimate for the rest, and agree a cap with me. Then call `resume_run` with `max_cost_usd`, or with \
`max_total_tokens` if no cost is reported. Set `detach` if it will take long.
5. Read the failures by cause, mend the prompt or choose a stronger `model`, and sweep them with `redo_items`.
6. Call `merge_run` with the whole project's test as `check`, and with `repair` to redo what conflicts. Give `branch` if I \
want commits. Report what was merged, what was left out and why, and the cost.",
    },
];

pub fn list() -> Vec<Prompt> {
    let goal = |job: &Job| PromptArgument::new(GOAL).with_description(job.goal).with_required(false);
    JOBS.iter().map(|job| Prompt::new(job.name, Some(job.description), Some(vec![goal(job)]))).collect()
}

pub fn get(request: &GetPromptRequestParams) -> Result<GetPromptResult, ErrorData> {
    let job = JOBS.iter().find(|job| job.name == request.name).ok_or_else(|| {
        let names = JOBS.map(|job| job.name).join(" or ");
        ErrorData::invalid_params(format!("no prompt is named {:?}. Use {names}.", clip(&request.name, 100)), None)
    })?;
    let goal = request.arguments.as_ref().and_then(|given| given.get(GOAL)?.as_str()).unwrap_or_default().trim();
    let goal = if goal.is_empty() { String::new() } else { format!("My goal: {goal}\n\n") };
    // Some clients pass only the first word of what was typed.
    let text = format!(
        "{goal}{}, with the par5 tools. If the goal is not clear from this or from our conversation, ask me first.\n\n{}",
        job.description, job.steps
    );
    Ok(GetPromptResult::new(vec![PromptMessage::new_text(Role::User, text)]))
}
