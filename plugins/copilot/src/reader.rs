//! Copilot's `--output-format json` output, and the file in which it leaves its usage.

use par5_adapter_sdk::{Cause, Ending, Failure, Json, Reader, Report, Request, Usage, Value, parse_line};

pub struct Events {
    session: String,
    /// The session's total before this attempt: after a resume, Copilot keeps counting.
    earlier: Usage,
    /// What the model said last, or what has gone wrong since.
    last: Result<String, Failure>,
    /// Why the last request failed, which the notice of a retry leaves out.
    refusal: Option<Failure>,
    /// The id, name and subject of the calls that have no result yet.
    calls: Vec<[String; 3]>,
}

impl Reader for Events {
    fn new(request: &Request) -> Self {
        let (session, earlier) = Usage::detach_from(request.conversation.as_deref().unwrap_or_default());
        let last = Err(Failure::other("ended with no answer from a model"));
        Self { session: session.into(), earlier, last, refusal: None, calls: Vec::new() }
    }

    fn event(&mut self, event: &Value, report: &mut Report) -> bool {
        let data = &event["data"];
        let is_main = event["agentId"].is_null() && data["parentToolCallId"].is_null();
        match event["type"].text() {
            "assistant.message" if is_main => self.message(data, report),
            "session.error" if is_main => {
                self.last = Err(failure(data).after_retries());
                report.verdict(self.last.clone());
            }
            "session.warning" if is_main => match data["warningType"].text() {
                "background_task_wait_timeout" | "autopilot_background_timeout" => {
                    self.last = Err(Failure::other("ended while its background work was still running"));
                }
                "policy" if self.last.is_err() => self.last = Err(Failure::other(data["message"].text())),
                _ => {}
            },
            "abort" if is_main => self.last = Err(Failure::other("interrupted before it answered")),
            "model.call_failure" => {
                let body = parse_line(data["errorMessage"].text()).unwrap_or_default();
                let words = body["message"].as_str().unwrap_or(data["errorMessage"].text());
                self.refusal = Some(Failure::classify(data["statusCode"].as_u64(), words));
            }
            // A 401 is retried with a fresh token, and says nothing yet of the account.
            "assistant.turn_retry" => {
                self.refusal.take().filter(|it| it.cause != Cause::Auth).into_iter().for_each(|it| report.retrying(it));
            }
            "tool.execution_start" => {
                let subject = data["arguments"].first_text(&["path", "command", "url"]);
                self.calls.push([data["toolCallId"].text(), data["toolName"].text(), subject].map(String::from));
            }
            "tool.execution_complete" => self.tool_result(data, report),
            "result" if event["exitCode"].is_number() => self.result(event, report),
            _ => return event["type"].is_string() && event["timestamp"].is_string() && data.is_object(),
        }
        true
    }

    fn file(&mut self, _: &str, text: &str, report: &mut Report) {
        let Some(metrics) = parse_line(text) else { return };
        let mut total = Usage { cost_usd: None, ..Usage::ZERO };
        // These include what subagents used.
        for model in metrics["modelMetrics"].as_object().into_iter().flat_map(|models| models.values()) {
            let [input_tokens, cached_tokens, output_tokens] =
                ["inputTokens", "cacheReadTokens", "outputTokens"].map(|name| model["usage"][name].count());
            total += Usage { input_tokens, cached_tokens, output_tokens, cost_usd: None };
        }
        if total.input_tokens > 0 {
            report.usage(total.since(self.earlier));
            self.keep_conversation(total, report);
        }
    }

    fn finish(&mut self, ending: Ending) -> Result<String, Failure> {
        ending.verdict.map_err(|failure| {
            let is_signed_out = failure.message.contains("No authentication information");
            if is_signed_out { Failure { cause: Cause::Auth, ..failure } } else { failure }
        })
    }
}

impl Events {
    fn message(&mut self, data: &Value, report: &mut Report) {
        let text = data["content"].text();
        report.say(text);
        report.recovers();
        match &mut self.last {
            // A reply comes in pieces where the model stopped to think.
            Ok(answer) if data["chunkIndex"].count() > 0 => answer.push_str(text),
            last => *last = Ok(text.into()),
        }
    }

    fn tool_result(&mut self, data: &Value, report: &mut Report) {
        let Some(at) = self.calls.iter().position(|[id, ..]| id == data["toolCallId"].text()) else { return };
        let [_, name, subject] = self.calls.swap_remove(at);
        if data["error"]["code"] == "denied" {
            report.denied(&name, &subject);
        }
    }

    fn result(&mut self, event: &Value, report: &mut Report) {
        if event["sessionId"] != self.session {
            (self.session, self.earlier) = (event["sessionId"].text().into(), Usage::ZERO);
        }
        if self.last.is_ok() {
            self.keep_conversation(self.earlier, report);
        }
        report.verdict(match &self.last {
            Ok(_) if event["exitCode"] != 0 => Err(Failure::other("")),
            last => last.clone(),
        });
        report.done();
    }

    fn keep_conversation(&self, total: Usage, report: &mut Report) {
        if !self.session.is_empty() {
            report.conversation(&total.attach_to(&self.session));
        }
    }
}

fn failure(error: &Value) -> Failure {
    let status = match error["errorType"].text() {
        "authentication" if error["statusCode"] != 403 => Some(401),
        "quota" => Some(402),
        "rate_limit" => Some(429),
        _ => error["statusCode"].as_u64(),
    };
    Failure::classify(status, error["message"].text())
}
