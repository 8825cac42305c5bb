//! How long each client lets a call take.

use std::time::Duration;

use crate::config::Wait;

/// By `clientInfo.name`: a little under the client's default timeout, or `None` if it has none to speak of.
const LONGEST_WAITS: [(&str, Option<u64>); 3] =
    [("claude-code", None), ("gemini-cli-mcp-client", Some(570)), ("codex-mcp-client", Some(280))];
/// Under the 60 seconds of the official TypeScript SDK, which most other clients keep.
const OTHERWISE: u64 = 50;

/// `None` waits to the end.
pub fn longest_wait(setting: Option<Wait>, client: &str) -> Option<Duration> {
    match setting {
        Some(Wait::For(duration)) => Some(duration),
        Some(Wait::Forever) => None,
        None => {
            let known = LONGEST_WAITS.into_iter().find(|(name, _)| *name == client);
            known.map_or(Some(OTHERWISE), |(_, seconds)| seconds).map(Duration::from_secs)
        }
    }
}
