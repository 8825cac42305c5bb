//! pi's `--mode json` output. pi exits 0 after an error from the model's API, so only its events tell.

use par5_adapter_sdk::{Cause, Ending, Failure, Flag, Json, Reader, Report, Request, Usage, Value, parse_line};

/// How pi begins to say that it has no credentials.
const NOT_SIGNED_IN: [&str; 3] = ["No API key found", "No models available", "No model selected"];

pub struct Events {
    session: String,
    /// Of this process's messages: a continued session does not repeat the earlier ones.
    total: Usage,
    /// The last message, if it was the model's whole answer. More may follow until pi has settled.
    answer: Option<String>,
    /// The id and subject of the calls that have no result yet.
    calls: Vec<[String; 2]>,
}

impl Reader for Events {
    const NO_SESSION: Option<Flag> = Some(crate::NO_SESSION);

    fn new(_: &Request) -> Self {
        Self { session: String::new(), total: Usage::ZERO, answer: None, calls: Vec::new() }
    }

    fn event(&mut self, event: &Value, report: &mut Report) -> bool {
        match event["type"].text() {
            "session" if event["id"].is_string() => event["id"].text().clone_into(&mut self.session),
            "message_end" => {
                // A tool that calls a model has usage too.
                self.count(&event["message"]["usage"], report);
                if event["message"]["role"] == "assistant" {
                    self.message(&event["message"], report);
                }
            }
            "compaction_end" => self.count(&event["result"]["usage"], report),
            "tool_execution_start" => {
                let subject = event["args"].first_text(&["path", "command"]);
                self.calls.push([event["toolCallId"].text(), subject].map(String::from));
            }
            "tool_execution_end" => self.tool_result(event, report),
            "auto_retry_start" => {
                let mut failure = failure(event["errorMessage"].text());
                if failure.cause == Cause::RateLimit(None) {
                    failure = failure.lasting(event["delayMs"].as_f64().map(|ms| ms / 1000.0));
                }
                report.retrying(failure);
            }
            "agent_settled" => {
                match self.answer.take() {
                    _ if event["aborted"] == true => report.verdict(Err(interrupted())),
                    Some(answer) => report.verdict(Ok(answer)),
                    None => {}
                }
                report.done();
            }
            _ => return false,
        }
        true
    }

    fn finish(&mut self, ending: Ending) -> Result<String, Failure> {
        let refusal = ending.stderr.lines().find(|line| NOT_SIGNED_IN.iter().any(|words| line.starts_with(words)));
        ending.verdict.map_err(|failure| refusal.map_or(failure, |line| Failure::classify(Some(401), line)))
    }
}

impl Events {
    fn message(&mut self, message: &Value, report: &mut Report) {
        let texts = message["content"].list().iter().filter(|block| block["type"] == "text");
        let text = texts.map(|block| block["text"].text()).collect::<Vec<_>>().join("\n");
        report.say(&text);
        self.answer = None;
        match message["stopReason"].text() {
            "error" => return report.verdict(Err(failure(message["errorMessage"].text()))),
            "aborted" => return report.verdict(Err(interrupted())),
            reason @ ("stop" | "toolUse") => {
                report.recovers();
                self.answer = (reason == "stop").then_some(text);
            }
            reason => report.verdict(Err(Failure::other(format!("the model stopped early (reason: {reason})")))),
        }
        // Only now is there anything to go on from.
        report.conversation(&std::mem::take(&mut self.session));
    }

    fn count(&mut self, usage: &Value, report: &mut Report) {
        let [fresh, cached_tokens, written, output_tokens] =
            ["input", "cacheRead", "cacheWrite", "output"].map(|name| usage[name].count());
        let input_tokens = fresh.saturating_add(cached_tokens).saturating_add(written);
        if input_tokens > 0 || output_tokens > 0 {
            let used = Usage { input_tokens, cached_tokens, output_tokens, cost_usd: None };
            self.total += used.costing(usage["cost"]["total"].as_f64());
            report.usage(self.total);
        }
    }

    fn tool_result(&mut self, event: &Value, report: &mut Report) {
        let Some(at) = self.calls.iter().position(|[id, _]| id == event["toolCallId"].text()) else { return };
        let [_, subject] = self.calls.swap_remove(at);
        let (name, said) = (event["toolName"].text(), event["result"]["content"][0]["text"].text());
        if event["isError"] == true && (said.starts_with("Denied: ") || said == format!("Tool {name} not found")) {
            report.denied(name, &subject);
        }
    }
}

fn interrupted() -> Failure {
    Failure::other("interrupted before it answered")
}

/// pi gives the HTTP status, if there is one, and then the provider's body.
fn failure(words: &str) -> Failure {
    let (lead, body) = words.split_at(words.find('{').unwrap_or(words.len()));
    let body = parse_line(body).unwrap_or_default();
    let error = body.get("error").filter(|error| error.is_object()).unwrap_or(&body);
    let mut numbers = lead.split([' ', ':', '(', ')']).take(if body.is_null() { 1 } else { usize::MAX });
    let status = numbers.find_map(|word| word.parse().ok()).or(error["code"].as_u64());
    let status = status.filter(|status| (400..600).contains(status));
    let message = error["message"].as_str().map_or_else(|| words.into(), |said| format!("{lead}{said}"));
    match Failure::classify(status, message) {
        failure if words.contains("insufficient_quota") => Failure { cause: Cause::Auth, ..failure },
        failure => failure.after_retries(),
    }
}
