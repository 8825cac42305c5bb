//! The lists that a server holds in memory, each under three words.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow};

use super::List;

#[derive(Default)]
pub struct Shelf {
    /// In order of creation.
    lists: Vec<Kept>,
}

#[derive(Clone)]
pub struct Kept {
    pub id: String,
    pub list: Arc<List>,
    /// Where its items run unless a run says otherwise.
    pub made_in: PathBuf,
    /// Whether a `cwd` said so.
    pub is_placed: bool,
}

impl Shelf {
    pub fn add(&mut self, list: List, made_in: PathBuf, is_placed: bool) -> Kept {
        let is_free =
            |id: &String| id.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-') && self.find(id).is_err();
        let id = std::iter::repeat_with(|| petname::petname(3, "-")).flatten().find(is_free).unwrap_or_default();
        let kept = Kept { id, list: Arc::new(list), made_in, is_placed };
        self.lists.push(kept.clone());
        kept
    }

    pub fn get(&self, id: &str) -> Result<Kept> {
        Ok(self.lists[self.find(id)?].clone())
    }

    /// Gives the items that it had. A run of them is not affected.
    pub fn replace(&mut self, id: &str, list: List) -> Result<Arc<List>> {
        let position = self.find(id)?;
        Ok(std::mem::replace(&mut self.lists[position].list, Arc::new(list)))
    }

    pub fn remove(&mut self, id: &str) -> Result<Arc<List>> {
        Ok(self.lists.remove(self.find(id)?).list)
    }

    /// Each list's id and length.
    pub fn all(&self) -> Vec<(String, usize)> {
        self.lists.iter().map(|kept| (kept.id.clone(), kept.list.len())).collect()
    }

    fn find(&self, id: &str) -> Result<usize> {
        self.lists.iter().position(|kept| kept.id == id.trim()).ok_or_else(|| {
            anyhow!("no list has the ID {id:?}. Lists last until the server restarts: see list_all_lists, or create it again.")
        })
    }
}
