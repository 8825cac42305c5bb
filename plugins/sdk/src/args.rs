//! A command line made of the adapter's flags and the user's, with none given twice: some CLIs refuse a repeated
//! flag, and others turn its value into a list.

/// One flag of a CLI, by all its spellings. The first is the one that gets written.
#[derive(Clone, Copy)]
pub enum Flag {
    /// Takes no value.
    Switch(&'static [&'static str]),
    /// Takes one value.
    Value(&'static [&'static str]),
    /// Takes every word up to the next flag.
    List(&'static [&'static str]),
}

impl Flag {
    fn names(self) -> &'static [&'static str] {
        let (Self::Switch(names) | Self::Value(names) | Self::List(names)) = self;
        names
    }

    /// How many of `words` this flag takes up, if they start with it.
    fn span(self, words: &[String]) -> Option<usize> {
        let (word, after) = words.split_first()?;
        self.names().iter().find_map(|name| {
            let joined = word.strip_prefix(name)?;
            match (self, joined) {
                (Self::Switch(_), "") => Some(1),
                (_, "") => {
                    let values = after.iter().take_while(|word| !word.starts_with('-')).count();
                    Some(1 + if matches!(self, Self::Value(_)) { values.min(1) } else { values })
                }
                (Self::Value(_), _) if name.len() == 2 => Some(1),
                _ => joined.starts_with('=').then_some(1),
            }
        })
    }
}

/// The adapter's words, then the user's.
pub struct Args {
    ours: Vec<String>,
    theirs: Vec<String>,
}

impl Args {
    pub fn new(users: &[String]) -> Self {
        Self { ours: Vec::new(), theirs: users.to_vec() }
    }

    /// Adds words, whatever the user gave.
    pub fn add(&mut self, words: &[&str]) {
        self.ours.extend(words.iter().map(|&word| word.to_owned()));
    }

    /// Adds a flag unless the user gave it.
    pub fn prefer(&mut self, flag: Flag, values: &[&str]) {
        if !self.has(flag) {
            self.add(&flag.names()[..1]);
            self.add(values);
        }
    }

    /// Adds a flag in place of the user's.
    pub fn force(&mut self, flag: Flag, values: &[&str]) {
        self.remove(flag);
        self.prefer(flag, values);
    }

    /// Whether the user gave this flag.
    pub fn has(&self, flag: Flag) -> bool {
        self.find(flag).is_some()
    }

    /// The value that the user gave a flag that takes one.
    pub fn value(&self, flag: Flag) -> Option<&str> {
        match &self.theirs[self.find(flag)?] {
            [joined] => flag.names().iter().find_map(|name| Some(joined.strip_prefix(name)?.trim_start_matches('='))),
            words => words.last().map(String::as_str),
        }
    }

    /// Takes a flag and its values out of the user's words.
    pub fn remove(&mut self, flag: Flag) {
        while let Some(range) = self.find(flag) {
            self.theirs.drain(range);
        }
    }

    fn find(&self, flag: Flag) -> Option<std::ops::Range<usize>> {
        (0..self.theirs.len()).find_map(|at| Some(at..at + flag.span(&self.theirs[at..])?))
    }
}

impl From<Args> for Vec<String> {
    fn from(args: Args) -> Self {
        [args.ours, args.theirs].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const YES: Flag = Flag::Switch(&["--yes", "-y"]);
    const MODEL: Flag = Flag::Value(&["--model", "-m"]);
    const TOOLS: Flag = Flag::List(&["--tools"]);

    fn users(line: &str) -> Args {
        Args::new(&line.split(' ').map(String::from).collect::<Vec<_>>())
    }

    fn line(args: Args) -> String {
        Vec::from(args).join(" ")
    }

    #[test]
    fn a_value_is_found_in_every_spelling() {
        for given in ["--model big", "--model=big", "-m big", "-mbig", "-m=big", "-y --model big more"] {
            assert_eq!(users(given).value(MODEL), Some("big"), "{given}");
        }
    }

    #[test]
    fn a_longer_flag_is_another_flag() {
        let args = users("--models big --yes-really -yq");
        assert!(!args.has(MODEL) && !args.has(YES));
    }

    #[test]
    fn a_flag_is_removed_each_time_with_its_own_values_alone() {
        let mut args = users("-y a --tools b c -m d e --model=f --model --kept");
        for flag in [YES, TOOLS, MODEL] {
            args.remove(flag);
        }
        assert_eq!(line(args), "a e --kept");
    }

    #[test]
    fn prefer_yields_to_the_user_and_force_does_not() {
        let mut args = users("-m theirs --tools Bash");
        args.prefer(MODEL, &["ours"]);
        args.prefer(YES, &[]);
        args.force(TOOLS, &["Read"]);
        assert_eq!(line(args), "--yes --tools Read -m theirs");
    }
}
