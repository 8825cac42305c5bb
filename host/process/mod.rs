//! Starting, watching and ending processes. Whatever differs by system is here.
//!
//! The server does not spawn a run's processes itself. A guard does: a second copy of this binary, in a session of its
//! own, that is their parent and adopts their orphans. When its socket closes, however the server died, it ends them all.

#![allow(unsafe_code, reason = "`posix_spawn` with a new session has no safe wrapper")]

mod capture;
mod child;
mod folders;
mod guard;
mod limits;
mod node;
mod output;
mod program;
mod protocol;
mod spawn;
mod step;
mod stopping;
mod supervisor;
mod table;
mod tether;

pub use capture::capture;
pub use folders::{FOLDS_CASE, is_ours, make_private, user_id};
pub use guard::{GUARD_ARGUMENT, Guard, Running};
pub use limits::{is_shortage, slots_allowed, start_thread, survive_file_size_limit};
pub use node::{NODE_ARGUMENT, VERSION, serve_step};
pub use output::unwritable;
pub use program::find_program;
pub use protocol::{Ended, Ending, GRACE, Launch, Route, SHORT_GRACE};
pub use step::lacks_cause;
pub use stopping::end_marked;
pub use supervisor::supervise;
pub use table::ancestors_variable;
pub use tether::Tether;

/// Locks a mutex even if a thread panicked with it: one failed call must not fail every later one.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
