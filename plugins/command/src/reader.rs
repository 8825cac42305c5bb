//! The output of any CLI, read by the agent's settings `answer` and `rate_limit`. The exit code still decides.

use std::collections::BTreeMap;

use par5_adapter_sdk::{Ending, Failure, Json, Reader, Report, Request, parse_line};
use regex_lite::{Regex, RegexBuilder};
use serde_json::value::RawValue;

pub const ANSWER: &str = "answer";
pub const RATE_LIMIT: &str = "rate_limit";

#[derive(Default)]
pub struct Output {
    path: Option<String>,
    rate_limit: Option<Regex>,
    answer: Option<String>,
    /// The lines of a value that has not ended, and how many of its brackets are open.
    open: String,
    depth: usize,
}

impl Output {
    pub fn of(request: &Request) -> Result<Self, String> {
        let path = request.setting(ANSWER);
        if path.is_some_and(|path| path.split('.').any(str::is_empty)) {
            return Err(format!("the agent's setting {ANSWER} is not a dotted path: write it like result.text"));
        }
        let rate_limit = request.setting(RATE_LIMIT).map(|text| RegexBuilder::new(text).multi_line(true).build());
        let rate_limit = rate_limit.transpose().map_err(|error| {
            format!("the agent's setting {RATE_LIMIT} is not a regular expression ({error}): correct it")
        })?;
        if rate_limit.as_ref().is_some_and(|pattern| pattern.is_match("")) {
            return Err(format!("the agent's setting {RATE_LIMIT} matches any failure: make it narrower"));
        }
        Ok(Self { path: path.map(String::from), rate_limit, ..Self::default() })
    }

    /// The line in which the last match begins.
    fn limit_in<'a>(&self, output: &'a str) -> Option<&'a str> {
        let at = self.rate_limit.as_ref()?.find_iter(output).last()?.start();
        output[output[..at].rfind('\n').map_or(0, |end| end + 1)..].lines().next()
    }
}

impl Reader for Output {
    fn new(request: &Request) -> Self {
        Self::of(request).unwrap_or_default()
    }

    fn stdout(&mut self, line: &str, report: &mut Report) -> bool {
        let (Some(path), line) = (&self.path, line.trim_start_matches('\u{feff}')) else { return false };
        let may_be_json = || serde_json::from_str::<&RawValue>(line).map_or_else(|error| error.is_eof(), |_| true);
        if self.open.is_empty() && !(line.trim_start().starts_with(['{', '[']) && may_be_json()) {
            return false;
        }
        self.open.extend([line, "\n"]);
        self.depth = depth_after(line, self.depth);
        if self.depth > 0 {
            return true;
        }
        match serde_json::from_str(&std::mem::take(&mut self.open)).map(|json| find(json, path)) {
            Ok(Some(answer)) if Some(&answer) != self.answer.as_ref() => report.say(self.answer.insert(answer)),
            Ok(_) => {}
            // It may have been the real answer.
            Err(_) => self.answer = None,
        }
        true
    }

    fn finish(&mut self, ending: Ending) -> Result<String, Failure> {
        let verdict = match (&self.path, ending.exit_code) {
            (Some(_), Some(0)) if !self.open.is_empty() => Err("exited 0 in the middle of a JSON value".into()),
            (Some(path), Some(0)) => self.answer.take().ok_or(format!("exited 0 but printed no JSON with `{path}`")),
            _ => ending.verdict.map_err(|failure| failure.message),
        };
        verdict.map_err(|words| match self.limit_in(ending.stdout).or_else(|| self.limit_in(ending.stderr)) {
            Some(line) => Failure::classify(Some(429), error_in(line).unwrap_or_else(|| line.trim().into())),
            None => Failure::other(ending.stdout.lines().next_back().and_then(error_in).unwrap_or(words)),
        })
    }
}

/// No string spans lines, so a line that ends in one ends its value too.
fn depth_after(line: &str, mut depth: usize) -> usize {
    let (mut bytes, mut is_in_string) = (line.bytes(), false);
    while let Some(byte) = bytes.next() {
        match (byte, is_in_string) {
            (b'"', _) => is_in_string = !is_in_string,
            (b'\\', true) => drop(bytes.next()),
            (b'{' | b'[', false) => depth += 1,
            (b'}' | b']', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    if is_in_string { 0 } else { depth }
}

/// Text as it is, and any other value as it was printed, so that numbers keep their digits.
fn find(mut json: &RawValue, path: &str) -> Option<String> {
    for name in path.split('.') {
        json = match serde_json::from_str::<BTreeMap<String, &RawValue>>(json.get()) {
            Ok(fields) => fields.get(name)?,
            Err(_) => serde_json::from_str::<Vec<&RawValue>>(json.get()).ok()?.get(name.parse::<usize>().ok()?)?,
        };
    }
    match json.get() {
        "null" => None,
        text if text.starts_with('"') => Some(parse_line(&format!("[{text}]"))?[0].text().into()),
        other => Some(other.into()),
    }
}

fn error_in(line: &str) -> Option<String> {
    let error = &parse_line(line)?["error"];
    error["message"].as_str().or(error.as_str()).map(String::from)
}
