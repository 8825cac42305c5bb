//! Gemini CLI's `stream-json` output, and the retries that it mentions only on stderr.

use par5_adapter_sdk::{
    Cause, Ending, Failure, Json, LASTING_SECONDS, Reader, Report, Request, Usage, Value, serde_json,
};

const EXIT_NO_CREDENTIALS: i32 = 41;

#[derive(Default)]
pub struct Events {
    /// What the model has said since its last tool call.
    answer: String,
    /// The id, name and subject of the calls that have no result yet.
    calls: Vec<[String; 3]>,
    /// An error that the model has said nothing since. The result leaves it out, and may even claim success.
    last_error: String,
    has_worked: bool,
    /// The result named a quota that Gemini CLI will not wait for.
    out_of_quota: bool,
}

impl Reader for Events {
    fn new(_: &Request) -> Self {
        Self::default()
    }

    fn event(&mut self, event: &Value, report: &mut Report) -> bool {
        match event["type"].text() {
            "init" => report.conversation(event["session_id"].text()),
            "message" if event["role"] == "assistant" => {
                self.has_worked = true;
                self.last_error.clear();
                self.answer.push_str(event["content"].text());
                report.write(event["content"].text());
            }
            "tool_use" => {
                self.has_worked = true;
                self.answer.clear();
                report.end_line();
                let subject = event["parameters"].first_text(&["file_path", "command"]);
                self.calls.push([event["tool_id"].text(), event["tool_name"].text(), subject].map(String::from));
            }
            "tool_result" => self.tool_result(event, report),
            "error" if event["severity"] == "error" || event["message"].text().starts_with("Loop detected") => {
                event["message"].text().clone_into(&mut self.last_error);
            }
            "result" if event["status"].is_string() => self.result(event, report),
            _ => return event["type"].is_string() && event["timestamp"].is_string(),
        }
        true
    }

    fn stderr(&mut self, line: &str, report: &mut Report) {
        // Only a rate limit is retried with this wording, which may run over two lines.
        if let Some((reason, wait)) = line.split_once(". Retrying after ") {
            let seconds = wait.split("ms").next().and_then(|ms| ms.parse::<f64>().ok()).map(|ms| ms / 1000.0);
            report.retrying(Failure::classify(Some(429), format!("rate limited: {reason}")).lasting(seconds));
        } else if let Some((reason, _)) = line.split_once(". Retrying with backoff") {
            report.retrying(Failure::classify(None, reason));
        }
    }

    fn finish(&mut self, ending: Ending) -> Result<String, Failure> {
        let failure = match ending.verdict {
            Ok(answer) => return Ok(envelope(&answer).map_or(answer, |json| json["response"].text().into())),
            Err(failure) => failure,
        };
        let on_stderr = ending.stderr.rfind("\n{\n").and_then(|at| envelope(&ending.stderr[at..]));
        let message = on_stderr.map_or(failure.message, |json| json["error"]["message"].text().into());
        if ending.exit_code == Some(EXIT_NO_CREDENTIALS) {
            return Err(Failure { cause: Cause::Auth, message });
        }
        // The exit code is the HTTP status modulo 256.
        let is_exit = |status: &u64| ending.exit_code == Some(*status as i32 % 256);
        let status = [400, 401, 402, 403, 404, 429, 500, 502, 503, 504, 529].into_iter().find(is_exit);
        let failure = Failure::classify(if self.out_of_quota { Some(429) } else { status }, message);
        let is_endless =
            self.out_of_quota && failure.cause == Cause::RateLimit(None) && !failure.message.contains("capacity");
        Err(failure.lasting(is_endless.then_some(LASTING_SECONDS.into())))
    }
}

impl Events {
    fn tool_result(&mut self, event: &Value, report: &mut Report) {
        let Some(at) = self.calls.iter().position(|[id, ..]| id == event["tool_id"].text()) else { return };
        let [_, name, subject] = self.calls.swap_remove(at);
        // A tool that a policy denies outright is not registered at all.
        if matches!(event["error"]["type"].text(), "policy_violation" | "tool_not_registered") {
            report.denied(&name, &subject);
        }
    }

    fn result(&mut self, event: &Value, report: &mut Report) {
        let stats = &event["stats"];
        if stats.is_object() {
            let input_tokens = stats["input_tokens"].count();
            // Thinking is billed as output, and only the total has it.
            let output_tokens =
                stats["output_tokens"].count().max(stats["total_tokens"].count().saturating_sub(input_tokens));
            report.usage(Usage { input_tokens, cached_tokens: stats["cached"].count(), output_tokens, cost_usd: None });
        }
        self.out_of_quota = event["error"]["type"] == "TerminalQuotaError";
        let claims_success = event["status"] == "success" && self.last_error.is_empty();
        report.verdict(if claims_success && self.has_worked {
            Ok(std::mem::take(&mut self.answer))
        } else if claims_success {
            Err(Failure::other("gave no answer, most likely as the prompt is too long for the model's context"))
        } else {
            let reasons = [event["error"]["message"].text(), &self.last_error, "failed with no reason given"];
            Err(Failure::other(reasons.into_iter().find(|reason| !reason.is_empty()).unwrap_or_default()))
        });
        report.done();
    }
}

/// The one object, over many lines, that a user's `--output-format json` gives.
fn envelope(text: &str) -> Option<Value> {
    serde_json::from_str::<Value>(text)
        .ok()
        .filter(|json| json["session_id"].is_string() && (json["stats"].is_object() || json["error"].is_object()))
}
