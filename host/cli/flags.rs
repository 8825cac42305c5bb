//! The tools' parameters as flags, and the flags back as arguments.

use std::ops::RangeInclusive;

use anyhow::Result;
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches};
use serde_json::{Map, Value};

use crate::lists::MAX_ITEMS;
use crate::run::params::{Arguments, DETACH, Kind, MAY_CHANGE, Param};

pub fn flag(param: &Param) -> Arg {
    let (long, kind) = (param.name.replace('_', "-"), param.kind);
    let arg = Arg::new(param.name).long(long.clone()).help(param.help);
    let arg = match param.name {
        "concurrency" => arg.short('j'),
        "timeout_seconds" => arg.long("timeout").alias(long),
        "detach" => arg.help("Print the run's id and return. It goes on, and waits out usage limits"),
        "cwd" => arg.help("Folder to run in. Default: this one"),
        _ => arg,
    };
    let checked = move |text: &str| {
        kind.accept(text.into()).map(|_| text.to_owned()).ok_or_else(|| format!("it must be {}", kind.expectation()))
    };
    let word = param.name.rsplit('_').next().unwrap_or_default().to_uppercase();
    match kind {
        // A setting or a job may have said yes, so it must be possible to say no.
        Kind::Switch if [DETACH.name, "worktree"].contains(&param.name) => arg
            .value_name("BOOL")
            .value_parser(clap::value_parser!(bool))
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true"),
        Kind::Switch => arg.action(ArgAction::SetTrue),
        // An empty one counts as none, and a variable that is not set must not send a merge into the files.
        Kind::Text if ["branch", "base"].contains(&param.name) => {
            arg.value_name(word).value_parser(NonEmptyStringValueParser::new())
        }
        Kind::Text | Kind::Json => arg.value_name(word),
        // Its globs have commas of their own.
        Kind::Texts if param.name == MAY_CHANGE.name => arg.value_name("GLOB").action(ArgAction::Append),
        Kind::Texts => arg.value_name(word).action(ArgAction::Append).value_delimiter(','),
        Kind::Indexes => arg.value_name("N,N-M,…").action(ArgAction::Append).value_delimiter(',').value_parser(range),
        Kind::Choice(names) => arg.value_name(word).value_parser(PossibleValuesParser::new(names)),
        Kind::Whole(..) => arg.value_name("N").value_parser(checked).allow_negative_numbers(true),
        Kind::Amount => arg.value_name(word).value_parser(checked).allow_negative_numbers(true),
    }
}

/// `7` or `1-12`, as replies print them.
fn range(text: &str) -> Result<RangeInclusive<usize>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let index = |text: &str| text.trim().parse().ok().filter(|index| (1..=MAX_ITEMS).contains(index));
    let range = index(first).zip(index(last)).map(|(first, last)| first..=last);
    range.filter(|range| !range.is_empty()).ok_or("it must be items' numbers from 1, such as 3,7-12")
}

pub fn arguments(params: &[Param], matches: &ArgMatches) -> Result<Arguments> {
    Arguments::check(params, given(params, matches))
}

/// Those that are on the command line.
pub fn given(params: &[Param], matches: &ArgMatches) -> Map<String, Value> {
    let value = |param: &Param| -> Option<Value> {
        Some(match param.kind {
            Kind::Switch => (*matches.get_one::<bool>(param.name)?).into(),
            Kind::Texts => matches.get_many::<String>(param.name)?.cloned().collect(),
            Kind::Indexes => {
                // Ranges may overlap, any number of times.
                let mut chosen = vec![false; MAX_ITEMS + 1];
                matches.get_many::<RangeInclusive<usize>>(param.name)?.for_each(|it| chosen[it.clone()].fill(true));
                (0..=MAX_ITEMS).filter(|index| chosen[*index]).collect()
            }
            _ => matches.get_one::<String>(param.name)?.clone().into(),
        })
    };
    let typed = params.iter().filter(|param| matches.value_source(param.name) == Some(ValueSource::CommandLine));
    typed.filter_map(|param| Some((param.name.to_owned(), value(param)?))).collect()
}

pub fn json() -> Arg {
    Arg::new("json").long("json").action(ArgAction::SetTrue).help("Print JSON, as the tools' format \"json\"")
}

pub fn run_id() -> Arg {
    Arg::new("run").value_name("RUN").required(true).help("The run's id, or any unique start of it")
}

pub fn text<'a>(matches: &'a ArgMatches, name: &str) -> &'a str {
    matches.get_one::<String>(name).map_or("", String::as_str)
}
