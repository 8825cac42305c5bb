//! Unknown arguments that must not be ignored: each was meant to hold a call back, and without it the call would spend
//! or change more than its caller wants.

use anyhow::{Result, bail};

use super::tool::{Effect, Tool};
use crate::run::params::Arguments;
use crate::view::text::clip;

/// Each with the parts of other names that callers give it.
const RESTRAINTS: [(&str, &[&str]); 8] = [
    ("dry_run", &["dryrun"]),
    ("max_items", &["maxitem", "pilot"]),
    ("max_cost_usd", &["cost", "budget", "usd"]),
    ("max_total_tokens", &["maxtoken", "totaltoken", "tokenlimit"]),
    ("access", &["accesslevel", "accessmode", "readonly"]),
    ("worktree", &["worktree"]),
    ("indexes", &["index", "indices"]),
    ("discard", &["discard"]),
];

pub fn refuse(tool: &Tool, arguments: &Arguments) -> Result<()> {
    let params = tool.params();
    for given in arguments.ignored.iter().filter(|_| tool.effect == Effect::Runs) {
        let written = letters(given);
        let is_meant = |(name, parts): &(&str, &[&str])| {
            strsim::damerau_levenshtein(&written, &letters(name)) <= 1 || parts.iter().any(|it| written.contains(it))
        };
        for (name, _) in RESTRAINTS.into_iter().filter(is_meant) {
            let (tool, given) = (tool.name, clip(given, 100));
            match params.iter().find(|param| param.name == name) {
                Some(param) if arguments.get(name).is_null() => {
                    bail!("{tool} has no `{given}`, so nothing was done. Give `{name}`: {}.", param.kind.expectation())
                }
                None if name == "dry_run" => bail!("{tool} has no dry run, so nothing was done. Leave `{given}` out."),
                _ => {}
            }
        }
    }
    Ok(())
}

fn letters(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphabetic).take(100).map(|letter| letter.to_ascii_lowercase()).collect()
}
