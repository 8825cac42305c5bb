//! opencode's `--format json` output, which has steps but no closing event.

use par5_adapter_sdk::{Cause, Ending, Failure, Json, Reader, Report, Request, Usage, Value};

pub struct Events {
    session: String,
    total: Usage,
    /// The text of the current step.
    answer: String,
    called_tool: bool,
}

impl Reader for Events {
    fn new(_: &Request) -> Self {
        Self { session: String::new(), total: Usage::ZERO, answer: String::new(), called_tool: false }
    }

    fn event(&mut self, event: &Value, report: &mut Report) -> bool {
        let part = &event["part"];
        match event["type"].text() {
            "step_start" => {
                self.answer.clear();
                self.called_tool = false;
            }
            // The step that has just ended was a summary of a full context, and the work goes on.
            "text" if part["synthetic"] == true => {
                report.verdict(Err(Failure::other("stopped in the middle of its turn, with no answer")));
                report.say("(opencode summarised its context and goes on)");
            }
            "text" if part.is_object() => {
                let gap = if self.answer.is_empty() { "" } else { "\n" };
                self.answer.extend([gap, part["text"].text()]);
                report.say(part["text"].text());
            }
            "tool_use" => self.tool(part, report),
            "step_finish" => self.step_finish(part, report),
            "error" if event["error"].is_object() => report.verdict(Err(failure(&event["error"]))),
            _ => return event["type"].is_string() && event["sessionID"].is_string(),
        }
        // A session with no finished step, as after an unknown model, has nothing to go on from.
        if event["type"] == "step_finish" && event["sessionID"].text() != self.session {
            self.session = event["sessionID"].text().into();
            report.conversation(&self.session);
        }
        true
    }

    fn finish(&mut self, ending: Ending) -> Result<String, Failure> {
        let collided = ["Failed query", "database is locked", "SQLITE_BUSY"].iter().any(|s| ending.stderr.contains(s));
        ending.verdict.map_err(|failure| match failure.cause {
            Cause::Other if collided => {
                Failure { cause: Cause::Transient, message: "collided with another opencode over its database".into() }
            }
            _ => failure,
        })
    }
}

impl Events {
    fn tool(&mut self, part: &Value, report: &mut Report) {
        self.called_tool = true;
        let state = &part["state"];
        let error = state["error"].text();
        let name = part["tool"].text();
        // After a rejected request opencode stops. After a denial by rule the model goes on.
        let rejected = error.contains("rejected permission");
        if rejected || error.contains("rule which prevents") || error.contains("unavailable tool") {
            report.denied(name, state["input"].first_text(&["filePath", "command"]));
        }
        if rejected {
            report.verdict(Err(Failure::other(format!("stopped with no answer, as {name} was denied"))));
        }
    }

    fn step_finish(&mut self, part: &Value, report: &mut Report) {
        let tokens = &part["tokens"];
        if tokens.is_object() {
            let sum = |fields: &[&Value]| fields.iter().map(|field| field.count()).fold(0, u64::saturating_add);
            let step = Usage {
                input_tokens: sum(&[&tokens["input"], &tokens["cache"]["read"], &tokens["cache"]["write"]]),
                cached_tokens: tokens["cache"]["read"].count(),
                output_tokens: sum(&[&tokens["output"], &tokens["reasoning"]]),
                cost_usd: None,
            };
            self.total += step.costing(part["cost"].as_f64());
            report.usage(self.total);
        }
        match part["reason"].text() {
            // Some providers say "stop" after a tool call too, and opencode then goes on.
            _ if self.called_tool => {}
            "stop" => {
                report.verdict(Ok(std::mem::take(&mut self.answer)));
                report.done();
            }
            "tool-calls" => {}
            // Some providers name no reason. A stream that was cut has none either, but then it has no count.
            "unknown" | "other" if !self.answer.is_empty() && tokens["output"].count() > 0 => {
                report.verdict(Ok(std::mem::take(&mut self.answer)));
            }
            reason => report.verdict(Err(Failure::other(format!("the model stopped early (reason: {reason})")))),
        }
    }
}

fn failure(error: &Value) -> Failure {
    let data = &error["data"];
    let message = data["message"].as_str().unwrap_or(error["name"].text());
    match (error["name"].text(), data["statusCode"].as_u64()) {
        ("ProviderAuthError", _) => Failure { cause: Cause::Auth, message: message.into() },
        _ if data["responseBody"].text().contains("insufficient_quota") => {
            Failure { cause: Cause::Auth, message: message.into() }
        }
        ("UnknownError", _) if message.starts_with("Unexpected server error") => {
            Failure::other(format!("{message} (opencode says this of an unknown model: see `opencode models`)"))
        }
        (_, None) if data["isRetryable"] == true => Failure { cause: Cause::Transient, message: message.into() },
        (_, status) => {
            Failure::classify(status, message).lasting(data["responseHeaders"]["retry-after"].text().parse().ok())
        }
    }
}
