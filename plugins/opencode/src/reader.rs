//! opencode's `--format json` output, which has steps but no closing event.

use par5_adapter_sdk::{Cause, Ending, Failure, Json, LASTING_SECONDS, Reader, Report, Request, Usage, Value};

use crate::config::VARIABLE;

pub struct Events {
    session: String,
    total: Usage,
    /// The text of the current step.
    answer: String,
    called_tool: bool,
    /// Version 2 does not wait for a command or subagent in the background, and has no event for its end. A model that
    /// stops right after starting one expects to be woken.
    awaits_background: bool,
    used_background: bool,
    unlimited: Option<Failure>,
}

impl Reader for Events {
    fn new(_: &Request) -> Self {
        Self {
            session: String::new(),
            total: Usage::ZERO,
            answer: String::new(),
            called_tool: false,
            awaits_background: false,
            used_background: false,
            unlimited: None,
        }
    }

    fn event(&mut self, event: &Value, report: &mut Report) -> bool {
        let part = &event["part"];
        match event["type"].text() {
            "step_start" => {
                report.goes_on();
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
            // Version 2's private server loses the same race for the database as version 1 does.
            "error" if event["sessionID"] == "" && event["error"]["message"].text().contains("server exited") => {
                let message =
                    format!("{} (it may have collided with another opencode)", event["error"]["message"].text());
                report.verdict(Err(Failure { cause: Cause::Transient, message }));
            }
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

    fn stderr(&mut self, line: &str, report: &mut Report) {
        // It would go on with full access. This is the one cause for which the host stops it at once.
        if line.contains("agent \"par5-") && line.contains("Falling back") {
            let message = format!("it did not get {VARIABLE}, which limits its access. Have the launcher pass that on");
            self.unlimited = Some(Failure { cause: Cause::Auth, message });
            self.unlimited.iter().for_each(|failure| report.retrying(failure.clone()));
        }
    }

    fn finish(&mut self, ending: Ending) -> Result<String, Failure> {
        if let Some(failure) = self.unlimited.take() {
            return Err(failure);
        }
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
        self.awaits_background = state["metadata"]["metadata"]["status"] == "running";
        self.used_background |= self.awaits_background;
        // After a rejected request opencode stops. After a denial by rule the model goes on.
        let rejected = error.contains("rejected permission");
        let by_rule = ["rule which prevents", "unavailable tool", "Permission denied: "];
        if rejected || by_rule.iter().any(|words| error.contains(words)) {
            report.denied(name, state["input"].first_text(&["filePath", "path", "command"]));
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
            // This stands only if the model is not woken after all.
            "stop" if std::mem::take(&mut self.awaits_background) => {
                report.verdict(Err(Failure::other("ended while its background work was still running")));
            }
            "stop" => {
                report.verdict(Ok(std::mem::take(&mut self.answer)));
                if !self.used_background {
                    report.done();
                }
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

/// Version 1 has the facts under `data`, and version 2 in the error itself.
fn failure(error: &Value) -> Failure {
    let (kind, data) = (error.first_text(&["name", "type"]), error.get("data").unwrap_or(error));
    let message = data["message"].as_str().unwrap_or(kind);
    let body = data["responseBody"].as_str().unwrap_or(data["response"]["body"].text());
    let because = |cause| Failure { cause, message: message.into() };
    match (kind, data["statusCode"].as_u64().or(data["status"].as_u64())) {
        ("ProviderAuthError" | "provider.auth", None) => because(Cause::Auth),
        _ if body.contains("insufficient_quota") => because(Cause::Auth),
        // Google's daily quota comes with a delay of seconds.
        (_, Some(429)) if body.contains("PerDay") => because(Cause::RateLimit(Some(LASTING_SECONDS))),
        ("UnknownError", _) if message.starts_with("Unexpected server error") => {
            Failure::other(format!("{message} (opencode says this of an unknown model: see `opencode models`)"))
        }
        (_, status) => {
            let wait = data["responseHeaders"]["retry-after"].text().parse().ok();
            Failure::classify(status, message).after_retries().lasting(wait)
        }
    }
}
