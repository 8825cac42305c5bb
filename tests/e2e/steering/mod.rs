//! Redos, follow-ups, fallbacks, judges, bounds, batches and jobs.

mod batches;
mod bounds;
mod fallbacks;
mod follow_ups;
mod jobs;
mod judges;
mod redos;

use crate::support::{Run, Sandbox, Server, Turn, Value, json, merged};

impl Server {
    #[track_caller]
    fn redo(&mut self, run: &Run, options: Value) -> Run {
        self.run("redo_items", merged(json!({"run_id": run.id()}), options))
    }

    /// The error of a run of `cheap` on one item, which must have started nothing.
    #[track_caller]
    fn refusal(&mut self, options: Value) -> String {
        let call = json!({"list_id": self.list(["a"]), "agent": "cheap", "prompt": "{{item}}"});
        let error = self.error("run_agent_across_list", merged(call, options));
        assert!(self.sandbox.take_turns().is_empty(), "an agent was paid for");
        error
    }
}

/// Who was started for which item, as `cheap1 dear1`.
fn order(turns: &[Turn]) -> String {
    turns.iter().map(|turn| format!("{}{}", turn.agent, turn.index)).collect::<Vec<_>>().join(" ")
}

/// With the files `a`, `b` and `tests/t` of one line each.
fn project() -> Sandbox {
    Sandbox::new().repository("mkdir tests; echo a >a; echo b >b; echo test >tests/t")
}
