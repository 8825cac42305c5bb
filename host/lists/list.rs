//! A list's items, packed so that a million of them cost little more than their bytes.

use std::collections::HashSet;

use anyhow::{Result, ensure};

pub const MAX_ITEMS: usize = 1_000_000;
pub const MAX_LIST_BYTES: usize = 256 << 20;
pub const MAX_ITEM_BYTES: usize = 1 << 20;
/// Empty cells cost memory too, and a few wide rows can make many of them.
const MAX_CELLS: usize = 50_000_000;

/// Items are bytes, because a file name need not be UTF-8. A list made from a table keeps every cell of each row.
#[derive(Debug, Default, PartialEq)]
pub struct List {
    columns: Vec<String>,
    item_column: usize,
    /// How many of the last columns are an earlier run's results, and not the list's own.
    pub lent: usize,
    bytes: Vec<u8>,
    /// Where each cell ends in `bytes`, row after row.
    ends: Vec<u32>,
}

/// One item, with all that a template may ask about it.
#[derive(Debug)]
pub struct Row<'a> {
    /// From 1.
    pub index: usize,
    pub item: &'a [u8],
    /// One for each of the list's columns; a plain list has the item alone.
    pub cells: Vec<&'a [u8]>,
    pub is_sample: bool,
}

impl<'a> Row<'a> {
    /// A made-up row with `item` in every cell, for trying a template out.
    pub fn sample(item: &'a [u8], columns: usize) -> Self {
        Self { index: 1, item, cells: vec![item; columns.max(1)], is_sample: true }
    }
}

impl List {
    /// An empty list of rows, whose item is the cell in `item_column`. With no columns, it is a plain list.
    pub fn table(columns: Vec<String>, item_column: usize) -> Self {
        Self { columns, item_column, ..Self::default() }
    }

    pub fn from_items(items: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<Self> {
        let mut list = Self::default();
        for item in items {
            list.push(&[item])?;
        }
        Ok(list)
    }

    /// Adds a row, within the limits. Missing cells are empty.
    pub fn push(&mut self, cells: &[impl AsRef<[u8]>]) -> Result<()> {
        let index = self.len() + 1;
        let size: usize = cells.iter().map(|cell| cell.as_ref().len()).sum();
        ensure!(index <= MAX_ITEMS, "a list holds at most 1,000,000 items. Split it into several lists.");
        ensure!(index * self.width() <= MAX_CELLS, "a list holds at most 50,000,000 cells. Drop some columns.");
        ensure!(cells.len() <= self.width(), "item {index} has {} cells for {} columns.", cells.len(), self.width());
        ensure!(
            size <= MAX_ITEM_BYTES,
            "item {index} has {size} bytes, and the limit is 1 MiB an item. Save it to a file and list the path."
        );
        ensure!(
            self.bytes.len() + size <= MAX_LIST_BYTES,
            "a list holds at most 256 MiB, which item {index} exceeds. Split it into several lists."
        );
        for column in 0..self.width() {
            self.bytes.extend(cells.get(column).map_or(&[][..], AsRef::as_ref));
            self.ends.push(self.bytes.len() as u32);
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.ends.len() / self.width()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// Empty unless the list was made from a table.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    pub fn item_column(&self) -> usize {
        self.item_column
    }

    /// Indexes start at 1, here as in every reply.
    pub fn item(&self, index: usize) -> &[u8] {
        self.cell(index, self.item_column)
    }

    pub fn items(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.len()).map(|position| self.item(position + 1))
    }

    pub fn row(&self, index: usize) -> Row<'_> {
        let cells = (0..self.width()).map(|column| self.cell(index, column)).collect();
        Row { index, item: self.item(index), cells, is_sample: false }
    }

    /// How many items differ, if some repeat.
    pub fn distinct(&self) -> Option<usize> {
        Some(self.items().collect::<HashSet<_>>().len()).filter(|distinct| *distinct < self.len())
    }

    fn width(&self) -> usize {
        self.columns.len().max(1)
    }

    pub fn cell(&self, index: usize, column: usize) -> &[u8] {
        let at = (index - 1) * self.width() + column;
        let start = at.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start as usize..self.ends[at] as usize]
    }
}
