//! Why a value fails, in few words: where, and which rule.

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use super::meter::rationed;

const MOST_FAULTS: usize = 5;

pub fn faults(validator: &Validator, value: &Value) -> String {
    let several = || validator.iter_errors(value).take(MOST_FAULTS).map(|it| fault(&it)).collect::<Vec<_>>().join("; ");
    let first = || validator.validate(value).err().map(|error| fault(&error));
    let found = rationed(value, several).or_else(|| rationed(value, first).flatten());
    found.unwrap_or_else(|| "`anyOf` or `oneOf`: a nested value fits none of the alternatives".into())
}

/// The rule comes before anything that may be long.
pub fn fault(error: &ValidationError) -> String {
    let shown = clip(&error.instance().to_string(), 60);
    let what = match error.kind() {
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            let depth = |error: &ValidationError| error.instance_path().as_str().matches('/').count();
            let nearest =
                context.iter().min_by_key(|errors| (errors.len(), usize::MAX - errors.first().map_or(0, depth)));
            match nearest.and_then(|errors| errors.first()) {
                Some(inner) if matches!(inner.kind(), Kind::AnyOf { .. } | Kind::OneOfNotValid { .. }) => {
                    return fault(inner);
                }
                Some(inner) => format!("no alternative fits, and the nearest fails at {}", fault(inner)),
                None => "no alternative fits".into(),
            }
        }
        Kind::Not { .. } => format!("{shown} is not allowed"),
        _ => error.masked_with(shown).to_string(),
    };
    let place = clip(error.instance_path().as_str(), 80);
    format!("{place}{}`{}`: {}", if place.is_empty() { "" } else { ", " }, error.kind().keyword(), clip(&what, 280))
}

fn clip(text: &str, most: usize) -> String {
    if text.len() <= most { text.to_owned() } else { format!("{}…", &text[..text.floor_char_boundary(most)]) }
}
