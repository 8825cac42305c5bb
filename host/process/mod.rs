//! Starting, watching and ending processes.
//!
//! The server does not spawn a run's processes itself. A guard does: a second copy of this binary, in a session of its
//! own, that is their parent and adopts their orphans. When its socket closes, however the server died, it ends them all.

mod capture;
mod child;
mod guard;
mod node;
mod output;
mod program;
mod protocol;
mod shell;
mod step;
mod stopping;
mod supervisor;
mod tether;

pub use capture::capture;
pub use guard::{GUARD_ARGUMENT, Guard, Running};
pub use node::{NODE_ARGUMENT, VERSION, serve_step};
pub use output::unwritable;
pub use program::find_program;
pub use protocol::{Ended, Ending, GRACE, Launch, Route, SHORT_GRACE};
pub use shell::Shell;
pub use step::lacks_cause;
pub use stopping::end_marked;
pub use supervisor::supervise;
pub use tether::Tether;
