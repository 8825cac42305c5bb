//! The options themselves. Their help is in `tools/list`, which a model pays for in every conversation.

use super::{FROM_0, FROM_1, Kind, Param, optional, required};
use crate::config::MAX_CONCURRENCY;
use crate::run::state::Status;
use crate::worktree::MergeResult;

pub const COMMAND: Param = required("command", Kind::Text, "For bash, such as: wc -l $item");
pub const PROMPT: Param = Param {
    longest: 4 << 20,
    ..required("prompt", Kind::Text, "{{item}} is the item; also {{item.name|stem|ext|dir|index|contents}}")
};
pub const CWD: Param = optional("cwd", Kind::Text, "Folder to run in. Default: where the list was made");
pub const CONCURRENCY: Param =
    optional("concurrency", Kind::Whole(1, MAX_CONCURRENCY as i64), "Items at once. Default 10");
pub const TIMEOUT: Param = optional("timeout_seconds", Kind::Amount, "Limit per attempt; 0 = none");
pub const MAX_ITEMS: Param = optional("max_items", FROM_1, "Pilot: run only this many");
pub const CHECK_CONCURRENCY: Param =
    optional("check_concurrency", Kind::Whole(1, MAX_CONCURRENCY as i64), "Checks at once");
pub const DETACH: Param = optional("detach", Kind::Switch, "Outlive the client, and wait out usage limits");
pub const DRAIN: Param = optional("drain", Kind::Switch, "Let the running items finish first");
pub const LAUNCHER: Param = optional("launcher", Kind::Text, "Run through this launcher of par5.toml");
pub const MODEL: Param = optional("model", Kind::Text, "The CLI's name for the model");
pub const MAX_COST: Param = optional("max_cost_usd", Kind::Amount, "Start nothing new at this cost");
pub const MAX_TOKENS: Param = optional("max_total_tokens", FROM_0, "The same, in tokens");

pub const JUDGE_AGENT: Param = optional("judge_agent", Kind::Text, "NAME or NAME:MODEL. Default: the run's own");
pub const MAY_CHANGE: Param = optional(
    "may_change",
    Kind::Texts,
    "With worktree: globs, such as {{item}} or src/*.ts. Changing any other file fails the check",
);

pub const RUN: &[Param] = &[
    CWD,
    CONCURRENCY,
    TIMEOUT,
    optional("retries", Kind::Whole(0, 100), "Further attempts after a failure. Default 0"),
    optional("max_failures", FROM_1, "Start nothing new after this many"),
    MAX_ITEMS,
    optional("dry_run", Kind::Switch, "Show what would run, and start nothing"),
    optional("check", Kind::Text, "Shell command (may use $item) that must pass after each item"),
    CHECK_CONCURRENCY,
    optional("worktree", Kind::Switch, "Isolate each item's edits in a git worktree, to merge afterwards"),
    MAY_CHANGE,
    optional("base", Kind::Text, "With worktree: start from this branch or commit, not from the checkout"),
    optional("setup", Kind::Text, "Shell command run once per worktree, in place of copying ignored files"),
    LAUNCHER,
    DETACH,
];

pub const AGENT: &[Param] = &[
    MODEL,
    optional(
        "access",
        Kind::Choice(&["none", "read_only", "edit", "full"]),
        "Default full: any edit or command, unasked. none: no tools, far cheaper",
    ),
    optional("output_schema", Kind::Json, "JSON Schema that each answer must match"),
    optional("batch", Kind::Whole(1, 1000), "Items per agent, for short answers. Not with worktree"),
    optional(
        "fallback",
        Kind::Texts,
        "Agents, as NAME or NAME:MODEL, that take in turn what the one before fails or cannot run",
    ),
    optional("judge", Kind::Text, "What good work must satisfy, in words. A second agent passes it or sends it back"),
    JUDGE_AGENT,
    MAX_COST,
    MAX_TOKENS,
];

pub const RESUME: &[Param] = &[
    optional("retry_failed", Kind::Switch, "Also run failed and timed-out items"),
    CONCURRENCY,
    CHECK_CONCURRENCY,
    TIMEOUT,
    MODEL,
    JUDGE_AGENT,
    MAX_ITEMS,
    MAX_COST,
    MAX_TOKENS,
    DETACH,
];

pub const REDO: &[Param] = &[
    optional("indexes", Kind::Indexes, "These items"),
    Param { help: "Or those with this status", ..STATUS },
    Param { required: false, help: "In place of the run's", ..PROMPT },
    Param { required: false, help: "In place of the run's", ..COMMAND },
    optional("check", Kind::Text, "In place of the run's"),
    optional("judge", Kind::Text, "In place of the run's"),
    optional("agent", Kind::Text, "In place of the run's"),
    MODEL,
    Param {
        longest: PROMPT.longest,
        ..optional(
            "follow_up",
            Kind::Text,
            "A further message in each item's conversation, on its own change. Default items: ok",
        )
    },
    Param { help: "Redo only this many", ..MAX_ITEMS },
    MAX_COST,
    MAX_TOKENS,
    DETACH,
];

pub const MERGE: &[Param] = &[
    optional("indexes", Kind::Indexes, "Only these items, failed ones too. Default: the ok items"),
    optional("check", Kind::Text, "Shell command that the result must pass. Default: the run's, if it has no $item"),
    optional(
        "timeout_seconds",
        Kind::Amount,
        "Limit per check; 0 = none. Default: 10 times a passing one, at least 300",
    ),
    optional("union", Kind::Texts, "Globs of files that keep both sides' lines, such as CHANGELOG.md"),
    optional("branch", Kind::Text, "Commit each item to this branch instead. {{item.dir}} etc. give several"),
    optional("message", Kind::Text, "For the commits; may use {{item}}. Equal messages share a commit"),
    optional("repair", Kind::Switch, "Redo what is left out on the merged result, and merge that too"),
    Param { help: "For repair", ..MAX_COST },
    Param { help: "For repair", ..MAX_TOKENS },
    optional("dry_run", Kind::Switch, "Show what would land, and change nothing"),
    optional("discard", Kind::Switch, "Only drop the unmerged changes (all, or of indexes)"),
    optional("revert", Kind::Switch, "Take merged items (all, or indexes) back out of the working tree"),
];

/// An item's status, or what a merge made of it.
const STATUSES: [&str; Status::NAMES.len() + MergeResult::NAMES.len()] = {
    let mut names = [""; _];
    let (statuses, outcomes) = names.split_at_mut(Status::NAMES.len());
    statuses.copy_from_slice(&Status::NAMES);
    outcomes.copy_from_slice(&MergeResult::NAMES);
    names
};

pub const STATUS: Param = optional("status", Kind::Choice(&STATUSES), "Only items with this status");

pub const PAGE: &[Param] = &[optional("offset", FROM_0, "Runs to skip"), optional("limit", FROM_1, "")];

pub const MATCH: Param = optional("match", Kind::Text, "Only items whose output has a line matching this regex");

pub const READING: &[Param] = &[
    optional("column", Kind::Text, "The table's column that is the item. Default: the first"),
    optional("header", FROM_0, "The header's line number, or 0 for none. Default: found"),
    optional("encoding", Kind::Text, "If not UTF-8, such as windows-1252 or shift_jis"),
    optional("sheet", Kind::Text, "Of a workbook. Default: the first"),
];

pub const SQL: Param = required("sql", Kind::Text, "");

pub const FILTER: &[Param] =
    &[STATUS, MATCH, optional("offset", FROM_0, "Items to skip"), optional("limit", FROM_1, "Most items to show")];
