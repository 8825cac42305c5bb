//! A run's options: those of a job file, with the flags over them.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::iter::Peekable;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::ArgMatches;
use serde_json::{Map, Value};

use super::flags;
use crate::run::options::RunOptions;
use crate::run::params::{AGENT, Arguments, COMMAND, Kind, PROMPT, Param, RUN, required};

/// Room for the longest prompt.
const LONGEST_MIB: u64 = 8;
const NAME: Param = required("agent", Kind::Text, "");

/// Unless the job has a command or a prompt, that is the first of `words`.
pub fn options<'a>(
    matches: &ArgMatches,
    words: &mut Peekable<impl Iterator<Item = &'a OsString>>,
) -> Result<RunOptions> {
    let (path, typed) = (matches.get_one::<PathBuf>("job"), flags::given(&[RUN, AGENT, &[NAME]].concat(), matches));
    let in_job = || format!("in the job {}", path.map_or(Path::new(""), PathBuf::as_path).display());
    let mut given = path.map(|path| read(path)).transpose().with_context(in_job)?.unwrap_or_default();
    // One CLI's name for a model means nothing to another.
    if typed.get(NAME.name).is_some_and(|agent| given.get(NAME.name).is_some_and(|other| other != agent)) {
        given.remove("model");
    }
    given.extend(typed);
    let has_agent = given.contains_key(NAME.name);
    let (template, params) = if has_agent {
        (PROMPT, [&[NAME, PROMPT], AGENT, RUN].concat())
    } else {
        (COMMAND, [&[COMMAND], RUN].concat())
    };
    if let Some(stray) = given.keys().find(|key| params.iter().all(|param| param.name != *key)) {
        let kind = if has_agent { "a command, and this job has an agent" } else { "an agent, and this job has none" };
        bail!("`{stray}` is for {kind}. Leave it out.");
    }
    if given.contains_key(template.name) {
        let is_template =
            |word: &&OsString| ["{{item", "$item", "${item"].iter().any(|it| word.to_string_lossy().contains(it));
        ensure!(
            words.next_if(is_template).is_none(),
            "the job has its own {0}, so the one that you gave would be taken for an item. Change or remove `{0}` in the job.",
            template.name
        );
    } else if let Some(word) = words.next() {
        let text = word.to_str().with_context(|| format!("the {} is not UTF-8. Correct it.", template.name))?;
        given.insert(template.name.into(), text.into());
    }
    Arguments::check(&params, given)?.parse()
}

fn read(path: &Path) -> Result<Map<String, Value>> {
    let mut bytes = Vec::new();
    File::open(path)?.take((LONGEST_MIB << 20) + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LONGEST_MIB << 20, "it is over the limit of {LONGEST_MIB} MiB. Shorten it.");
    let (text, _, is_broken) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_broken, "it is not UTF-8. Save it as that.");
    let job: Map<String, Value> = toml::from_str(&text)?;
    let params = [&[NAME, PROMPT, COMMAND], AGENT, RUN].concat().into_iter().map(|it| Param { required: false, ..it });
    let params: Vec<_> = params.collect();
    if let Some(key) = job.keys().find(|key| params.iter().all(|param| param.name != *key)) {
        let known: Vec<_> = params.iter().map(|param| param.name).collect();
        bail!("there is no option `{key}`. Use {}.", known.join(", "));
    }
    Arguments::check(&params, job.clone()).map(|_| job)
}
