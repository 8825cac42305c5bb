//! Lists: what they hold, where they come from, and the names that a server keeps them under.

mod columns;
mod file;
mod formula;
mod header;
mod json;
mod list;
mod records;
mod shelf;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod workbook;

pub use file::{Parsed, Reading};
pub use formula::without_formula;
pub use json::with_fields;
pub use list::{List, MAX_ITEMS, MAX_LIST_BYTES, Row};
pub use shelf::{Kept, Shelf};
pub use text::plain_items;
