//! Words that another shell or an interpreter will run.

use anyhow::Result;

use super::names::{Mention, Piece};
use super::{Level, PASSED_ON, Style};
use crate::template::code::{Code, Language};
use crate::template::guard::{PLAIN, Rule, WORDS};
use crate::template::holes::{Fill, Hole, WORD_BREAK, is_reserved};
use crate::template::program::{Interpreter, Place};
use crate::template::shell::{Part, Word};

impl Level<'_, '_> {
    /// The text that each of these words has to expand to, or `None` where it needs nothing special.
    pub fn code(&mut self, words: &[Word], code: &Code, is_eval: bool) -> Result<Vec<Option<String>>> {
        let Code { skip, language, .. } = *code;
        let is_asked_for = skip == 0 && self.is_only_a_mention(&words[0].parts);
        match (language, words) {
            (Language::Arithmetic, _) => words.iter().for_each(|word| self.guard_arithmetic(&word.parts, true)),
            (_, [_]) if is_asked_for => {}
            // The arguments of such a command are data all the same.
            (Language::Shell | Language::Remote, [_, rest @ ..]) if is_asked_for => self.require_plain(rest),
            (Language::Shell, _) => return self.shell(words, skip, self.style, is_eval),
            (Language::Remote, _) => return self.shell(words, skip, Style::Inline, false),
            (Language::Program(interpreter), [word]) => return Ok(vec![self.program(word, skip, interpreter)?]),
            _ => self.require_plain(words),
        }
        Ok(vec![None; words.len()])
    }

    fn require_plain(&mut self, words: &[Word]) {
        let held = self.carried(words.iter().flat_map(|word| &word.parts));
        self.shared.flow.demand(&PLAIN, PASSED_ON, held);
    }

    /// Code that is nothing but the item is the one way to ask for the item to be run.
    pub fn is_only_a_mention(&self, parts: &[Part]) -> bool {
        let is_blank = |text: &str| text.trim().is_empty();
        match parts {
            [Part::Double(parts)] => self.is_only_a_mention(parts),
            [mention, Part::Text(text)] if is_blank(text) => self.is_only_a_mention(std::slice::from_ref(mention)),
            [Part::Parameter(parameter)] => {
                self.mention(parameter).is_some_and(|it| it.suffix.is_empty() && self.can_move(&it))
            }
            [Part::Single(literal)] => matches!(&self.pieces(literal)[..],
                [Piece::Text(before), Piece::Mention(_), Piece::Text(after)] if before.is_empty() && is_blank(after)),
            _ => false,
        }
    }

    fn shell(&mut self, words: &[Word], skip: usize, style: Style, is_eval: bool) -> Result<Vec<Option<String>>> {
        let mut texts = Vec::new();
        for word in words {
            self.guard_expansions(&word.parts);
            texts.push(self.unquote(&word.parts, true)?);
        }
        let joined = texts.join(WORD_BREAK.encode_utf8(&mut [0; 4]));
        let inherits = self.exports || is_eval && self.reassigns("item");
        // Words that an outer `ssh` or `eval` joins cannot be told from ours, and quotes around several are no script.
        let script = joined.split_at_checked(skip).filter(|_| joined.matches(WORD_BREAK).count() < words.len());
        let script = script.map(|(option, script)| {
            let script = self.shared.nested_script(script, style, self.depth + 1, (self.names.clone(), inherits));
            script.map(|script| option.to_owned() + &script)
        });
        let script = match script {
            Some(Ok(script)) => script,
            Some(Err(error)) if joined.contains("item") || joined.contains("par5_") => return Err(error),
            _ => {
                self.shared.flow.demand(&PLAIN, PASSED_ON, self.shared.flow.mentioned.clone());
                return Ok(vec![None; words.len()]);
            }
        };
        if inherits && joined.contains("item") && self.provide_item() {
            self.shared.flow.variables.entry("item".into()).or_default().extend(self.shared.flow.mentioned.clone());
        }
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
                    self.demand(&PLAIN, PASSED_ON, std::slice::from_ref(part));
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
        let text = self.unquote(&word.parts, false)?;
        if !text.contains(is_reserved) {
            return Ok(None);
        }
        let (option, program) = text.split_at_checked(skip).unwrap_or(("", &text));
        let places = interpreter.places(program);
        let is_pattern = |place: &Place| matches!(place, Place::Text(ends) if ends.contains('['));
        if interpreter != Interpreter::Sed && !places.iter().any(is_pattern) {
            self.guard_paths(&word.parts);
        }
        let (mut places, mut out, mut is_filled) = (places.into_iter(), option.to_owned(), false);
        let needs_no_brackets = matches!(interpreter, Interpreter::Perl | Interpreter::Ruby);
        for mut c in program.chars() {
            let place = if is_reserved(c) { places.next() } else { None };
            if let Some((place, hole)) = place.zip(self.shared.holes.get(c).cloned()) {
                let rule = match (&place, &hole) {
                    (Place::Text(ends), _) => Rule::Without(ends.clone()),
                    (Place::Operand, Hole::Fill(_)) => WORDS,
                    (_, Hole::Fill(_)) if interpreter == Interpreter::Sed => Rule::Digits(","),
                    // Most likely a number that was worked out from a file of that name.
                    (_, Hole::Expansion { .. }) if !needs_no_brackets => Rule::Only("_.-/,"),
                    _ => Rule::Only("_.-"),
                };
                let held = match hole {
                    Hole::Fill(fill) => {
                        let literal = (place == Place::Operand).then_some(if needs_no_brackets { b'\'' } else { b'"' });
                        (c, is_filled) = (self.shared.holes.add(Hole::Fill(Fill { literal, ..fill.clone() }))?, true);
                        [(fill.value, true)].into()
                    }
                    Hole::Expansion { carries, .. } => carries,
                };
                if interpreter != Interpreter::Sed {
                    self.shared.flow.demand(&WORDS, interpreter.danger(), held.clone());
                }
                self.shared.flow.demand(&rule, interpreter.danger(), held);
            }
            out.push(c);
        }
        Ok((is_filled || text.contains("item")).then_some(out))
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
        self.note(mention.field);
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
    let escapes =
        [(r"\n", "\n"), (r"\t", "\t"), (r"\r", "\r"), (r"\'", "'"), (r"\x27", "'"), (r"\047", "'"), ("\\\"", "\"")];
    let decode = |text: &str| escapes.iter().fold(text.to_owned(), |text, (escape, c)| text.replace(escape, c));
    text.split(r"\\").map(decode).collect::<Vec<_>>().join("\\")
}
