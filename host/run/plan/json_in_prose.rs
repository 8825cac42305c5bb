//! The JSON in an answer that is not only JSON. Models wrap it in prose and fences, quote code around it, and are cut
//! short. Each byte is looked at a fixed number of times.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::value::RawValue;

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// Punctuation, markup and tags with no word, at the start and at the end.
static HEAD: LazyLock<Regex> = LazyLock::new(|| regex(r"^(</?\w+>|\W)*"));
static TAIL: LazyLock<Regex> = LazyLock::new(|| regex(r"(</?\w+>|\W)*$"));
/// A bracket that was meant to open data, in JSON or something like it. Others, as in `[see below`, are prose.
static OPENS_DATA: LazyLock<Regex> = LazyLock::new(|| regex(r#"^[\[{]\s*(["'“\[{/#.…\d-]|\w+\s*[:,]|$)"#));
/// One that was meant to open JSON itself.
static OPENS_JSON: LazyLock<Regex> = LazyLock::new(|| regex(r#"^[\[{][\s\[{]*("|$)"#));
/// What follows a value inside an array or object.
static GOES_ON: LazyLock<Regex> = LazyLock::new(|| regex(r"^\s*([\]}]|,\s*([\[{]|$))"));
static NEXT_FIELD: LazyLock<Regex> = LazyLock::new(|| regex(r#"^\s*,\s*"[^"\n]*"\s*:"#));
static FENCED: LazyLock<Regex> = LazyLock::new(|| regex(r"```(?:json)?([^`]*)```"));

pub struct Found<'a> {
    pub text: &'a str,
    /// It has a fence, or lines of its own.
    pub is_set_off: bool,
    /// It is presented, as after a colon, and no word follows.
    pub concludes: bool,
}

impl Found<'_> {
    pub fn is_empty(&self) -> bool {
        self.text.strip_prefix(['[', '{']).is_some_and(|rest| rest.trim_start().len() == 1)
    }

    /// Whether both are objects, or both arrays.
    pub fn is_like(&self, other: &Self) -> bool {
        self.text.starts_with(['[', '{']) && self.text.bytes().next() == other.text.bytes().next()
    }
}

/// The whole values, in order; or what is wrong, if the answer ends in a broken one. Code is full of `[]` and `{}`, which
/// would read as "nothing found", so those count only where they stand out.
pub fn find(answer: &str) -> Result<Vec<Found<'_>>, String> {
    if let Ok(whole) = serde_json::from_str::<&RawValue>(answer) {
        return Ok(vec![Found { text: whole.get(), is_set_off: true, concludes: true }]);
    }
    let first_word = HEAD.find(answer).map_or(0, |head| head.end());
    let last_word = TAIL.find(answer).map_or(answer.len(), |tail| tail.start());
    let (mut found, mut end, mut prose, mut broken) = (Vec::new(), 0, 0, None);
    while let Some(start) = answer[end..].find(['{', '[']).map(|at| end + at) {
        let rest = &answer[start..];
        let (length, fault) = match serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>().next() {
            Some(Ok(value)) => (value.get().len(), None),
            Some(Err(error)) if OPENS_DATA.is_match(rest) => (broken_length(rest), Some(error)),
            _ => {
                end = start + 1;
                continue;
            }
        };
        found.extend(fenced_scalars(&answer[prose..start]));
        (end, prose) = (start + length, start + length);
        let (before, after) = (answer[..start].trim_end_matches(' '), answer[end..].trim_start_matches([' ', '\r']));
        let starts_line = before.is_empty() || before.ends_with('\n') || before.ends_with("```json");
        let is_set_off = starts_line && (after.is_empty() || after.starts_with('\n') || after.starts_with("```"));
        let lead = before.trim_end_matches([' ', '`', '*']);
        let is_presented = lead.ends_with([':', '.', '>']) || lead.ends_with(" is");
        let concludes = end >= last_word && (is_set_off || is_presented);
        // A stray quote or bracket ends a value early, and leaves its later parts lying in the prose.
        let neighbour = before.trim_end();
        let has_fields_around = NEXT_FIELD.is_match(after) || ends_in_later_key(neighbour);
        if fault.is_some() || has_fields_around {
            let is_json = has_fields_around || OPENS_JSON.is_match(rest);
            // What came before the real attempt was a draft or an example.
            if concludes || (is_json && (starts_line || is_presented || end >= last_word)) {
                found.clear();
            }
            if broken.is_none() && (is_json || concludes) {
                broken = Some(fault.map_or("it has a stray bracket or quote".into(), |error| error.to_string()));
            }
            continue;
        }
        let is_part = GOES_ON.is_match(after)
            || neighbour.strip_suffix(',').is_some_and(|it| it.ends_with([']', '}']))
            || (broken.is_some() && (neighbour.ends_with("\":") || !(is_set_off || concludes)))
            || (answer[..start].ends_with(char::is_alphanumeric) && !before.ends_with("```json"));
        let candidate = Found { text: &answer[start..end], is_set_off, concludes };
        let stands_out = is_set_off || concludes || (length == 2 && start <= first_word);
        found.extend((!is_part && (stands_out || !candidate.is_empty())).then_some(candidate));
    }
    found.extend(fenced_scalars(&answer[prose..]));
    match broken {
        Some(error) if found.is_empty() => Err(format!("the answer's JSON is broken or cut short: {error}")),
        _ => Ok(found),
    }
}

/// As in `1, "key":`, and not in `Verdict for "a.py":`.
fn ends_in_later_key(text: &str) -> bool {
    let before_key = text.strip_suffix("\":").and_then(|it| it.rsplit_once('"')).map(|(before, _)| before.trim_end());
    let value = before_key.and_then(|it| it.strip_suffix(','));
    value.is_some_and(|it| it.ends_with(|c: char| c.is_ascii_digit() || "\"]}".contains(c)))
}

fn fenced_scalars(prose: &str) -> impl Iterator<Item = Found<'_>> {
    let values =
        FENCED.captures_iter(prose).filter_map(|it| serde_json::from_str::<&RawValue>(it.get(1)?.as_str()).ok());
    values.map(|value| Found { text: value.get(), is_set_off: true, concludes: false })
}

/// A broken value reaches to its closing bracket, or else to the end of its fence or of the answer.
fn broken_length(text: &str) -> usize {
    let (mut depth, mut in_string, mut escaped) = (0_usize, false, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if in_string => escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'[' | b'{' => depth += 1,
            b']' | b'}' if depth == 1 => return at + 1,
            b']' | b'}' => depth -= 1,
            // An interval, such as [0, 1).
            b')' if at < 40 && !text[1..at].contains(['"', '\'', '(', '[', '{']) => return at + 1,
            b'\n' if text[at + 1..].starts_with("```") => return at,
            _ => {}
        }
    }
    text.len()
}

/// The one that is meant. `None` if that is in doubt, since a wrong answer is worse than a failed item.
pub fn choose(mut found: Vec<Found<'_>>) -> Option<&str> {
    let value = |it: &Found| serde_json::from_str::<serde_json::Value>(it.text).ok();
    let agree = |found: &[Found]| found.windows(2).all(|pair| value(&pair[0]) == value(&pair[1]));
    if !agree(&found) && !found.last().is_some_and(|last| last.concludes && !last.is_empty()) {
        found.retain(|it| it.is_set_off || it.concludes);
        if !agree(&found) || found.iter().all(Found::is_empty) {
            return None;
        }
    }
    found.pop().map(|it| it.text)
}
