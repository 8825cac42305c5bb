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
        Ok(Self { path: path.map(String::from), rate_limit, answer: None })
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
        // A line that is indented, or a bare string, is part of a value that spans lines.
        let json = serde_json::from_str(line).ok().filter(|_| line.starts_with(['{', '[']));
        let Some((path, json)) = self.path.as_deref().zip(json) else { return false };
        if let Some(answer) = find(json, path).filter(|answer| Some(answer) != self.answer.as_ref()) {
            report.say(self.answer.insert(answer));
        }
        true
    }

    fn finish(&mut self, ending: Ending) -> Result<String, Failure> {
        let verdict = match (&self.path, ending.verdict) {
            (Some(path), plain) if ending.exit_code == Some(0) => {
                let in_whole = || find(serde_json::from_str(&plain.ok()?).ok()?, path);
                self.answer.take().or_else(in_whole).ok_or(format!("exited 0 but printed no JSON line with `{path}`"))
            }
            (_, verdict) => verdict.map_err(|failure| failure.message),
        };
        verdict.map_err(|words| match self.limit_in(ending.stdout).or_else(|| self.limit_in(ending.stderr)) {
            Some(line) => Failure::classify(Some(429), error_in(line).unwrap_or_else(|| line.trim().into())),
            None => Failure::other(ending.stdout.lines().next_back().and_then(error_in).unwrap_or(words)),
        })
    }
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
