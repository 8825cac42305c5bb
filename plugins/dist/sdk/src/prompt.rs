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

    /// Puts a space before a prompt such as `/clear`, which the CLI would run as a command of its own, if an item put
    /// it there. The agent's setting `slash_commands` overrides that. A path such as `/src/main.rs` is left as it is.
    pub fn disarm_slash_command(&mut self) {
        let name = self.prompt.strip_prefix('/').and_then(|rest| rest.split_whitespace().next());
        let is_meant = self.setting("slash_commands").or(self.setting("par5.own_first_word")) == Some("true");
        if name.is_some_and(|name| !name.contains('/')) && !is_meant {
            self.prompt.insert(0, ' ');
        }
    }
}
