//! The file, the environment and the defaults, resolved into checked values.

mod environment;
mod file;
mod settings;

pub use environment::Environment;
pub use file::{Access, LauncherKind, Worktree};
pub use settings::{Agent, Args, Keep, MAX_CONCURRENCY, Settings, Wait, unless_zero};
