//! Lists: what they hold, where they come from, and the names that a server keeps them under.

mod list;

pub use list::{List, MAX_ITEM_BYTES, MAX_ITEMS, MAX_LIST_BYTES, Row};
