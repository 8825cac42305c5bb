//! Telling the account's failures from the item's.

use crate::{Cause, Failure};

/// An empty balance is here too: like a bad key, it fails every item until a person acts.
const AUTH: &[&str] = &[
    "unauthorized",
    "unauthenticated",
    "failed to authenticate",
    "authentication failed",
    "not logged in",
    "invalid api key",
    "incorrect api key",
    "api key not valid",
    "api key expired",
    "api key is missing",
    "token has expired",
    "token could not be refreshed",
    "credit balance",
    "insufficient_quota",
];
const RATE_LIMIT: &[&str] =
    &["rate limit", "rate_limit", "too many requests", "usage limit", "hit your limit", "quota", "resource_exhausted"];
const TRANSIENT: &[&str] = &[
    "overloaded",
    "high demand",
    "database is locked",
    "connection failed",
    "connection refused",
    "connection reset",
    "econnrefused",
    "econnreset",
    "fetch failed",
    "stream disconnected",
];

impl Failure {
    /// The item's own failure.
    pub fn other(message: impl Into<String>) -> Self {
        Self { cause: Cause::Other, message: message.into() }
    }

    /// Finds the cause from the HTTP status, where the CLI gives one, or else from the words. Pass only an error
    /// message, never an answer: a good answer may well mention a rate limit.
    pub fn classify(status: Option<u64>, message: impl Into<String>) -> Self {
        let message = message.into();
        let words = message.to_ascii_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        let cause = match status.or_else(|| status_in(&words)) {
            Some(401..=403) => Cause::Auth,
            Some(429) => Cause::RateLimit(wait_in(&words)),
            Some(408 | 500..=599) => Cause::Transient,
            _ if says(AUTH) => Cause::Auth,
            _ if says(RATE_LIMIT) && !words.contains("disk quota") => Cause::RateLimit(wait_in(&words)),
            _ if says(TRANSIENT) => Cause::Transient,
            _ => Cause::Other,
        };
        Self { cause, message }
    }

    /// Sets how long a rate limit lasts. Any other failure stays as it is.
    #[must_use]
    pub fn lasting(mut self, seconds: Option<f64>) -> Self {
        if let (Cause::RateLimit(wait), Some(seconds)) = (&mut self.cause, seconds) {
            *wait = Some(seconds.ceil() as u32);
        }
        self
    }
}

/// A bare number may be a port or a count, so only one that is introduced as a status is taken for one.
fn status_in(words: &str) -> Option<u64> {
    ["status ", "status: ", "api error: ", "failed with "].iter().find_map(|lead| {
        let digits = words.split_once(lead)?.1.split(|c: char| !c.is_ascii_digit()).next()?;
        digits.parse().ok().filter(|status| (400..600).contains(status))
    })
}

/// The seconds in "retry after 2s", "try again in 4 days 3 hours" or "reset after 1h2m3.5s".
fn wait_in(words: &str) -> Option<u32> {
    let leads = ["retry after ", "retry in ", "try again in ", "reset after ", "resets in "];
    let mut rest = leads.iter().find_map(|lead| Some(words.split_once(lead)?.1))?;
    let mut total = None;
    while let Some((seconds, after)) = duration_at(rest) {
        total = Some(total.unwrap_or(0.0) + seconds);
        rest = after.trim_start_matches([' ', ',']);
    }
    total.map(|seconds: f64| seconds.ceil() as u32)
}

fn duration_at(text: &str) -> Option<(f64, &str)> {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number: f64 = text[..text.len() - unit.len()].parse().ok()?;
    let unit = unit.trim_start();
    let scale = [("ms", 0.001), ("milli", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", 86400.0)]
        .iter()
        .find_map(|(name, scale)| unit.starts_with(name).then_some(scale))?;
    Some((number * scale, unit.trim_start_matches(|c: char| c.is_ascii_alphabetic())))
}

/// The line of a CLI's error output that best says what went wrong, among stack frames, warnings and usage text.
pub(crate) fn telling_line(output: &str) -> Option<&str> {
    let mut lines = output.lines().map(str::trim).filter(|line| !line.starts_with("at ") && line.len() > 2);
    let announces = |line: &&str| {
        let line = line.to_ascii_lowercase();
        ["error", "fatal", "unknown ", "invalid "].iter().any(|lead| line.starts_with(lead)) || line.contains("error: ")
    };
    lines.clone().rfind(announces).or_else(|| lines.next_back())
}
