//! JavaScript's template literals, which write a variable of the program's own just as we write the item.

use std::sync::LazyLock;

use regex::Regex;

use super::shell::{self, Part};

/// `const item`, `item =>`, or a function's parameter.
static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x-u)
        \b(const|let|var)\s+([\[{][\w\s,]*)?\bitem\b
        | (^|[\s(,=])item\s*=>
        | [(,]\s*item\s*(,[\w\s,]*)?\)\s*=>
        | \bfunction\s*\w*\s*\(([\w\s,]*,)?\s*item\b";
    Regex::new(pattern).expect("the pattern is valid")
});
static MENTION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?-u)\\?(\$\{item\b)").expect("the pattern is valid"));

/// Escapes each `${item…}` between backticks, in text that the shell leaves alone and that declares `item`.
pub fn spare_own_variable(command: &str) -> String {
    let mut spared = command.to_owned();
    let Some(Ok(syntax)) = command.contains('`').then(|| shell::scan(command)) else { return spared };
    let mut literals = Vec::new();
    for simple in &syntax.commands {
        let words = simple.words.iter().map(|word| (&word.span, &word.parts));
        let documents = simple.here_documents.iter().map(|document| (&document.span, &document.body));
        let is_literal = |parts: &[Part]| matches!(parts, [Part::Single(text)] if DECLARATION.is_match(text));
        literals.extend(words.chain(documents).filter(|(_, parts)| is_literal(parts)).map(|(span, _)| span.clone()));
    }
    literals.sort_by_key(|span| std::cmp::Reverse(span.start));
    for span in literals {
        let mut pieces: Vec<_> = command[span.clone()].split('`').map(str::to_owned).collect();
        for template in pieces.iter_mut().skip(1).step_by(2) {
            *template = MENTION.replace_all(template, r"\$1").into_owned();
        }
        spared.replace_range(span, &pieces.join("`"));
    }
    spared
}
