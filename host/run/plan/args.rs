//! An agent's extra arguments: as its CLI gets them, and as a reply may show them. What a variable or a command puts
//! into them may be a secret.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::config::{Args, Environment};
use crate::process::{Ending, Shell, capture};
use crate::template::quote;

const EXPANDS: [char; 2] = ['$', '`'];

#[derive(Default)]
pub struct Arguments {
    pub expanded: Vec<String>,
    /// The same, but each word that expands is left as it was typed.
    pub typed: Vec<String>,
    /// Those words.
    unexpanded: Vec<String>,
}

impl Arguments {
    pub fn resolve(sources: &[Args], env: &Environment, cwd: &Path) -> Result<Self> {
        let mut this = Self::default();
        for source in sources {
            let (expanded, typed) = match source {
                Args::Words(words) => (words.clone(), words.clone()),
                Args::Shell { variable, text } if text.contains(EXPANDS) => {
                    let words = split(text);
                    let frozen =
                        |word: &&str| if word.contains(EXPANDS) { quote(word.as_bytes()) } else { (*word).into() };
                    let frozen = words.iter().map(frozen).collect::<Vec<String>>().join(" ");
                    this.unexpanded.extend(words.into_iter().filter(|word| word.contains(EXPANDS)).map(String::from));
                    (expand(variable, text, env, cwd)?, expand(variable, &frozen, env, cwd)?)
                }
                Args::Shell { variable, text } => {
                    expand(variable, text, env, cwd).map(|words| (words.clone(), words))?
                }
            };
            this.expanded.extend(expanded);
            this.typed.extend(typed);
        }
        Ok(this)
    }

    /// What expansion brought in. A CLI may repeat a whole word, or the value in `--flag=value`. Flags, and values too
    /// short to be keys, are worth more in an error than they are hidden.
    pub fn secrets(&self) -> Vec<String> {
        let brought = self.expanded.iter().filter(|word| !self.typed.contains(word));
        let values = brought.filter_map(|word| match word.split_once('=') {
            Some((_, value)) if word.starts_with('-') => Some(vec![value]),
            Some((_, value)) => Some(vec![word, value]),
            None => (!word.starts_with('-')).then(|| vec![word.as_str()]),
        });
        values.flatten().filter(|value| value.len() >= 6).map(String::from).collect()
    }

    /// A word of a command line that was planned from `typed`, as a shell would take it.
    pub fn show(&self, word: &str) -> String {
        if self.unexpanded.iter().any(|typed| typed == word) { word.into() } else { quote(word.as_bytes()) }
    }
}

/// The words of a line of shell, with their quotes. It decides only what is shown, so an odd line costs no more than that.
fn split(text: &str) -> Vec<&str> {
    let (mut closers, mut escaped) = (Vec::new(), false);
    let parts = text.split(|c: char| {
        match (closers.last().copied(), c) {
            _ if std::mem::take(&mut escaped) => {}
            (Some(closer), _) if c == closer => drop(closers.pop()),
            (Some('\''), _) => {}
            (_, '\\') => escaped = true,
            (Some('"'), _) => {}
            (_, '\'' | '"' | '`') => closers.push(c),
            (_, '(') => closers.push(')'),
            (_, '{') => closers.push('}'),
            (inside, _) => return inside.is_none() && c.is_ascii_whitespace(),
        }
        false
    });
    parts.filter(|word| !word.is_empty()).take_while(|word| !word.starts_with('#')).collect()
}

/// A variable's text goes through a real shell, once a run, so that quotes, `~`, `$VAR` and `$(…)` mean what they do there.
fn expand(variable: &str, text: &str, env: &Environment, cwd: &Path) -> Result<Vec<String>> {
    let script = format!("set -e; set -- {text}\nfor word do printf '%s\\0' \"$word\"; done");
    let deadline = Instant::now() + Duration::from_secs(20);
    let output = capture(Shell::here(None, env.search_path())?.running(script), cwd, &env.temp_dir(), 1 << 20, &|| {
        Instant::now() > deadline
    })
    .with_context(|| format!("cannot expand {variable}"))?;
    let why = match output.how {
        Ending::Stopped => "it took over 20 s",
        // The shell's complaint may quote a value.
        _ if text.contains(EXPANDS) => "the shell cannot expand it",
        _ => &output.stderr,
    };
    ensure!(
        output.how == Ending::Exited(0),
        "{variable} is not one line of shell words ({why}). Correct its quoting, and restart par5-mcp."
    );
    Ok(String::from_utf8_lossy(&output.stdout).split_terminator('\0').map(str::to_owned).collect())
}
