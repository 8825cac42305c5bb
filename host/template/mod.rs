//! Puts an item into a command or a prompt, as data and never as code.
//!
//! A command is studied once (`shell/` finds its words and quotes, `code` finds the words that another shell or an
//! interpreter will run, `rewrite` joins the two) and becomes text with holes. Rendering an item only fills them.

mod code;
mod command;
mod field;
mod guard;
mod holes;
mod javascript;
mod program;
mod prompt;
mod quote;
mod rewrite;
mod shell;

pub use command::{Command, Role, without_items};
pub use field::Field;
pub use prompt::Prompt;
pub use quote::quote;
