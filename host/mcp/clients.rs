//! How long each client lets a call take.

use std::time::Duration;

use super::call::HEARTBEAT;
use crate::config::{Environment, Wait};

/// By `clientInfo.name`: a little under the client's default timeout, or `None` if it has none to speak of.
const LONGEST_WAITS: [(&str, Option<u64>); 3] =
    [("claude-code", None), ("gemini-cli-mcp-client", Some(570)), ("codex-mcp-client", Some(280))];
/// Under the 60 seconds of the official TypeScript SDK, which most other clients keep.
const OTHERWISE: u64 = 50;

/// A little under the timeout that the client's own variables set, if they do.
pub fn deadline(env: &Environment, client: &str) -> Option<Duration> {
    let millis = |name: &str| env.text(name)?.trim().parse().ok().filter(|ms| *ms > 0).map(Duration::from_millis);
    // Heartbeats keep a longer one from running out.
    let idle = millis("CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT").filter(|idle| *idle < 2 * HEARTBEAT);
    let timeout = millis("MCP_TOOL_TIMEOUT").into_iter().chain(idle).min().filter(|_| client == "claude-code")?;
    Some(timeout.saturating_sub((timeout / 4).min(Duration::from_secs(10))))
}

/// Whether the reason for a cancel is the client's clock. The protocol has only words for it.
pub fn is_timeout(reason: &str) -> bool {
    let letters = reason.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphabetic(), "");
    ["timeout", "timedout", "deadline"].iter().any(|word| letters.contains(word))
}

/// `None` waits to the end.
pub fn longest_wait(setting: Option<Wait>, client: &str, deadline: Option<Duration>) -> Option<Duration> {
    let wait = match setting {
        Some(Wait::For(duration)) => Some(duration),
        Some(Wait::Forever) => None,
        None => {
            let known = LONGEST_WAITS.into_iter().find(|(name, _)| *name == client);
            known.map_or(Some(OTHERWISE), |(_, seconds)| seconds).map(Duration::from_secs)
        }
    };
    wait.into_iter().chain(deadline).min()
}
