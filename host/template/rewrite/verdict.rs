//! Gives `pytest | tail -5`, in a check, the exit status of `pytest`.
//!
//! The status leaves the pipeline on descriptor 8 while the output goes on by 9, which any POSIX shell can do. Each
//! viewer's input is read to its end, or `head` would kill the program, and that is why `pipefail` will not do.

use super::Edits;
use crate::template::code::{among, program_name};
use crate::template::shell::Simple;

pub fn edits(commands: &[Simple]) -> Edits {
    let mut edits = Edits::new();
    let mut insert = |at: usize, text: &str| edits.push((at..at, text.to_owned()));
    for (last, command) in commands.iter().enumerate().filter(|(_, command)| !command.is_piped()) {
        let is_viewer = |at: &usize| commands[at - 1].is_piped() && only_shows(&commands[*at]);
        let Some(first) = (1..=last).rev().take_while(is_viewer).last().filter(|_| counts(&commands[last..])) else {
            continue;
        };
        insert(command.pipeline, "{ { { ( ");
        insert(commands[first - 1].span.end, " ) 8>&- 9>&-; echo $? >&8; }");
        for viewer in &commands[first..=last] {
            insert(viewer.span.start, "{ ");
            insert(viewer.span.end, " || :; cat >/dev/null; }");
        }
        insert(command.span.end, " >&9; } 8>&1 | ( read -r par5_status; exit \"${par5_status:-1}\" ); } 9>&1");
    }
    edits
}

fn only_shows(command: &Simple) -> bool {
    let mut names = command.words.iter().filter(|word| word.assigns().is_none()).map(|word| program_name(&word.text()));
    names.find(|name| !among("sudo command env busybox", name)).is_some_and(|name| among("tail head tee cat", &name))
}

/// Whether the status of the first command is that of the script, or decides how it goes on.
fn counts(commands: &[Simple]) -> bool {
    let closers = commands[1..].iter().take_while(|command| command.closes()).count();
    let is_last = commands
        .get(closers + 1)
        .is_none_or(|next| next.words.first().is_some_and(|word| among("else elif", &word.text())));
    // Before the end, `yes | head >file` makes a file and shows nothing.
    let makes_file = commands[0].runs("head") && commands[0].redirected(">").any(|_| true);
    let ends_plainly =
        commands[..=closers].iter().all(|command| !command.is_piped() && !among("& pattern", command.then));
    ends_plainly && (is_last || among("&& ||", commands[closers].then) && !makes_file)
}
