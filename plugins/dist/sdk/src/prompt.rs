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

    /// Puts a space before a prompt such as `/clear`, which the CLI would run as a command of its own, unless the
    /// agent has the setting `slash_commands = "true"`. A path such as `/src/main.rs` is left as it is.
    pub fn disarm_slash_command(&mut self) {
        let name = self.prompt.strip_prefix('/').and_then(|rest| rest.split_whitespace().next());
        if name.is_some_and(|name| !name.contains('/')) && self.setting("slash_commands") != Some("true") {
            self.prompt.insert(0, ' ');
        }
    }
}
