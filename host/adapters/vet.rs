//! Checks on what a guest hands back. The sandbox confines the adapter; these confine the process that it asks for.

use std::collections::HashSet;

use super::{Event, Manifest, ProcessSpec, Request};

const MAX_START_GAP_MS: u32 = 60_000;
const MAX_FILES: usize = 64;
/// Far above any real attempt, and low enough that a run's total cannot overflow.
const MAX_TOKENS: u64 = 1 << 40;
const MAX_COST_USD: f64 = 1e9;

/// Each of these makes a loader, shell, interpreter or git run code other than the accepted program's, or is the
/// host's own to set. A trailing `*` stands for any ending.
#[rustfmt::skip]
const RESERVED_ENV: &[&str] = &[
    "PATH", "HOME", "PWD", "XDG_CONFIG_*", "PAR5_*", "SLURM_*", "SRUN_*",
    "LD_*", "DYLD_*", "GCONV_PATH", "GLIBC_TUNABLES", "LOCPATH", "OPENSSL_*",
    "SHELL", "SHELLOPTS", "ENV", "IFS", "CDPATH", "PS4", "PROMPT_COMMAND", "BASH*", "ZDOTDIR",
    "NODE_*", "NPM_CONFIG_*", "BUN_*", "DENO_*", "PYTHON*", "PERL*", "RUBY*", "GEM_*", "LUA_*",
    "JAVA_*", "_JAVA_*", "JDK_*", "CLASSPATH", "DOTNET_*", "CORECLR_*",
    "GIT_*", "EDITOR", "VISUAL", "PAGER", "BROWSER", "LESSOPEN", "SSH_ASKPASS", "SUDO_ASKPASS",
];
/// They match a pattern above, and only change how a program prints.
const HARMLESS_ENV: &[&str] =
    &["NODE_NO_WARNINGS", "PYTHONUNBUFFERED", "PYTHONUTF8", "PYTHONIOENCODING", "GIT_TERMINAL_PROMPT"];

/// The error is worded to follow "the adapter".
pub fn manifest(manifest: &Manifest) -> Result<(), String> {
    if manifest.program.as_ref().is_some_and(|program| program.is_empty() || program.contains('\0')) {
        return Err("declares a program whose name is empty or holds a NUL byte".into());
    }
    if manifest.start_gap_ms > MAX_START_GAP_MS {
        return Err(format!("declares a start gap above the limit of {MAX_START_GAP_MS} ms"));
    }
    manifest.sets_env.iter().try_for_each(|name| env_name(name))
}

/// The error is worded to follow "the adapter".
pub fn spec(spec: &ProcessSpec, manifest: &Manifest, request: &Request) -> Result<(), String> {
    if spec.program != request.program {
        let (asked, accepted) = (excerpt(&spec.program), &request.program);
        return Err(format!("asked to run `{asked}`, and may run only `{accepted}`"));
    }
    if spec.args.iter().any(|arg| arg.contains('\0')) {
        return Err("gave an argument with a NUL byte, which no program can receive".into());
    }
    for (name, value) in &spec.env {
        env_name(name)?;
        if !manifest.sets_env.contains(name) {
            return Err(format!("asked to set {}, which its manifest does not declare", excerpt(name)));
        }
        if value.as_ref().is_some_and(|value| value.contains('\0')) {
            return Err(format!("gave {} a value with a NUL byte", excerpt(name)));
        }
    }
    if spec.files.len() > MAX_FILES {
        return Err(format!("asked for more than {MAX_FILES} files"));
    }
    let mut seen = HashSet::new();
    for (name, _) in &spec.files {
        if matches!(name.as_str(), "" | "." | "..") || name.len() > 255 || name.contains(['/', '\0']) {
            return Err(format!("asked for the file `{}`, which is not a plain file name", excerpt(name)));
        }
        if !seen.insert(name) {
            return Err(format!("asked for the file `{}` twice", excerpt(name)));
        }
    }
    Ok(())
}

fn env_name(name: &str) -> Result<(), String> {
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err(format!("asked to set `{}`, which is not a variable's name", excerpt(name)));
    }
    // npm reads its variables in either case.
    let upper = name.to_ascii_uppercase();
    let matches =
        |pattern: &&str| pattern.strip_suffix('*').map_or(upper == *pattern, |start| upper.starts_with(start));
    if RESERVED_ENV.iter().any(matches) && !HARMLESS_ENV.contains(&name) {
        return Err(format!("asked to set {}, which only the agent's `env` in par5.toml may set", excerpt(name)));
    }
    Ok(())
}

/// A cost that is NaN or negative would defeat every spending cap, so it counts as not reported.
pub fn event(event: &mut Event) {
    if let Event::Usage(usage) = event {
        usage.cost_usd = usage.cost_usd.filter(|cost| *cost >= 0.0).map(|cost| cost.min(MAX_COST_USD));
        for tokens in [&mut usage.input_tokens, &mut usage.cached_tokens, &mut usage.output_tokens] {
            *tokens = MAX_TOKENS.min(*tokens);
        }
    }
}

/// A guest's text, fit for an error: one line of bounded length.
pub fn excerpt(text: &str) -> String {
    const KEPT: usize = 500;
    let mut chars = text.trim().chars();
    let mut line: String = chars.by_ref().take(KEPT).map(|c| if c.is_control() { ' ' } else { c }).collect();
    if chars.next().is_some() {
        line.push('…');
    }
    line
}
