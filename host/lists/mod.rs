//! Lists: what they hold, where they come from, and the names that a server keeps them under.

mod columns;
mod file;
mod header;
mod json;
mod list;
mod records;
mod table;
#[cfg(test)]
mod tests;
mod text;

pub use file::{Parsed, parse, read_file};
pub use list::{List, MAX_ITEM_BYTES, MAX_ITEMS, MAX_LIST_BYTES, Row};
