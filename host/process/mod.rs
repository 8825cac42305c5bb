//! Starting, watching and ending processes.
//!
//! A run's owner does not spawn its processes itself. A guard does: another copy of this binary, in a session of its own,
//! that is their parent and adopts their orphans. When its socket closes, however the owner died, it ends them all.

mod capture;
mod guard;
mod handle;
mod line;
mod program;
mod protocol;
mod remote;
mod shell;
mod stopping;

pub use capture::capture;
pub use guard::{supervise, unwritable};
pub use handle::{GUARD_ARGUMENT, Guard, Runner, Running, cannot_start};
pub use line::Line;
pub use program::find_program;
pub use protocol::{Ended, Ending, GRACE, Launch, Route, SHORT_GRACE};
pub use remote::{NODE_ARGUMENT, Tether, VERSION, lacks_cause, serve_node};
pub use shell::Shell;
pub use stopping::end_marked;
