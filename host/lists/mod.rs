//! Lists: what they hold, where they come from, and the names that a server keeps them under.

mod cells;
mod columns;
mod file;
mod header;
mod json;
mod list;
mod printed;
mod records;
mod shelf;
mod table;
#[cfg(test)]
mod tests;
mod text;

pub use file::{parse, read_file};
pub use list::{List, MAX_ITEMS, MAX_LIST_BYTES, Row};
pub use printed::printed_items;
pub use shelf::{Kept, Shelf};
