//! Where on its command line an interpreter takes a program's text.

use super::{Language, Reading, among};
use crate::template::program::Interpreter;

impl Reading {
    pub(super) fn interpreter(
        &mut self,
        interpreter: Interpreter,
        words: &[String],
        mut at: usize,
    ) -> Option<Language> {
        let language = Language::Program(interpreter);
        let options = interpreter.options();
        let (mut has_program, mut operand) = (false, None);
        while let Some(word) = words.get(at) {
            at += 1;
            if !word.starts_with('-') || word == "-" {
                operand = operand.or(Some(at - 1));
                // GNU sed takes options after its files too.
                if interpreter == Interpreter::Sed {
                    continue;
                }
                break;
            }
            let Some((kind, length)) = options.classify(word) else { continue };
            let attached = length < word.len();
            if kind == OptionKind::Code && (attached || at < words.len()) {
                self.add(at - usize::from(attached), if attached { length } else { 0 }, language);
            }
            has_program |= kind != OptionKind::Value;
            at += usize::from(!attached);
            if has_program && interpreter == Interpreter::Python {
                break;
            }
        }
        match operand {
            _ if has_program => None,
            Some(operand) if interpreter.takes_bare_program() => {
                // BSD sed's `-i ''`
                let skipped = words[operand].is_empty() && operand + 1 < words.len();
                self.add(operand + usize::from(skipped), 0, language);
                None
            }
            _ => operand.is_none_or(|operand| words[operand] == "-").then_some(language),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum OptionKind {
    Code,
    /// Names a file or module to run instead.
    File,
    Value,
}

/// An interpreter's options that take a value, short and long, by kind.
struct Options {
    kinds: [(OptionKind, &'static str, &'static str); 3],
    /// Letters after which the rest of the word is a value, as in `-i.bak`.
    attached: &'static str,
}

impl Options {
    /// The kind, and where in the word an attached value would start.
    fn classify(&self, word: &str) -> Option<(OptionKind, usize)> {
        if let Some(long) = word.strip_prefix("--") {
            let name = long.split('=').next().filter(|name| !name.is_empty())?;
            let (kind, ..) = self.kinds.iter().find(|(_, _, names)| among(names, name))?;
            return Some((*kind, "--=".len() + name.len()));
        }
        // Node's `-pe` is one option.
        let word = word.strip_prefix("-p").filter(|rest| *rest == "e").map_or(word, |_| "-_e");
        let mut letters = word.char_indices().take_while(|(_, letter)| !self.attached.contains(*letter));
        letters.find_map(|(at, letter)| {
            self.kinds.iter().find(|(_, letters, _)| letters.contains(letter)).map(|(kind, ..)| (*kind, at + 1))
        })
    }
}

impl Interpreter {
    pub(super) fn takes_bare_program(self) -> bool {
        matches!(self, Self::Awk | Self::Sed)
    }

    fn options(self) -> Options {
        use OptionKind::{Code, File, Value};
        let (code, file, value, attached) = match self {
            Self::Awk => (("e", "source"), ("fE", "file"), ("vFi", "assign field-separator include"), ""),
            Self::Sed => (("e", "expression"), ("f", "file"), ("l", "line-length"), "i"),
            Self::Python => (("c", ""), ("m", ""), ("WX", ""), ""),
            Self::Node => (("ep", "eval print"), ("", ""), ("r", "require import input-type"), ""),
            Self::Perl => (("eE", ""), ("", ""), ("I", ""), "iMmFxCd"),
            Self::Ruby => (("e", ""), ("", ""), ("rICE", ""), "iFxW"),
        };
        Options { kinds: [(Code, code.0, code.1), (File, file.0, file.1), (Value, value.0, value.1)], attached }
    }
}
