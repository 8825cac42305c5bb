//! The tool that makes a list with SQL.

use anyhow::Result;

use super::call::{Call, FORMAT, Reply};
use super::tool::{Effect, Tool};
use crate::query::{Found, ask};
use crate::run::params::SQL;
use crate::system::lock;
use crate::view;

pub const TOOL: Tool = Tool {
    name: "query",
    description: "Run one SQLite SELECT to tally, filter, group or join. Shows the rows, and keeps them as a new list \
        whose first column is the item. A table, in double quotes, is a list's ID, a run's id or a file's path: SELECT \
        item, line FROM \"7c9e6679\" WHERE severity = 'high'. Tables have item, idx, name, dir, ext and their own \
        columns. Runs add status, exit_code, error, attempts, duration_ms, output, answer (JSON), each field of the \
        answers (booleans are 1 or 0), cost_usd, merge, files, added, removed, paths and patch.",
    params: &[&[SQL, FORMAT]],
    effect: Effect::Adds,
    handler: query,
};

fn query(call: &Call) -> Result<Reply> {
    let Found { table, made_in: (folder, is_placed), remarks } =
        ask(&call.engine, &call.shelf, call.arguments.text("sql"), &|| call.is_overdue())?;
    let json = call.wants_json().then(|| table.json());
    let kept = lock(&call.shelf).add(table.list, folder, is_placed);
    if let Some(mut json) = json {
        (json["list_id"], json["notes"]) = (kept.id.into(), remarks.into());
        return Reply::json(&json);
    }
    let remark: String = remarks.iter().flat_map(|remark| [" ", remark]).collect();
    Ok(Reply::Text(view::lists::found(&kept.id, &kept.list, &remark, call.settings.max_reply_bytes)))
}
