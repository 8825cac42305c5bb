//! Agents' answers. A short one is in the journal; a long one has a file, and the journal has its start.

use std::fs::{self, File};
use std::io::{self, Cursor, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result};

use super::{Folder, Record};
use crate::run::state::Answer;
use crate::system::make_private;

const LONGEST_IN_JOURNAL: usize = 8 << 10;
const EXCERPT: usize = 2 << 10;

pub trait Source: Read + Seek {}
impl<T: Read + Seek> Source for T {}

/// If its file cannot be written, all of it goes to the journal.
pub fn keep_answer(folder: &Folder, (index, attempt): (usize, u32), mut text: String, structured: bool) -> Answer {
    let is_long = text.len() > LONGEST_IN_JOURNAL;
    let file = is_long.then(|| write(folder, index, attempt, text.as_bytes()).ok()).flatten();
    if file.is_some() {
        text = text[..text.floor_char_boundary(EXCERPT)].to_owned();
    }
    Answer { text, file, structured }
}

/// The same for an answer that is all of a file, which may be too large to hold.
pub fn keep_answer_file(folder: &Folder, (index, attempt): (usize, u32), path: &Path) -> io::Result<Answer> {
    let (mut source, mut start) = (File::open(path)?, Vec::new());
    (&mut source).take(LONGEST_IN_JOURNAL as u64 + 1).read_to_end(&mut start)?;
    let is_long = start.len() > LONGEST_IN_JOURNAL;
    let file = is_long.then(|| write(folder, index, attempt, start.chain(source))).transpose()?;
    let text = String::from_utf8_lossy(if is_long { &start[..EXCERPT] } else { &start }).into_owned();
    Ok(Answer { text, file, structured: false })
}

fn write(folder: &Folder, index: usize, attempt: u32, mut bytes: impl Read) -> io::Result<String> {
    let (answers, name) = (folder.answers(), format!("{index}-{attempt}.txt"));
    make_private(&answers)?;
    let mut file = File::create(answers.join(&name))?;
    io::copy(&mut bytes, &mut file).inspect_err(|_| drop(fs::remove_file(answers.join(&name))))?;
    file.sync_all()?;
    File::open(answers)?.sync_all().map(|()| name)
}

impl Record {
    pub fn open_answer<'a>(&self, answer: &'a Answer) -> Result<Box<dyn Source + 'a>> {
        let Some(name) = &answer.file else { return Ok(Box::new(Cursor::new(answer.text.as_bytes()))) };
        let path = self.folder.answers().join(name);
        Ok(Box::new(File::open(&path).with_context(|| format!("cannot read the answer in {}", path.display()))?))
    }

    pub fn whole_answer(&self, answer: &Answer) -> Result<String> {
        let mut bytes = Vec::new();
        self.open_answer(answer)?.read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}
