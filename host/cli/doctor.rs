//! `doctor`: what is in use, what is missing, and how to connect a client.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, bail};
use clap::{ArgMatches, Command};
use serde_json::json;

use super::{SOME_NOT_OK, say};
use crate::adapters::Version;
use crate::config::Settings;
use crate::run::Engine;
use crate::template::quote;
use crate::view::text::line;

pub fn command() -> Command {
    Command::new("doctor").about("Show the settings, folders and agents in use, and how to add the server to a client")
}

/// Fails for bad settings alone: few people have every agent installed.
pub fn doctor(engine: &Arc<Engine>, _: &ArgMatches) -> Result<ExitCode> {
    let (env, settings) = (&engine.env, engine.settings());
    let shown = |path: Option<&Path>| path.map_or("none, as HOME is not set".into(), |path| path.display().to_string());
    let absent = if env.config_file.as_ref().is_some_and(|file| !file.exists()) { " (not there)" } else { "" };
    let mut text = format!("par5-mcp {}\n\n", env!("CARGO_PKG_VERSION"));
    text += &format!("Settings  {}{absent}\n", shown(env.config_file.as_deref()));
    text.extend(settings.check().err().map(|error| format!("          Error: {error}\n")));
    text.extend(env.unread_config().map(|hint| format!("          {hint}\n")));
    text += &format!("Adapters  {}\n", shown(env.adapters_dir().as_deref()));
    text += &format!("Records   {}\n", shown(env.state_dir().as_deref()));
    text += &format!("Output    {}\n", engine.results_root(&settings).display());
    text += &format!("Cache     {}\n\nAgents", shown(env.cache_dir().as_deref()));
    say(&text)?;

    let mut names = engine.adapters.names();
    names.extend(settings.agent_names().filter(|name| !names.contains(name)).cloned().collect::<Vec<_>>());
    let width = names.iter().map(String::len).max().unwrap_or(0);
    std::thread::scope(|scope| {
        let probes: Vec<_> = names.iter().map(|name| scope.spawn(|| agent(engine, &settings, name))).collect();
        names.iter().zip(probes).try_for_each(|(name, probe)| {
            let found = probe.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            say(&format!("  {name:width$}  {}", found.unwrap_or_else(|error| format!("not usable: {error:#}"))))
        })
    })?;
    say(&clients(engine)?)?;
    Ok(if settings.check().is_ok() { ExitCode::SUCCESS } else { SOME_NOT_OK.into() })
}

fn agent(engine: &Engine, settings: &Settings, name: &str) -> Result<String> {
    let agent = settings.agent(&engine.env, name);
    if let Some(switch) = agent.disabled_by {
        return Ok(format!("switched off by {switch}"));
    }
    let adapter = engine.agents(settings).adapter_of(&agent)?;
    let about = format!("{}, adapter {}", adapter.manifest.title, adapter.origin);
    let program = match engine.agents(settings).program_of(&agent, &adapter) {
        Ok(program) => program,
        Err(error) => bail!("{error} ({about})"),
    };
    let said = engine.agents(settings).version_of(&program)?;
    let verdict = match (said.as_deref().and_then(Version::find), adapter.declared.oldest_version) {
        (Some(version), Some(oldest)) if version < oldest => format!("; TOO OLD, update it to {oldest} or newer"),
        (_, Some(oldest)) => format!("; the oldest that works is {oldest}"),
        (_, None) => String::new(),
    };
    let said = said.map_or("unknown".into(), |text| line(text.as_bytes(), 80));
    Ok(format!("{program}, version {said}{verdict} ({about})"))
}

/// Codex and the desktop clients start a server without most of the user's variables, so the lines carry what counts.
fn clients(engine: &Engine) -> Result<String> {
    let env = &engine.env;
    let program = std::env::current_exe()?.to_string_lossy().into_owned();
    // `--config` must name a file that is there, or one with adapters beside it.
    let is_there = |file: &&PathBuf| file.exists() || env.adapters_dir().is_some_and(|folder| folder.is_dir());
    let named = env.config_file.as_ref();
    let named = named.filter(|file| env.config_named || env.get("XDG_CONFIG_HOME").is_some() && is_there(file));
    let args: Vec<String> =
        named.into_iter().flat_map(|file| ["--config".into(), file.display().to_string()]).collect();
    let argv = [std::slice::from_ref(&program), &args].concat();
    let words = argv.iter().map(|word| quote(word.as_bytes())).collect::<Vec<_>>();
    let all = words.join(" ");
    let gemini = if args.is_empty() { all.clone() } else { format!("{} -- {}", words[0], words[1..].join(" ")) };
    let set = |name: &'static str| Some((name, env.text(name)?));
    let folders = ["XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"].into_iter().filter_map(set);
    let flag = |(name, value)| format!("--env {} ", quote(format!("{name}={value}").as_bytes()));
    let codex: String = folders.clone().map(flag).collect();
    let variables: BTreeMap<_, _> = folders.chain(set("PATH")).collect();
    Ok(format!(
        "\nClients\n  Claude Code  claude mcp add -s user par5 -- {all}\n  Codex        codex mcp add par5 {codex}-- {all}\n  \
         Gemini CLI   gemini mcp add -s user par5 {gemini}\n  opencode     opencode mcp add par5 -- {all}\n  Others       {}",
        json!({ "mcpServers": { "par5": { "command": program, "args": args, "env": variables } } })
    ))
}
