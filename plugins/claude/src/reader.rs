//! Claude Code's `stream-json` and `json` output.

use std::collections::BTreeSet;
use std::time::{SystemTime, UNIX_EPOCH};

use par5_adapter_sdk::{Cause, Ending, Failure, Flag, Json, Reader, Report, Request, Usage, Value};

pub struct Events {
    /// The conversation's total before this attempt: after a resume, the result's totals include it.
    earlier: Usage,
    /// From the messages, so that an attempt which is stopped before its result still counts.
    so_far: Usage,
    /// A message comes once for each of its blocks, with the same usage.
    counted: BTreeSet<String>,
    denied: BTreeSet<String>,
    last_said: String,
    limit_lifts_at: Option<f64>,
    /// The kind of the last API error.
    api_error: String,
    background_tasks: usize,
    /// A task that starts or ends during a turn brings on another turn, with another result.
    tasks_changed: bool,
}

impl Reader for Events {
    const NO_SESSION: Option<Flag> = Some(crate::NO_SESSION);

    fn new(request: &Request) -> Self {
        Self {
            earlier: Usage::detach_from(request.conversation.as_deref().unwrap_or_default()).1,
            so_far: Usage::ZERO,
            counted: BTreeSet::new(),
            denied: BTreeSet::new(),
            last_said: String::new(),
            limit_lifts_at: None,
            api_error: String::new(),
            background_tasks: 0,
            tasks_changed: false,
        }
    }

    fn event(&mut self, event: &Value, report: &mut Report) -> bool {
        match (event["type"].text(), event["subtype"].text()) {
            ("system", "init") => {
                self.tasks_changed = false;
                report.goes_on();
                // An `init` also opens each later turn, by when the total has grown.
                if self.counted.is_empty() {
                    Self::keep_conversation(event, self.earlier, report);
                }
            }
            ("system", "background_tasks_changed") => {
                (self.background_tasks, self.tasks_changed) = (event["tasks"].list().len(), true);
            }
            ("system", "api_retry") => {
                let status = event["error_status"].as_u64();
                let mut message = event["error"].text().replace('_', " ");
                if let Some(status) = status {
                    message = format!("{message} (HTTP {status})");
                }
                let delay = event["retry_delay_ms"].as_f64().map(|ms| ms / 1000.0);
                report.retrying(Failure::classify(status, message).lasting(delay));
            }
            ("assistant", _) if event["message"].is_object() => self.message(event, report),
            ("rate_limit_event", _) => {
                let limit = &event["rate_limit_info"];
                self.limit_lifts_at = limit["resetsAt"]
                    .as_f64()
                    .filter(|_| limit["status"] == "rejected" && limit["isUsingOverage"] != true);
            }
            ("result", _) if event["is_error"].is_boolean() || event["subtype"].is_string() => {
                self.result(event, report);
            }
            _ => return event["type"].is_string() && event["session_id"].is_string(),
        }
        true
    }

    fn finish(&mut self, ending: Ending) -> Result<String, Failure> {
        ending.verdict.map_err(|failure| {
            if failure.message.contains("root/sudo") {
                let fix = "use access \"edit\" or \"read_only\", or run par5-mcp as another user";
                return Failure::other(format!("{}: {fix}", failure.message));
            }
            failure
        })
    }
}

impl Events {
    fn keep_conversation(event: &Value, total: Usage, report: &mut Report) {
        if let Some(id) = event["session_id"].as_str() {
            report.conversation(&total.attach_to(id));
        }
    }

    fn message(&mut self, event: &Value, report: &mut Report) {
        let message = &event["message"];
        // An API error is dressed as a message. The result repeats it.
        if event["is_api_error_message"] == true {
            event["error"].text().clone_into(&mut self.api_error);
            return;
        }
        if event["parent_tool_use_id"].is_null() {
            for block in message["content"].list().iter().filter(|block| block["type"] == "text") {
                block["text"].text().clone_into(&mut self.last_said);
                report.say(&self.last_said);
            }
        }
        if message["usage"].is_object() && self.counted.insert(message["id"].text().into()) {
            self.so_far += tokens(&message["usage"], API_NAMES);
            report.usage(self.so_far);
        }
    }

    fn result(&mut self, event: &Value, report: &mut Report) {
        self.result_usage(event, report);
        for denial in event["permission_denials"].list() {
            if self.denied.insert(denial.to_string()) {
                let subject = denial["tool_input"].first_text(&["file_path", "command", "url"]);
                report.denied(denial["tool_name"].text(), subject);
            }
        }
        if event["is_error"] == true || event["subtype"].text().starts_with("error") {
            report.verdict(Err(self.failure(event)));
        } else if event["num_turns"] == 0 && event["total_cost_usd"].as_f64() == Some(0.0) {
            report.verdict(Err(Failure::other(format!("the prompt reached no model: {}", event["result"].text()))));
        } else {
            let answer = match &event["structured_output"] {
                Value::Null => event["result"].text().to_owned(),
                structured => structured.to_string(),
            };
            if answer != self.last_said {
                report.say(&answer);
            }
            // This stands only if no further result follows.
            let unfinished = || Failure::other("ended while its background work was still running");
            report.verdict(if self.background_tasks == 0 { Ok(answer) } else { Err(unfinished()) });
        }
        if !(self.background_tasks > 0 || self.tasks_changed || more_to_come(event)) {
            report.done();
        }
    }

    fn result_usage(&self, event: &Value, report: &mut Report) {
        let cost = event["total_cost_usd"].as_f64();
        // `usage` leaves out subagents, and is empty when the budget ran out.
        let mut total = Usage::ZERO;
        for model in event["modelUsage"].as_object().into_iter().flat_map(|models| models.values()) {
            total += tokens(model, MODEL_NAMES);
        }
        if total.input_tokens == 0 {
            if !event["usage"].is_object() && cost.is_none() {
                return;
            }
            total = self.earlier;
            total += tokens(&event["usage"], API_NAMES);
        }
        total.cost_usd = cost;
        let share = total.since(self.earlier);
        report.usage(share.costing(share.cost_usd));
        // A result that used nothing may be saying that there is no such conversation.
        if share.input_tokens > 0 {
            Self::keep_conversation(event, total, report);
        }
    }

    fn failure(&self, event: &Value) -> Failure {
        let errors: Vec<&str> = event["errors"].list().iter().map(Json::text).collect();
        let message = match (event["result"].text(), event["terminal_reason"].text()) {
            (_, reason) if reason.starts_with("aborted") => "interrupted before it answered".into(),
            ("", _) if errors.is_empty() => format!("failed: {}", event.first_text(&["terminal_reason", "subtype"])),
            ("", _) => errors.join("; "),
            (result, _) => result.into(),
        };
        let mut failure = Failure::classify(event["api_error_status"].as_u64(), message);
        let is_api_error = !event["subtype"].text().starts_with("error");
        match (self.api_error.as_str(), failure.cause) {
            _ if event["api_error"] == "no_credential" => failure.cause = Cause::Auth,
            (_, Cause::Auth | Cause::RateLimit(_)) => {}
            _ if !is_api_error => {}
            (kind, _) if kind == "rate_limit" || self.limit_lifts_at.is_some() => {
                failure.cause = Cause::RateLimit(None);
            }
            ("billing_error", _) => failure.cause = Cause::Auth,
            // It says this of every 403 too.
            ("authentication_failed", _) if event["api_error_status"] != 403 => failure.cause = Cause::Auth,
            _ => {}
        }
        let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        failure.lasting(self.limit_lifts_at.map(|at| at - now()))
    }
}

/// With subagents still at work in the background, or turns queued, another result follows this one.
fn more_to_come(result: &Value) -> bool {
    let agents = &result["subagent_stats"];
    let killed: f64 = agents["killed"].as_object().into_iter().flatten().filter_map(|(_, n)| n.as_f64()).sum();
    let ended = agents["completed"].count() as f64 + agents["failed"].count() as f64 + killed;
    agents["spawned"].count() as f64 > ended || result["queued_turn_count"].count() > 0
}

const API_NAMES: [&str; 4] =
    ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"];
const MODEL_NAMES: [&str; 4] = ["inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens"];

fn tokens(usage: &Value, names: [&str; 4]) -> Usage {
    let [fresh, cached_tokens, written, output_tokens] = names.map(|name| usage[name].count());
    let input_tokens = fresh.saturating_add(cached_tokens).saturating_add(written);
    Usage { input_tokens, cached_tokens, output_tokens, cost_usd: None }
}
