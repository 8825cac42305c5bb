//! Which words of a command, and whether its input, are code for some program, and in what language.

mod interpreters;

use std::ops::Range;

use super::program::Interpreter;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    Shell,
    /// For a login shell on another machine, or a server that only takes plain commands.
    Remote,
    Program(Interpreter),
    /// Code whose quoting we do not know.
    Foreign,
    Arithmetic,
}

#[derive(Debug)]
pub struct Code {
    /// More than one where the program joins them with spaces.
    pub words: Range<usize>,
    /// The length of an option that the code is attached to, as in `--command=CODE`.
    pub skip: usize,
    pub language: Language,
}

#[derive(Debug, Default)]
pub struct Reading {
    pub code: Vec<Code>,
    pub input: Option<Language>,
}

const SHELLS: &str = "sh dash bash zsh ksh mksh ash shell";
/// These run a command that is among their arguments.
const WRAPPERS: &str = "sudo doas env time timeout gtimeout nice ionice nohup setsid stdbuf command builtin exec xargs \
    chroot flock taskset unshare nsenter bwrap strace busybox sshpass docker podman nerdctl kubectl oc lxc incus \
    apptainer singularity srun uv poetry pipenv conda micromamba pixi bundle direnv mise caffeinate retry chronic";
/// To these, `ssh` or `bash` among the arguments is a mere word.
const NOT_WRAPPERS: &str = "echo printf grep egrep fgrep rg ag cat ls cp mv rm ln wc test [ [[ for case which man \
    apt apt-get dnf brew systemctl service journalctl pgrep";
/// These hand the value of an option to `sh -c`.
const SHELL_OPTIONS: [(&str, &[&str]); 5] = [
    ("su runuser sg script flock", &["-c", "-lc", "-qc", "-qec", "--command"]),
    ("nix-shell", &["--run", "--command"]),
    ("sbatch", &["--wrap"]),
    ("npx", &["-c", "--call"]),
    ("vagrant gcloud", &["-c", "--command"]),
];
const FOREIGN_OPTIONS: [(&str, &[&str]); 5] = [
    ("fish csh tcsh nu pwsh", &["-c", "-lc", "--command", "-Command"]),
    ("php", &["-r"]),
    ("Rscript R lua luajit julia osascript", &["-e"]),
    ("env", &["-S", "--split-string"]),
    ("git", &["--exec", "foreach"]),
];
/// These make shell commands of their arguments, by rules of their own.
const FOREIGN_COMMANDS: &str = "parallel watch hyperfine tmux alias";
/// These take a script on their input, which must start as its author wrote it.
const JOB_QUEUES: &str = "sbatch qsub bsub at batch crontab";

pub fn among(names: &str, name: &str) -> bool {
    names.split(' ').any(|known| known == name)
}

/// `/usr/bin/python3.12` and `$PYTHON` are both `python`.
pub fn program_name(word: &str) -> String {
    let name = word
        .trim_start_matches("--entrypoint=")
        .rsplit('/')
        .next()
        .unwrap_or(word)
        .trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    name.strip_prefix('$').map_or_else(|| name.to_owned(), str::to_lowercase)
}

/// `words` are without their quotes, and the program's name is at `start`.
pub fn read(words: &[String], start: usize) -> Reading {
    let mut reading = Reading::default();
    if words.iter().any(|word| word == "[[" || word == "]]") {
        for at in (1..words.len() - 1).filter(|&at| among("-eq -ne -lt -le -gt -ge", &words[at])) {
            reading.add(at - 1, 0, Language::Arithmetic);
            reading.add(at + 1, 0, Language::Arithmetic);
        }
    } else if words.get(start).is_some_and(|word| word.contains("]=")) {
        reading.add(start, 0, Language::Foreign);
    } else {
        reading.command(words, start);
    }
    reading
}

impl Reading {
    fn add(&mut self, word: usize, skip: usize, language: Language) {
        self.code.push(Code { words: word..word + 1, skip, language });
    }

    fn add_all(&mut self, words: Range<usize>, language: Language) {
        if !words.is_empty() {
            self.code.push(Code { words, skip: 0, language });
        }
    }

    fn command(&mut self, words: &[String], start: usize) {
        let (found, mut runs) = (self.code.len(), true);
        for at in start..words.len() {
            let name = program_name(&words[at]);
            let takes_only_data = among(NOT_WRAPPERS, &name);
            if !takes_only_data {
                self.program(&name, words, at + 1, runs);
            }
            // Further on, `test` may as well be a container's name, so there the search goes on.
            if self.code.len() > found || takes_only_data && at == start {
                return;
            }
            runs &= !takes_only_data && (at > start || among(WRAPPERS, &name) || words[at].starts_with('$'));
        }
    }

    /// If it is not known that this word `runs`, only `NAME -c CODE` and the like count, which serves for wrappers
    /// that we have never heard of.
    fn program(&mut self, name: &str, words: &[String], from: usize, runs: bool) {
        let (end, mut input) = (words.len(), None);
        let position = |wanted: &dyn Fn(&str) -> bool| (from..end).find(|&at| wanted(&words[at]));
        match (name, Interpreter::named(name)) {
            // In `docker run --entrypoint sh IMAGE -c CODE`, the image comes between.
            _ if among(SHELLS, name)
                && words[..from].iter().rev().take(2).any(|word| word.starts_with("--entrypoint")) =>
            {
                input = self.shell(words, position(&|word| among("-c -ec -lc", word)).unwrap_or(end));
            }
            _ if among(SHELLS, name) => input = self.shell(words, from),
            (_, Some(interpreter)) if runs || !interpreter.takes_bare_program() => {
                input = self.interpreter(interpreter, words, from);
            }
            ("ssh", _) if !runs => self.add_all(from + 1..end, Language::Foreign),
            _ if !runs => {}
            ("ssh" | "autossh", _) => input = self.ssh(words, from),
            ("adb", _) => {
                self.add_all(position(&|word| word == "shell").map_or(end, |at| at + 1)..end, Language::Remote);
            }
            ("find", _) => self.find(words, from),
            ("eval", _) => self.add_all(from..end, Language::Shell),
            ("trap", _) => self.add_all(from..end.min(from + 1), Language::Shell),
            ("let", _) => self.add_all(from..end, Language::Arithmetic),
            _ if among(FOREIGN_COMMANDS, name) => {
                self.add_all(from..position(&|word| word.starts_with(":::")).unwrap_or(end), Language::Foreign);
            }
            _ => {
                self.options(name, words, from);
                input = among(JOB_QUEUES, name).then_some(Language::Foreign);
            }
        }
        self.input = self.input.or(input.filter(|_| runs));
    }

    fn options(&mut self, name: &str, words: &[String], from: usize) {
        for (table, language) in [(SHELL_OPTIONS, Language::Shell), (FOREIGN_OPTIONS, Language::Foreign)] {
            let Some((_, options)) = table.iter().find(|(names, _)| among(names, name)) else { continue };
            for at in from..words.len() {
                let (option, value) = words[at].split_once('=').map_or((&*words[at], None), |(o, v)| (o, Some(v)));
                if options.contains(&option) && (value.is_some() || at + 1 < words.len()) {
                    return match value {
                        Some(_) => self.add(at, option.len() + 1, language),
                        None => self.add(at + 1, 0, language),
                    };
                }
                // What follows their own options is the command that these wrap, whose `-c` is not theirs.
                if among("env flock npx", name) && !option.starts_with('-') && (name != "flock" || at > from + 1) {
                    return;
                }
            }
        }
    }

    fn shell(&mut self, words: &[String], mut at: usize) -> Option<Language> {
        let mut flags = String::new();
        while let Some(option) = words.get(at).filter(|word| word.starts_with(['-', '+'])) {
            let short = if option.starts_with("--") { "" } else { option };
            flags.push_str(short);
            at += 1 + short.matches(['o', 'O']).count() + usize::from(among("--rcfile --init-file", option));
        }
        if flags.contains('c') && at < words.len() {
            self.add(at, 0, Language::Shell);
            return None;
        }
        (flags.contains('s') || words.get(at).is_none_or(|file| file == "/dev/stdin")).then_some(Language::Shell)
    }

    fn ssh(&mut self, words: &[String], mut at: usize) -> Option<Language> {
        let mut has_host = false;
        while let Some(word) = words.get(at) {
            if word.starts_with('-') {
                let takes_value = word.find(|c| "BbcDEeFIiJLlmOoPpQRSWw".contains(c));
                at += usize::from(takes_value == Some(word.len() - 1));
                if words.get(at).is_some_and(|value| value.to_lowercase().contains("command")) {
                    self.add(at, 0, Language::Foreign);
                }
            } else if std::mem::replace(&mut has_host, true) {
                self.add_all(at..words.len(), Language::Remote);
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

    fn find(&mut self, words: &[String], mut at: usize) {
        while let Some(action) = (at..words.len()).find(|&at| among("-exec -execdir -ok -okdir", &words[at])) {
            at = (action..words.len()).find(|&at| words[at] == ";" || words[at] == "+").unwrap_or(words.len());
            if !words[action..at].iter().any(|word| program_name(word) == "find") {
                self.command(&words[..at], action + 1);
            }
        }
    }
}
