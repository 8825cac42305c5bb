//! Words that another shell or an interpreter will run.

use anyhow::Result;

use super::names::{Mention, Piece};
use super::{Level, Style};
use crate::template::code::Language;
use crate::template::guard::PLAIN;
use crate::template::holes::{Fill, Hole, WORD_BREAK, is_reserved};
use crate::template::program::{Interpreter, Place};
use crate::template::shell::{Part, Word};

const PASSED_ON: &str = "another shell could read as code. Pass it as an argument: sh -c '… \"$1\" …' sh $item";

impl Level<'_, '_> {
    /// The text that each of these words has to expand to, or `None` where it needs nothing special.
    pub fn code(&mut self, words: &[Word], skip: usize, language: Language) -> Result<Vec<Option<String>>> {
        let is_asked_for = |word: &Word| skip == 0 && self.is_only_a_mention(&word.parts);
        match (language, words) {
            (Language::Arithmetic, _) => words.iter().for_each(|word| self.guard_arithmetic(&word.parts)),
            (Language::Shell | Language::Remote, [first, rest @ ..]) if is_asked_for(first) => {
                // The arguments of such a command are data all the same.
                self.guard(rest.iter().flat_map(|word| self.carried(&word.parts)).collect(), &PLAIN, PASSED_ON);
            }
            (_, [word]) if is_asked_for(word) => {}
            (Language::Shell, _) => return self.shell(words, skip, self.style),
            (Language::Remote, _) => return self.shell(words, skip, Style::Inline),
            (Language::Program(interpreter), [word]) => return Ok(vec![self.program(word, skip, interpreter)?]),
            _ => self.guard(words.iter().flat_map(|word| self.carried(&word.parts)).collect(), &PLAIN, PASSED_ON),
        }
        Ok(vec![None; words.len()])
    }

    /// Code that is nothing but the item is the one way to ask for the item to be run.
    fn is_only_a_mention(&self, parts: &[Part]) -> bool {
        let is_blank = |text: &str| text.trim().is_empty();
        match parts {
            [Part::Double(parts)] => self.is_only_a_mention(parts),
            [mention, Part::Text(text)] if is_blank(text) => self.is_only_a_mention(std::slice::from_ref(mention)),
            [Part::Parameter(parameter)] => self.mention(parameter).is_some_and(|mention| mention.suffix.is_empty()),
            [Part::Single(literal)] => matches!(&self.pieces(literal)[..],
                [Piece::Text(before), Piece::Mention(_), Piece::Text(after)] if before.is_empty() && is_blank(after)),
            _ => false,
        }
    }

    fn shell(&mut self, words: &[Word], skip: usize, style: Style) -> Result<Vec<Option<String>>> {
        let mut texts = Vec::new();
        for word in words {
            self.guard_expansions(&word.parts);
            texts.push(self.unquote(&word.parts, true)?);
        }
        let joined = texts.join(WORD_BREAK.encode_utf8(&mut [0; 4]));
        let mentions = joined.contains("item") || joined.contains("par5_");
        // Words that an outer `ssh` or `eval` joins cannot be told from ours, and quotes around several are no script.
        if !mentions || joined.matches(WORD_BREAK).count() >= words.len() || !joined.is_char_boundary(skip) {
            if mentions {
                self.guard(words.iter().flat_map(|word| self.carried(&word.parts)).collect(), &PLAIN, PASSED_ON);
            }
            return Ok(vec![None; words.len()]);
        }
        let (option, script) = joined.split_at(skip);
        let script = option.to_owned() + &self.shared.nested_script(script, style, self.depth + 1, &self.names)?;
        if script.split(WORD_BREAK).count() != words.len() {
            let mut texts = vec![Some(String::new()); words.len()];
            texts[0] = Some(script.replace(WORD_BREAK, " "));
            return Ok(texts);
        }
        // An unchanged word keeps its globs and its tilde. One with `\$item` in single quotes is the inner shell's.
        let pairs = script.split(WORD_BREAK).zip(&texts);
        Ok(pairs.map(|(new, old)| (new != old || old.contains("item")).then(|| new.to_owned())).collect())
    }

    /// What this shell works out from the item and pastes into a script is beyond our quoting.
    fn guard_expansions(&mut self, parts: &[Part]) {
        for part in parts {
            match part {
                Part::Double(parts) => self.guard_expansions(parts),
                Part::Parameter(parameter)
                    if self.mention(parameter).is_some_and(|mention| self.can_move(&mention)) => {}
                Part::Parameter(_) | Part::Substitution { .. } => {
                    self.guard(self.carried(std::slice::from_ref(part)), &PLAIN, PASSED_ON);
                }
                _ => {}
            }
        }
    }

    /// Whether an inner shell would expand it just as this one does.
    fn can_move(&self, mention: &Mention) -> bool {
        !self.reassigns(&mention.parameter.name) && !mention.parameter.operation_text().contains(['$', '`', '\'', '"'])
    }

    fn program(&mut self, word: &Word, skip: usize, interpreter: Interpreter) -> Result<Option<String>> {
        if self.carried(&word.parts).is_empty() {
            return Ok(None);
        }
        let text = self.unquote(&word.parts, false)?;
        let (option, program) = text.split_at_checked(skip).unwrap_or(("", &text));
        let mut places = interpreter.places(program).into_iter();
        let mut out = option.to_owned();
        for mut c in program.chars() {
            let place = if is_reserved(c) { places.next() } else { None };
            if let Some((place, hole)) = place.zip(self.shared.holes.get(c).cloned()) {
                let (values, rules) = match hole {
                    Hole::Fill(fill) => {
                        let values = vec![fill.value.clone()];
                        let literal = (place == Place::Operand).then(|| interpreter.quote());
                        c = self.shared.holes.add(Hole::Fill(Fill { literal, ..fill }))?;
                        (values, interpreter.rules(program, &place))
                    }
                    Hole::Expansion { carries, .. } if matches!(place, Place::Text(_)) => {
                        (carries, interpreter.rules(program, &place))
                    }
                    // Most likely a number that was worked out from a file of that name.
                    Hole::Expansion { carries, .. } => (carries, vec![PLAIN]),
                };
                for rule in rules {
                    self.guard(values.clone(), &rule, &interpreter.danger());
                }
            }
            out.push(c);
        }
        Ok(Some(out))
    }

    /// What the parts expand to, with holes. Mentions are left as text `for_a_shell`, which will find them in its turn.
    pub fn unquote(&mut self, parts: &[Part], for_a_shell: bool) -> Result<String> {
        let mut out = String::new();
        for part in parts {
            match part {
                Part::Text(text) => out.push_str(text),
                Part::Escaped('\n') => {}
                Part::Escaped(c) => out.push(*c),
                Part::Ansi(text) => out.push_str(&self.unquote(&[Part::Single(decode_ansi(text))], for_a_shell)?),
                Part::Double(parts) => out.push_str(&self.unquote(parts, for_a_shell)?),
                Part::Single(literal) if for_a_shell => out.push_str(literal),
                Part::Single(literal) => {
                    for piece in self.pieces(literal) {
                        out.push_str(&match piece {
                            Piece::Text(text) => text,
                            Piece::Mention(mention) => self.unquote_mention(mention, false)?,
                        });
                    }
                }
                Part::Parameter(parameter) if let Some(mention) = self.mention(parameter) => {
                    out.push_str(&self.unquote_mention(mention, for_a_shell)?);
                }
                _ => out.push(self.expansion_hole(part)?),
            }
        }
        Ok(out)
    }

    fn unquote_mention(&mut self, mention: Mention, for_a_shell: bool) -> Result<String> {
        self.shared.mentions_item = true;
        let text = match mention.value {
            _ if for_a_shell && self.can_move(&mention) => mention.parameter.written,
            Some(value) => self.shared.holes.add(Hole::Fill(value.into()))?.to_string(),
            None => self.expansion_hole(&Part::Parameter(mention.parameter))?.to_string(),
        };
        Ok(text + &mention.suffix)
    }

    fn expansion_hole(&mut self, part: &Part) -> Result<char> {
        let (source, carries) = (self.source(part)?, self.carried(std::slice::from_ref(part)));
        self.shared.holes.add(Hole::Expansion { source, depth: self.depth, carries })
    }
}

/// The escapes of `$'…'` that people write in scripts.
fn decode_ansi(text: &str) -> String {
    let halves = text.split(r"\\").map(|text| {
        text.replace(r"\n", "\n").replace(r"\t", "\t").replace(r"\r", "\r").replace(r"\'", "'").replace("\\\"", "\"")
    });
    halves.collect::<Vec<_>>().join("\\")
}
