//! Changes to the prompt that several CLIs need.

use crate::Request;

impl Request {
    /// Asks for the output schema in words, for a CLI that has no flag for it. Does nothing without a schema.
    pub fn ask_for_schema(&mut self) {
        if let Some(schema) = self.output_schema.take() {
            self.prompt.push_str("\n\nYour final message must be only a JSON value that matches this JSON Schema:\n");
            self.prompt.push_str(&schema);
        }
    }

    /// Puts a backslash before each `@` that the caller did not write, for a CLI that takes `@path` for a file to
    /// attach. `expands_after` says whether the CLI would, given the character before the `@`.
    ///
    /// Call it after adding to the prompt's end, and before any other change: the host gives the caller's by offset.
    pub fn disarm_at_signs(&mut self, expands_after: fn(char) -> bool) {
        let own: Vec<usize> =
            self.setting("par5.own_at_signs").unwrap_or_default().split(' ').flat_map(str::parse).collect();
        let mut disarmed = String::with_capacity(self.prompt.len());
        for (at, character) in self.prompt.char_indices() {
            let is_live = || {
                self.prompt[at + 1..].starts_with(|next: char| !next.is_ascii_whitespace())
                    && disarmed.chars().next_back().is_none_or(expands_after)
            };
            if character == '@' && is_live() && own.binary_search(&at).is_err() {
                disarmed.push('\\');
            }
            disarmed.push(character);
        }
        self.prompt = disarmed;
    }

    /// Puts a space before a prompt such as `/clear`, which the CLI would run as a command of its own, if an item put
    /// it there. The agent's setting `slash_commands` overrides that. A path such as `/src/main.rs` is left as it is.
    pub fn disarm_slash_command(&mut self) {
        if self.is_stray_command(&self.prompt) {
            self.prompt.insert(0, ' ');
        }
    }

    /// The same for a CLI that trims its prompt before it looks. The space is one of no width, which is not trimmed.
    pub fn disarm_trimmed_slash_command(&mut self) {
        if self.is_stray_command(self.prompt.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}')) {
            self.prompt.insert(0, '\u{200b}');
        }
    }

    fn is_stray_command(&self, text: &str) -> bool {
        let name = text.strip_prefix('/').and_then(|rest| rest.split_whitespace().next());
        let is_meant = self.setting("slash_commands").or(self.setting("par5.own_first_word")) == Some("true");
        name.is_some_and(|name| !name.contains('/')) && !is_meant
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(change: fn(&mut Request), prompt: &str, settings: &[(&str, &str)]) -> String {
        let mut request = Request::sample(prompt, settings);
        change(&mut request);
        request.prompt
    }

    #[test]
    fn the_callers_at_signs_are_known_by_their_byte_offsets() {
        let disarm = |request: &mut Request| request.disarm_at_signs(char::is_whitespace);
        assert_eq!(after(disarm, "@a é @b @c d@e @ f", &[("par5.own_at_signs", "6")]), r"\@a é @b \@c d@e @ f");
    }

    #[test]
    fn a_command_is_disarmed_and_a_path_or_the_callers_own_is_not() {
        let disarm = Request::disarm_slash_command;
        assert_eq!(after(disarm, "/clear all", &[]), " /clear all");
        assert_eq!(after(disarm, "/src/main.rs", &[]), "/src/main.rs");
        assert_eq!(after(disarm, "/review", &[("par5.own_first_word", "true")]), "/review");
        assert_eq!(after(Request::disarm_trimmed_slash_command, "\n /clear", &[]), "\u{200b}\n /clear");
    }
}
