//! Telling the account's failures from the item's.

use crate::reset::{Zone, wait_in};
use crate::{Cause, Failure};

// These need not be complete. The host also stops a run whose items keep failing in the same words with no tokens.
const AUTH: &[&str] = &["unauthorized", "not logged in", "api key", "credit balance"];
const RATE_LIMIT: &[&str] = &["rate limit", "usage limit", "quota", "overloaded"];
const TRANSIENT: &[&str] = &["econn", "connection ", "fetch failed"];
/// What follows one of these differs with each request, and would hide that two failures are the same.
const REQUEST_IDS: &[&str] = &["request id", "request_id", "cf-ray"];

/// The wait for a quota of a day or longer whose end is not given. It is long enough to stop a run that is attended.
pub const LASTING_SECONDS: u32 = 3600;

impl Failure {
    /// The item's own failure.
    pub fn other(message: impl Into<String>) -> Self {
        Self { cause: Cause::Other, message: message.into() }
    }

    /// Finds the cause from the HTTP status, where the CLI gives one, or else from the words. Pass only an error
    /// message, never an answer: a good answer may well mention a rate limit.
    pub fn classify(status: Option<u64>, message: impl Into<String>) -> Self {
        let mut message = message.into();
        let words = message.to_ascii_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        let cause = match status.or_else(|| status_in(&words)) {
            Some(401 | 402) => Cause::Auth,
            Some(429 | 503 | 529) => Cause::RateLimit(wait_in(&words)),
            Some(408 | 500..=599) => Cause::Transient,
            // Moderation says this of one prompt, and may quote it.
            Some(403) => Cause::Other,
            _ if says(AUTH) => Cause::Auth,
            None if says(RATE_LIMIT) && !words.contains("disk quota") => Cause::RateLimit(wait_in(&words)),
            None if says(TRANSIENT) => Cause::Transient,
            _ => Cause::Other,
        };
        if let Some(at) = REQUEST_IDS.iter().filter_map(|name| words.find(name)).filter(|at| *at > 20).min() {
            message.truncate(message[..at].trim_end_matches([' ', ',', '"', '(']).len());
        }
        Self { cause, message }
    }

    /// Gives a rate limit with no end yet the one that its words name on the user's clock.
    pub(crate) fn timed(mut self, zone: &Zone) -> Self {
        if let Cause::RateLimit(wait @ None) = &mut self.cause {
            let words = self.message.to_ascii_lowercase();
            let is_long = ["daily", "per day", "weekly", "monthly"].iter().any(|period| words.contains(period));
            *wait = zone.wait_until(&words).or(is_long.then_some(LASTING_SECONDS));
        }
        self
    }

    /// For a CLI that has used up retries of its own: what might have passed is now the item's failure.
    #[must_use]
    pub fn after_retries(self) -> Self {
        if self.cause == Cause::Transient { Self::other(self.message) } else { self }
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

/// The line of a CLI's error output that best says what went wrong, among stack frames, warnings and usage text.
pub(crate) fn telling_line(output: &str) -> Option<&str> {
    let mut lines = output.lines().map(str::trim).filter(|line| !line.starts_with("at ") && line.len() > 2);
    let announces = |line: &&str| {
        let line = line.to_ascii_lowercase();
        ["error", "fatal", "unknown ", "invalid "].iter().any(|lead| line.starts_with(lead)) || line.contains("error: ")
    };
    lines.clone().rfind(announces).or_else(|| lines.next_back())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Request;

    #[test]
    fn a_status_outranks_the_words_and_a_bare_number_is_no_status() {
        for (status, words, cause) in [
            (Some(401), "rate limit", Cause::Auth),
            (Some(403), "flagged: my api key", Cause::Other),
            (Some(400), "no field is named quota", Cause::Other),
            (Some(400), "Your credit balance is too low", Cause::Auth),
            (Some(529), "Try again in 2m", Cause::RateLimit(Some(120))),
            (Some(502), "", Cause::Transient),
            (None, "unexpected status 429", Cause::RateLimit(None)),
            (None, "API Error: 401", Cause::Auth),
            (None, "line 429 of 401", Cause::Other),
            (None, "Disk quota exceeded", Cause::Other),
            (None, "connect ECONNREFUSED", Cause::Transient),
        ] {
            assert_eq!(Failure::classify(status, words).cause, cause, "{status:?} {words}");
        }
    }

    #[test]
    fn a_request_id_is_cut_off_unless_nothing_would_be_left() {
        let said = |words| Failure::classify(None, words).message;
        assert_eq!(said("İ: there is no such model (Request ID: 7)"), "İ: there is no such model");
        assert_eq!(said("request_id is missing"), "request_id is missing");
    }

    #[test]
    fn only_a_rate_limit_lasts() {
        let zone = Zone::of(&Request::sample("", &[]));
        assert_eq!(Failure::classify(Some(429), "").lasting(Some(1.2)).cause, Cause::RateLimit(Some(2)));
        assert_eq!(Failure::classify(None, "Daily quota").timed(&zone).cause, Cause::RateLimit(Some(LASTING_SECONDS)));
        assert_eq!(Failure::other("daily").lasting(Some(5.0)).timed(&zone).cause, Cause::Other);
    }

    #[test]
    fn the_telling_line_is_the_last_error_or_else_the_last_words() {
        assert_eq!(telling_line("error: a\nTypeError: b\n    at main.js:1\nUsage: cli"), Some("TypeError: b"));
        assert_eq!(telling_line("warming up\nit broke\n    at main.js:1\n}\n"), Some("it broke"));
        assert_eq!(telling_line("\n"), None);
    }
}
