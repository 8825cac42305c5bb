//! What differs by system. Outside this folder and `process/`, no code calls Unix.

#![allow(unsafe_code, reason = "`posix_spawn` with a new session, and signals' dispositions, have no safe wrapper")]

pub mod files;
mod folders;
mod helper;
mod limits;
mod private;
mod signals;
pub mod spawn;
mod streams;
pub mod table;

/// Paths as bytes, and reading at an offset.
pub use std::os::unix::ffi::{OsStrExt, OsStringExt};
pub use std::os::unix::fs::FileExt;

pub use folders::{FOLDS_CASE, is_ours, make_private, user_id};
pub use helper::{adopt_orphans, become_helper, end_group, helper, lead_group, note_origin};
pub use limits::{is_shortage, processor_time, slots_allowed, start_thread, survive_file_size_limit};
pub use private::{close_to_others, open_private};
pub use signals::{Signal, on_signals, suspend_self};
pub use streams::{stderr, stdin, stdout};
pub use table::ancestors_variable;

/// Locks a mutex even if a thread panicked with it: one failed call must not fail every later one.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
