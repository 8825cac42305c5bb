//! Commands that need no shell, which is much of the cost of a short item.

use anyhow::Result;

use super::{Outer, Rewriter, Style};
use crate::template::code::among;
use crate::template::holes::Text;
use crate::template::shell::{self, Part};

/// The keywords and builtins of dash, bash and busybox, any of which may be `sh`. A program of the same name may differ.
const OF_THE_SHELL: &str = ". : [ [[ ]] ! { } alias bg bind break builtin caller case cd chdir command compgen complete \
    compopt continue coproc declare dirs disown do done echo elif else enable esac eval exec exit export false fc fg fi \
    for function getopts hash help history if in jobs kill let local logout mapfile popd printf pushd pwd read \
    readarray readonly return select set shift shopt source suspend test then time times trap true type typeset ulimit \
    umask unalias unset until wait while";

impl Rewriter<'_> {
    /// The arguments, if the script is one simple command that has nothing to expand but the item.
    pub fn direct(&mut self, script: &str) -> Result<Option<Vec<Text>>> {
        let syntax = shell::scan(script)?;
        let [command] = &syntax.commands[..] else { return Ok(None) };
        let Some(program) = command.words.first().map(shell::Word::text) else { return Ok(None) };
        let expands = |part: &Part| match part {
            Part::Text(text) => text.contains(['*', '?', '[', '~', '$', '\\']) || text.replace("{}", "").contains('{'),
            Part::Ansi(_) => true,
            _ => false,
        };
        if !command.then.is_empty()
            || !command.redirections.is_empty()
            || command.start() > 0
            || program.is_empty()
            || program.contains(['$', '%'])
            || among(OF_THE_SHELL, &program)
            || command.words.iter().flat_map(|word| &word.parts).any(expands)
            // The shell would export our assignment to a variable that it inherited.
            || self.fields.keys().any(|name| (self.is_set)(name))
            // bash would find a function of that name in the environment, or in the file that this names.
            || [&format!("BASH_FUNC_{program}%%"), "BASH_ENV"].into_iter().any(self.is_set)
        {
            return Ok(None);
        }
        let mut level = self.level(&syntax, Style::Variables, 0, Outer::default());
        level.foreign_names = super::names::of_program(command);
        let mut arguments = Vec::new();
        let reading = level.read(command);
        for (word, code) in command.words.iter().zip(level.code_words(command, &reading)?) {
            arguments.push(code.map_or_else(|| level.unquote(&word.parts, false), Ok)?);
        }
        Ok(arguments.iter().map(|argument| self.holes.finish(argument)).collect())
    }
}
