//! A run on disk. `docs/record.md` has the format.

mod folder;
mod history;
pub mod journal;
mod outputs;
mod run;
mod store;

pub use folder::{Folder, GUARD_LOCK, Lock, OWNER_LOCK};
pub use outputs::{Outputs, Stream};
pub use run::{Owner, Run, catch_up};
pub use store::Store;
