//! What each attempt printed, cut to its share of the page. Whatever is missing is marked, for the search to own up to.

use std::fs::File;
use std::io::{BufReader, SeekFrom};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::patch;
use crate::run::{Attempt, Source, Step, Stream};
use crate::view::View;
use crate::view::excerpt::Excerpt;
use crate::view::text::printable;

/// All items' output shares this, so that a browser opens the page quickly.
const OUTPUT_BYTES: u64 = 24 << 20;
const LONGEST_OUTPUT: u64 = 256 << 10;
const SHORTEST_OUTPUT: u64 = 200;

#[derive(Serialize)]
pub struct Output {
    name: &'static str,
    text: String,
    /// How many bytes were left out.
    cut: Option<u64>,
    gone: Option<bool>,
}

impl Output {
    /// `None` if there was nothing.
    fn new(name: &'static str, Excerpt { text, cut, is_gone }: Excerpt) -> Option<Self> {
        let (cut, gone) = ((cut > 0).then_some(cut), is_gone.then_some(true));
        (is_gone || !text.is_empty()).then_some(Self { name, text, cut, gone })
    }
}

impl View<'_> {
    pub(super) fn page_outputs(&self, index: usize, attempt: &Attempt, most: usize) -> Vec<Output> {
        let answer = attempt.item.answer().map(|answer| excerpt(self.run.open_answer(answer).ok(), true, most));
        let printed = self.streams_of(attempt).filter_map(|(stream, is_recorded)| {
            let is_due = is_recorded || !self.spec.output_dir.exists();
            let printed = excerpt(File::open(self.path_of(index, attempt, stream)).ok(), is_due, most);
            let is_the_answer = stream == Stream::Stdout && answer.as_ref() == Some(&printed);
            Output::new(stream.name(), printed).filter(|_| !is_the_answer)
        });
        let denied = Excerpt { text: printable(attempt.item.denied().join("\n").as_bytes()), ..Excerpt::default() };
        let answer = answer.clone().and_then(|answer| Output::new("answer", answer));
        let diff = self.earlier_patch(index, attempt).and_then(|path| diff(&path, false, most));
        answer.into_iter().chain(printed).chain(Output::new("denied", denied)).chain(diff).collect()
    }

    pub(super) fn diff(&self, index: usize, most: usize) -> Option<Output> {
        let is_due = self.state.item(index).change()?.files.iter().any(|file| !file.ignored);
        diff(&self.run.outputs.path(index, Stream::Patch), is_due, most)
    }

    /// Where a redo keeps the change that it replaced or built on.
    fn earlier_patch(&self, index: usize, attempt: &Attempt) -> Option<PathBuf> {
        let is_earlier = self.spec.base.is_some() && attempt.item.attempts < self.state.item(index).attempts;
        is_earlier.then(|| self.run.outputs.shelved(index, attempt.item.attempts, Stream::Patch))
    }

    /// The most bytes that one stream may have. What the short ones leave goes to the long ones.
    pub(super) fn share_of_output(&self, history: &[Vec<Attempt>]) -> usize {
        let size = |path: PathBuf| path.metadata().map_or(0, |metadata| metadata.len());
        let mut sizes = Vec::new();
        for (index, attempts) in (1..).zip(history) {
            sizes.extend(self.state.item(index).change().map(|_| size(self.run.outputs.path(index, Stream::Patch))));
            for attempt in attempts {
                sizes.extend(self.streams_of(attempt).map(|(stream, _)| size(self.path_of(index, attempt, stream))));
                sizes.extend(self.earlier_patch(index, attempt).map(size));
                let answer = attempt.item.answer().and_then(|answer| self.run.open_answer(answer).ok());
                sizes.extend(answer.and_then(|mut answer| answer.seek(SeekFrom::End(0)).ok()));
            }
        }
        let mut most = LONGEST_OUTPUT;
        while most > SHORTEST_OUTPUT && sizes.iter().map(|size| most.min(*size)).sum::<u64>() > OUTPUT_BYTES {
            most = most * 4 / 5;
        }
        most as usize
    }

    /// Those that the attempt may have written to, each with whether it surely did.
    fn streams_of(&self, attempt: &Attempt) -> impl Iterator<Item = (Stream, bool)> {
        let (item, has_ended) = (&attempt.item, attempt.item.duration_ms.is_some());
        let counted = [(Stream::Stdout, item.stdout_bytes), (Stream::Stderr, item.stderr_bytes)];
        let counted = counted.into_iter().filter(move |(_, bytes)| *bytes > 0 || !has_ended);
        // Format 1 has no entries for a check.
        let may_be_checked = attempt.spans.iter().any(|span| span.start.step == Step::Check)
            || (self.spec.version == 1 && self.spec.check.is_some());
        // A verdict stands for all that its judge printed.
        let is_unjudged = attempt.judgings().last().is_some_and(|span| span.verdict.is_none());
        let later = [(Stream::Check, may_be_checked), (Stream::Judge, is_unjudged), (Stream::JudgeStderr, is_unjudged)];
        let later = later.into_iter().filter_map(|(stream, is_wanted)| is_wanted.then_some((stream, false)));
        counted.map(move |(stream, _)| (stream, has_ended)).chain(later)
    }

    /// Even the latest attempt's files may have made way, for one that then did not begin.
    fn path_of(&self, index: usize, attempt: &Attempt, stream: Stream) -> PathBuf {
        let shelved = self.run.outputs.shelved(index, attempt.item.attempts, stream);
        let is_shelved = attempt.item.attempts < self.state.item(index).attempts || shelved.exists();
        if is_shelved { shelved } else { self.run.outputs.path(index, stream) }
    }
}

fn diff(path: &Path, is_due: bool, most: usize) -> Option<Output> {
    let readable = File::open(path).and_then(|file| patch::readable(BufReader::new(file), most));
    Output::new("diff", readable.unwrap_or_else(|_| Excerpt { is_gone: is_due, ..Excerpt::default() }))
}

fn excerpt(source: Option<impl Source>, is_due: bool, most: usize) -> Excerpt {
    source.map_or(Excerpt { is_gone: is_due, ..Excerpt::default() }, |source| Excerpt::read(source, most))
}
