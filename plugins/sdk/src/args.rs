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
