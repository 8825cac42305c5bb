//! Bounded looks at one item's output.

use std::fs::File;
use std::io::{Read, SeekFrom};

use super::View;
use super::text::{labelled, printable};
use crate::run::{ProblemKind, Source, Status, Step, Stream};

/// The most that even an unlimited reply holds of one stream, so that memory stays flat.
pub const LONGEST: usize = 1 << 20;

#[derive(Debug, Default, Clone, PartialEq, Eq, Hash)]
pub struct Excerpt {
    pub text: String,
    /// How many bytes were left out.
    pub cut: u64,
    /// There was output, and its file has been deleted.
    pub is_gone: bool,
}

impl Excerpt {
    pub(super) fn read(mut source: impl Source, most: usize) -> Self {
        Self::of(source.seek(SeekFrom::End(0)).unwrap_or(0), most, |offset, length| {
            let mut bytes = Vec::with_capacity(length);
            let _ = source
                .seek(SeekFrom::Start(offset))
                .and_then(|_| (&mut source).take(length as u64).read_to_end(&mut bytes));
            bytes
        })
    }

    /// The start and the end, where a program says what it does and how that went. `read` takes offset and length.
    pub(super) fn of(size: u64, most: usize, mut read: impl FnMut(u64, usize) -> Vec<u8>) -> Self {
        if size <= most as u64 {
            let text = printable(&read(0, size as usize));
            // An invalid byte takes three to show.
            if text.len() <= most {
                return Self { text: text.trim_end().trim_start_matches('\n').to_owned(), ..Self::default() };
            }
        }
        let (head_most, tail_most) = (most - most / 3, most / 3);
        let mut head = read(0, head_most.min(size as usize / 2));
        let tail_length = tail_most.min(size as usize / 2);
        let mut tail = read(size - tail_length as u64, tail_length);
        while printable(&head).len() > head_most {
            head.truncate(head.len() * 3 / 4);
        }
        while printable(&tail).len() > tail_most {
            tail.drain(..tail.len().div_ceil(4));
        }
        // Whole lines where that costs little, and whole characters always.
        let head_end = memchr::memrchr(b'\n', &head).filter(|at| *at > head.len() / 2);
        head.truncate(head_end.unwrap_or_else(|| super::output::whole_characters(&head)));
        let tail_start = memchr::memchr(b'\n', &tail).filter(|at| *at < tail.len() / 2).map(|at| at + 1);
        tail.drain(..tail_start.unwrap_or_else(|| tail.iter().take(3).take_while(|byte| **byte >> 6 == 2).count()));
        let cut = size - (head.len() + tail.len()) as u64;
        Self {
            text: format!("{}\n[{cut} bytes cut]\n{}", printable(&head), printable(&tail).trim_end()),
            cut,
            is_gone: false,
        }
    }
}

impl View<'_> {
    /// For stdout, an agent's answer stands in for all that it said on the way.
    pub fn excerpt(&self, index: usize, stream: Stream, most: usize) -> Excerpt {
        let item = self.state.item(index);
        let source: Option<Box<dyn Source>> = match (stream, item.answer()) {
            (Stream::Stdout, Some(answer)) => self.run.open_answer(answer).ok(),
            _ if !self.may_have(index, stream) => return Excerpt::default(),
            _ => File::open(self.run.outputs.path(index, stream)).ok().map(|file| Box::new(file) as _),
        };
        let Some(source) = source else {
            return Excerpt { is_gone: self.is_gone(index, stream), ..Excerpt::default() };
        };
        Excerpt::read(source, most)
    }

    /// What stands for an item's output: its stdout, or a command's stderr if that is all it printed.
    pub fn output(&self, index: usize, most: usize) -> (Stream, Excerpt) {
        let stdout = self.excerpt(index, Stream::Stdout, most);
        if stdout.text.is_empty() && !stdout.is_gone && self.shows_stderr(index) {
            let stderr = self.excerpt(index, Stream::Stderr, most);
            if !stderr.text.is_empty() || stderr.is_gone {
                return (Stream::Stderr, stderr);
            }
        }
        (Stream::Stdout, stdout)
    }

    /// An item's status with its output, each stream at most `most` bytes, as indented lines.
    pub fn details(&self, index: usize, label: &str, most: usize) -> String {
        let item = self.state.item(index);
        let mut status = item.error.as_ref().map_or(item.status.words().into(), |error| super::causes::cause(error));
        if item.status == Status::Pending && item.error.is_some() {
            status = format!("pending, last {status}");
        }
        let by = self.agent_of(index).filter(|_| item.worked_as > 0).map(|agent| match &item.model {
            Some(model) => format!("by {agent}:{model}"),
            None => format!("by {agent}"),
        });
        let remarks: Vec<_> =
            (item.attempts > 1).then(|| format!("attempt {}", item.attempts)).into_iter().chain(by).collect();
        if !remarks.is_empty() {
            status += &format!(" ({})", remarks.join(", "));
        }
        if self.lost_output(index).is_some() {
            status += " (its output has been deleted)";
        }
        let stream = |stream: Stream| {
            let excerpt = self.excerpt(index, stream, most);
            let rest = format!("\n[all of it: {}]", self.voice.read(self.id(), index, stream, 0));
            if excerpt.cut > 0 { excerpt.text + &rest } else { excerpt.text }
        };
        let stdout = stream(Stream::Stdout);
        let stderr = if self.shows_stderr(index) { stream(Stream::Stderr) } else { String::new() };
        let has_passed_check = item
            .error
            .as_ref()
            .is_some_and(|error| error.step == Step::Judge || error.kind == ProblemKind::OutOfBounds);
        let check = if item.status.is_failure() && self.spec.check.is_some() && !has_passed_check {
            stream(Stream::Check)
        } else {
            String::new()
        };
        let mut parts =
            vec![("stdout", stdout), ("stderr", stderr), ("check", check), ("denied", item.denied().join("\n"))];
        parts.extend(self.change_parts(index));
        parts.retain(|(_, text)| !text.is_empty());
        let line = item.error.as_ref().map_or("", |error| &error.line);
        let is_shown =
            parts.iter().any(|(_, text)| text.split_whitespace().collect::<Vec<_>>().join(" ").contains(line));
        let first = match parts.first() {
            _ if !is_shown => line.to_owned(),
            Some(("stdout", _)) => parts.remove(0).1,
            _ => String::new(),
        };
        let rest = parts.iter().map(|(name, text)| labelled(name, text)).collect::<String>();
        labelled(&format!("{label}{status}"), &first) + &rest
    }

    /// Saves opening files that the journal says are empty.
    pub fn may_have(&self, index: usize, stream: Stream) -> bool {
        let item = self.state.item(index);
        match stream {
            _ if item.attempts == 0 => false,
            Stream::Stdout if item.duration_ms.is_some() => item.stdout_bytes > 0,
            Stream::Stderr if item.duration_ms.is_some() => item.stderr_bytes > 0,
            _ => true,
        }
    }

    /// Whether the item may have printed something there, and the file cannot be read.
    pub fn is_gone(&self, index: usize, stream: Stream) -> bool {
        let item = self.state.item(index);
        let is_recorded = item.duration_ms.is_some() && matches!(stream, Stream::Stdout | Stream::Stderr);
        match stream {
            _ if !self.may_have(index, stream) || item.status == Status::Running => false,
            Stream::Stdout if let Some(answer) = item.answer() => self.run.open_answer(answer).is_err(),
            _ if is_recorded => File::open(self.run.outputs.path(index, stream)).is_err(),
            Stream::Patch => false,
            _ => !self.run.spec.output_dir.exists(),
        }
    }

    /// A stream that the item's output would be taken from, if it is gone.
    pub fn lost_output(&self, index: usize) -> Option<Stream> {
        let streams = [Some(Stream::Stdout), self.shows_stderr(index).then_some(Stream::Stderr)];
        streams.into_iter().flatten().find(|stream| self.is_gone(index, *stream))
    }

    /// The error for whatever needs a file that is gone.
    pub fn gone(&self, index: usize, stream: Stream) -> String {
        format!(
            "the output of item {index} has been deleted ({}). Run the item again; results_dir in par5.toml keeps output \
             out of the temp folder.",
            self.run.outputs.path(index, stream).display()
        )
    }

    /// Agent CLIs are noisy there even when all is well.
    pub(super) fn shows_stderr(&self, index: usize) -> bool {
        self.run.spec.agent().is_none() || self.state.item(index).status != Status::Ok
    }
}
