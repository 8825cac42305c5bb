//! The JSON in an answer that is not only JSON. Models wrap it in prose and fences, and quote code around it.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

/// Bounds the search in an answer that is full of brackets.
const MOST_STARTS: usize = 200;

/// Punctuation, markup and closing tags, with no word.
static NO_WORDS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^(</?\w+>|\W)*$").expect("the pattern is valid"));

pub struct Found {
    pub value: Value,
    /// It has a fence, or lines of its own.
    pub is_set_off: bool,
    /// It is presented, as after a colon, and no word follows.
    pub concludes: bool,
}

impl Found {
    pub fn is_empty(&self) -> bool {
        self.value.as_array().is_some_and(Vec::is_empty) || self.value.as_object().is_some_and(Map::is_empty)
    }

    pub fn is_like(&self, other: &Self) -> bool {
        std::mem::discriminant(&self.value) == std::mem::discriminant(&other.value)
    }
}

/// In order. Code is full of `[]` and `{}`, which would read as "nothing found", so those count only where they stand out.
pub fn find(answer: &str) -> Vec<Found> {
    let (mut found, mut end, mut is_broken) = (Vec::new(), 0, false);
    for _ in 0..MOST_STARTS {
        let Some(start) = answer[end..].find(['{', '[']).map(|at| end + at) else { break };
        let mut stream = serde_json::Deserializer::from_str(&answer[start..]).into_iter();
        let Some(Ok(value)) = stream.next() else {
            end = start + 1;
            is_broken |= answer[end..].trim_start().starts_with('"');
            continue;
        };
        end = start + stream.byte_offset();
        let (before, after) = (answer[..start].trim_end_matches(' '), answer[end..].trim_start_matches([' ', '\r']));
        let starts_line = before.is_empty() || before.ends_with('\n') || before.ends_with("```json");
        let is_set_off = starts_line && (after.is_empty() || after.starts_with('\n') || after.starts_with("```"));
        let (lead, is_last) = (before.trim_end_matches([' ', '`', '*']), NO_WORDS.is_match(after));
        let concludes = is_last && (is_set_off || lead.ends_with([':', '.', '>']) || lead.ends_with(" is"));
        let is_part = (is_broken && before.ends_with("\":")) || answer[..start].ends_with(char::is_alphanumeric);
        let candidate = Found { value, is_set_off, concludes };
        let stands_out = is_set_off || concludes || (end - start == 2 && NO_WORDS.is_match(before));
        found.extend((!is_part && (stands_out || !candidate.is_empty())).then_some(candidate));
    }
    let fenced = answer.split("```").skip(1).step_by(2).map(|block| block.strip_prefix("json").unwrap_or(block));
    let values = fenced.filter_map(|block| serde_json::from_str::<Value>(block).ok());
    let scalars = values.filter(|value| !value.is_array() && !value.is_object());
    found.extend(scalars.map(|value| Found { value, is_set_off: true, concludes: false }));
    found
}

/// The one that is meant. `None` if that is in doubt, since a wrong answer is worse than a failed item.
pub fn choose(mut found: Vec<Found>) -> Option<Value> {
    let agree = |found: &[Found]| found.windows(2).all(|pair| pair[0].value == pair[1].value);
    if !agree(&found) && !found.last().is_some_and(|last| last.concludes && !last.is_empty()) {
        found.retain(|it| it.is_set_off || it.concludes);
        if !agree(&found) || found.iter().all(Found::is_empty) {
            return None;
        }
    }
    found.pop().map(|it| it.value)
}
