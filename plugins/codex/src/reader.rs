//! Codex's `--json` output.

use par5_adapter_sdk::{Cause, Failure, Flag, Json, Reader, Report, Request, Usage, Value};

pub struct Events {
    thread: String,
    /// The thread's total before this attempt: after a resume, Codex keeps counting.
    earlier: Usage,
    answer: String,
}

impl Reader for Events {
    const NO_SESSION: Option<Flag> = Some(crate::NO_SESSION);

    fn new(request: &Request) -> Self {
        let (thread, earlier) = Usage::detach_from(request.conversation.as_deref().unwrap_or_default());
        Self { thread: thread.into(), earlier, answer: String::new() }
    }

    fn event(&mut self, event: &Value, report: &mut Report) -> bool {
        match event["type"].text() {
            "thread.started" => {
                if event["thread_id"] != self.thread {
                    self.thread = event["thread_id"].text().into();
                    self.earlier = Usage::ZERO;
                }
                self.keep_conversation(self.earlier, report);
            }
            "item.completed" => self.item(&event["item"], report),
            "error" if event["message"].is_string() => match event["message"].text() {
                retry if retry.starts_with("Reconnecting") => {
                    let reason = retry.split_once('(').and_then(|(_, reason)| reason.strip_suffix(')'));
                    report.retrying(failure(reason.unwrap_or(retry)));
                }
                // This stands only if the turn does not complete after all.
                message => report.verdict(Err(failure(message))),
            },
            "turn.completed" => {
                self.usage(&event["usage"], report);
                report.verdict(Ok(std::mem::take(&mut self.answer)));
                report.done();
            }
            "turn.failed" => {
                self.usage(&event["usage"], report);
                report.verdict(Err(failure(event["error"]["message"].as_str().unwrap_or("the turn failed"))));
                report.done();
            }
            other => return ["thread.", "turn.", "item."].iter().any(|family| other.starts_with(family)),
        }
        true
    }

    fn stderr(&mut self, line: &str, report: &mut Report) {
        // When nobody may be asked, a patch that the sandbox forbids leaves no event. Nor does a call that a hook blocks.
        if let Some((_, reason)) = line.split_once("error=patch rejected: ") {
            report.denied("apply_patch:", reason.split(';').next().unwrap_or(reason));
        } else if let Some((_, reason)) = line.split_once("blocked by PreToolUse hook: ") {
            report.denied(reason.rsplit_once("Tool: ").map_or(reason, |(_, tool)| tool), "");
        }
    }
}

impl Events {
    fn item(&mut self, item: &Value, report: &mut Report) {
        match (item["type"].text(), item["status"].text()) {
            ("agent_message", _) => {
                item["text"].text().clone_into(&mut self.answer);
                report.say(&self.answer);
            }
            ("file_change", "failed" | "declined") => report.denied("apply_patch", item["changes"][0]["path"].text()),
            ("command_execution", "declined") => report.denied("shell", item["command"].text()),
            ("mcp_tool_call", "failed") if item["error"]["message"].text().contains("approval") => {
                report.denied(item["server"].text(), item["tool"].text());
            }
            _ => {}
        }
    }

    fn usage(&self, usage: &Value, report: &mut Report) {
        if usage.is_object() {
            let total = Usage {
                input_tokens: usage["input_tokens"].count(),
                cached_tokens: usage["cached_input_tokens"].count(),
                output_tokens: usage["output_tokens"].count(),
                cost_usd: None,
            };
            report.usage(total.since(self.earlier));
            self.keep_conversation(total, report);
        }
    }

    fn keep_conversation(&self, total: Usage, report: &mut Report) {
        if !self.thread.is_empty() {
            report.conversation(&total.attach_to(&self.thread));
        }
    }
}

fn failure(message: &str) -> Failure {
    // The variable is the provider's `env_key`, and this quota is the account's balance.
    if message.starts_with("Missing environment variable") || message.starts_with("Quota exceeded") {
        return Failure { cause: Cause::Auth, message: message.into() };
    }
    // Codex puts these words in place of the status of a provider that is overloaded.
    let is_overloaded = message.contains("high demand") || message.contains("at capacity");
    Failure::classify(is_overloaded.then_some(529), message)
}
