//! Which words of a command, and whether its input, are code for some program, and in what language.

use std::ops::Range;

use super::program::Interpreter;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    Shell,
    /// For a login shell on another machine, or a server that only takes plain commands.
    Remote,
    Program(Interpreter),
    /// Code that we do not rewrite: its quoting is unknown, or it may not be code at all.
    Foreign,
    Arithmetic,
}

pub struct Code {
    /// More than one where the program joins them with spaces.
    pub words: Range<usize>,
    /// The length of an option that the code is attached to, as in `--command=CODE`.
    pub skip: usize,
    pub language: Language,
}

#[derive(Default)]
pub struct Reading {
    pub code: Vec<Code>,
    pub input: Option<Language>,
}

const SHELLS: &str = "sh dash bash rbash zsh ksh mksh ash yash";
/// Behind these, a program's name surely is one, so its code can be rewritten. Behind others, the item must be plain.
const WRAPPERS: &str = "sudo doas env time timeout gtimeout nice ionice nohup setsid stdbuf command builtin exec xargs \
    find chroot flock taskset unshare nsenter bwrap strace busybox sshpass docker podman nerdctl kubectl oc lxc incus \
    apptainer singularity srun uv poetry pipenv conda micromamba pixi bundle direnv mise caffeinate retry chronic";
/// To these, `ssh` or `bash` among the arguments is a mere word.
const NOT_WRAPPERS: &str = "echo printf grep egrep fgrep rg ag cat tee ls cp mv rm ln wc test [ for case which man \
    apt apt-get dnf brew systemctl service journalctl pgrep";
/// Programs that take code as the value of one of these options, and else on their input.
const RUNNERS: [(&str, &str, Language); 8] = [
    ("su runuser sg newgrp script flock", "-c -lc -qc -qec --command", Language::Shell),
    ("nix-shell npx vagrant gcloud", "-c --call --run --command", Language::Shell),
    ("sbatch qsub bsub at batch crontab chroot unshare nsenter", "--wrap", Language::Shell),
    ("fish csh tcsh nu pwsh", "-c -lc --command -Command", Language::Foreign),
    ("php", "-r", Language::Foreign),
    ("Rscript R lua luajit julia osascript", "-e", Language::Foreign),
    ("env", "-S --split-string", Language::Foreign),
    ("git", "--exec foreach", Language::Foreign),
];

pub fn among(names: &str, name: &str) -> bool {
    names.split(' ').any(|known| known == name)
}

/// `/usr/bin/python3.12` and `$PYTHON` are both `python`.
pub fn program_name(word: &str) -> String {
    let name = word.trim_start_matches("--entrypoint=").rsplit('/').next().unwrap_or(word);
    match name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
        "$SHELL" => "sh".to_owned(),
        name => name.strip_prefix('$').map_or_else(|| name.to_owned(), str::to_lowercase),
    }
}

/// `words` are without their quotes, and the program's name is at `start`.
pub fn read(words: &[String], start: usize) -> Reading {
    let (mut reading, end) = (Reading::default(), words.len());
    match words.get(start).map_or("", String::as_str) {
        "[[" => {
            for at in (start + 1..end - 1).filter(|&at| among("-eq -ne -lt -le -gt -ge", &words[at])) {
                reading.add(at - 1..at, 0, Language::Arithmetic);
                reading.add(at + 1..at + 2, 0, Language::Arithmetic);
            }
        }
        "let" => reading.add(start + 1..end, 0, Language::Arithmetic),
        "eval" => reading.add(start + 1..end, 0, Language::Shell),
        "trap" => {
            let at = start + 1 + usize::from(words.get(start + 1).is_some_and(|word| word == "--"));
            reading.add(at..end.min(at + 1), 0, Language::Shell);
        }
        "source" | "." if start + 1 < end => reading.input = reading.file(words, start + 1, Language::Foreign),
        "alias" | "compgen" => reading.add(start + 1..end, 0, Language::Foreign),
        program if among(NOT_WRAPPERS, program) => {}
        _ => reading.command(words, start),
    }
    reading
}

impl Reading {
    fn add(&mut self, words: Range<usize>, skip: usize, language: Language) {
        self.code.extend((!words.is_empty()).then_some(Code { words, skip, language }));
    }

    /// Every word may be a program that those before it start, whether or not we have heard of them.
    fn command(&mut self, words: &[String], start: usize) {
        let (mut at, mut runs) = (start, true);
        while at < words.len() {
            let (name, found) = (program_name(&words[at]), self.code.len());
            // Each action of `find` is a command, and a bound on the others keeps the reading linear.
            let ends = |word: &String| (word == ";" || word == "+") && words[start].ends_with("find");
            let end = words[at..].iter().take(256).position(ends).map_or(words.len(), |length| at + length.max(1));
            let input = self.program(&name, &words[..end], at + 1, runs);
            let input = input.map(|language| if runs { language } else { Language::Foreign });
            if self.code.len() > found {
                (self.input, at) = (input, end);
                continue;
            }
            self.input = input.or(self.input);
            let wraps = at > start || among(WRAPPERS, &name) || words[at].starts_with('$');
            runs = among("-exec -execdir -ok -okdir", &words[at])
                || runs && wraps && name != "find" && !among(NOT_WRAPPERS, &name);
            at += 1;
        }
    }

    /// The language of its input. Unless this word surely `runs`, only the likes of `NAME -c CODE` are rewritten.
    fn program(&mut self, name: &str, words: &[String], from: usize, runs: bool) -> Option<Language> {
        let end = words.len();
        let position = |names: &str| (from..end).find(|&at| among(names, &words[at])).unwrap_or(end);
        match (name, Interpreter::named(name)) {
            _ if among(SHELLS, name) => {
                // In `docker run --entrypoint sh IMAGE -c CODE`, the image comes between.
                let is_entry = words[..from].iter().rev().take(2).any(|word| word.starts_with("--entrypoint"));
                return self.shell(words, if is_entry { position("-c -ec -lc") } else { from });
            }
            (_, Some(interpreter)) => return self.interpreter(interpreter, words, from, runs),
            ("ssh" | "autossh", _) if runs && !words[from - 1].starts_with('$') => return self.ssh(words, from),
            ("adb", _) if runs => self.add(position("shell") + 1..end, 0, Language::Remote),
            ("sudo" | "doas", _) => {
                let asks = words[from..].iter().take(3).any(|word| among("-s -i -iu -su --shell --login", word));
                return asks.then_some(Language::Foreign);
            }
            // These make shell commands of their arguments, by rules of their own.
            _ if among("ssh autossh parallel hyperfine tmux", name) || name == "watch" && runs => {
                self.add(from..position("::: ::::"), 0, Language::Foreign);
                return (name == "ssh" || position("--pipe") == end && from == end).then_some(Language::Foreign);
            }
            _ => return self.runner(name, words, from),
        }
        None
    }

    fn runner(&mut self, name: &str, words: &[String], from: usize) -> Option<Language> {
        let &(_, options, language) = RUNNERS.iter().find(|(names, ..)| among(names, name))?;
        for at in (from..words.len()).take(256) {
            let option = words[at].split('=').next().unwrap_or_default();
            if among(options, option) {
                let (at, skip) = if option == words[at] { (at + 1, 0) } else { (at, option.len() + 1) };
                self.add(at..words.len().min(at + 1), skip, language);
                return None;
            }
            // What follows their own options is the command that these wrap, whose `-c` is not theirs.
            if among("env flock npx", name) && !option.starts_with('-') && (name != "flock" || at > from + 1) {
                break;
            }
        }
        (!among("env flock npx git gcloud", name)).then_some(Language::Foreign)
    }

    fn shell(&mut self, words: &[String], mut at: usize) -> Option<Language> {
        let mut flags = String::new();
        while let Some(option) = words.get(at).filter(|word| word.starts_with(['-', '+'])) {
            let short = if option.starts_with("--") { "" } else { option };
            flags.push_str(short);
            at += 1 + short.matches(['o', 'O']).count() + usize::from(among("--rcfile --init-file", option));
        }
        match (flags.contains('c'), at < words.len()) {
            (true, true) => self.add(at..at + 1, 0, Language::Shell),
            // The script is yet to come, as from `xargs`.
            (true, false) => return Some(Language::Foreign),
            _ if flags.contains('s') => return Some(Language::Shell),
            _ => return self.file(words, at, Language::Shell),
        }
        None
    }

    /// A script's file, which may be none, the input or a `<(…)`.
    fn file(&mut self, words: &[String], at: usize, language: Language) -> Option<Language> {
        match words.get(at).map_or("-", String::as_str) {
            "-" | "/dev/stdin" => return Some(language),
            "<(" => self.add(at..at + 1, 0, Language::Foreign),
            path if path.starts_with("/dev/") || path.starts_with("/proc/") => return Some(Language::Foreign),
            _ => {}
        }
        None
    }

    fn interpreter(&mut self, it: Interpreter, words: &[String], mut at: usize, runs: bool) -> Option<Language> {
        let (language, mut has_program, mut operand, mut input) = (Language::Program(it), false, None, None);
        while let Some(word) = words.get(at) {
            at += 1;
            if let Some(option) = it.options().captures(word) {
                let (value, skip) = if option[0].len() < word.len() { (at - 1, option[0].len()) } else { (at, 0) };
                if option.name("code").is_some() {
                    self.add(value..words.len().min(value + 1), skip, language);
                } else if option.name("file").is_some() && skip == 0 {
                    input = self.file(words, value, language);
                }
                (at, has_program) = (value + 1, has_program || option.name("value").is_none());
                if has_program && it == Interpreter::Python {
                    break;
                }
            } else if !word.starts_with('-') || word == "-" {
                operand = operand.or(Some(at - 1));
                // GNU sed takes options after its files too, and a long option that we do not know may have a value.
                if it != Interpreter::Sed && !(words[at - 2].starts_with("--") && words[at - 2].len() > 2) {
                    break;
                }
            }
        }
        match (it, operand) {
            _ if has_program => {}
            (Interpreter::Awk | Interpreter::Sed, Some(at)) => {
                // BSD sed's `-i ''`
                let at = at + usize::from(words[at].is_empty() && at + 1 < words.len());
                self.add(at..at + 1, 0, if runs { language } else { Language::Foreign });
            }
            _ => input = self.file(words, operand.unwrap_or(words.len()), language),
        }
        input
    }

    fn ssh(&mut self, words: &[String], mut at: usize) -> Option<Language> {
        let mut has_host = false;
        while let Some(word) = words.get(at) {
            if word.starts_with('-') {
                at += usize::from(word.find(|c| "BbcDEeFIiJLlmOoPpQRSWw".contains(c)) == Some(word.len() - 1));
                if words.get(at).is_some_and(|value| value.to_lowercase().contains("command")) {
                    self.add(at..at + 1, 0, Language::Foreign);
                }
            } else if std::mem::replace(&mut has_host, true) {
                self.add(at..words.len(), 0, Language::Remote);
                let remote: Vec<String> = words[at..].join(" ").split_whitespace().map(str::to_owned).collect();
                let last = remote.iter().rposition(|word| word == "&&" || word.ends_with(';')).map_or(0, |at| at + 1);
                // A chain of hops is followed no further, which bounds the recursion.
                let hops = remote.iter().any(|word| program_name(word).ends_with("ssh"));
                return if hops { Some(Language::Foreign) } else { read(&remote, last).input };
            }
            at += 1;
        }
        Some(Language::Shell)
    }
}
