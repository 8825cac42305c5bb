//! One frame of a run as it happens.

use std::fs::File;
use std::time::Duration;

use super::View;
use super::text::{line, printable};
use super::verdict::progress;
use crate::run::{Step, Stream, seconds};
use crate::system::FileExt;

impl View<'_> {
    /// The counts, then what each slot is doing.
    pub fn frame(&self) -> Vec<String> {
        let (spec, state) = (&self.spec, &self.state);
        let (who, what) = (spec.agent().unwrap_or("shell"), line(spec.template().as_bytes(), 200));
        let (ended, time) = (state.counts.ended(), seconds(state.elapsed(self.now)));
        let mut lines = vec![
            format!("Run {}{}, {who}: {what}", self.id(), if state.is_detached { " (detached)" } else { "" }),
            format!("{ended}/{} after {time}: {}", spec.total, progress(state, self.now)),
        ];
        lines.extend(super::spending::retired(state).chain(state.notes.iter().cloned()).chain(self.preparing()));
        let mut running: Vec<_> = state.running.keys().map(|index| (state.item(*index).slot, *index)).collect();
        running.sort_unstable();
        lines.extend(running.into_iter().map(|(slot, index)| {
            let age = seconds(Duration::from_secs(self.now.saturating_sub(state.item(index).started_at) / 1000));
            let last = [Stream::Judge, Stream::Check, Stream::Stdout, Stream::Stderr]
                .into_iter()
                .find_map(|it| self.last_line(index, it));
            let last = last.map(|last| format!(": {last}")).unwrap_or_default();
            let last = match state.item(index).step {
                Step::Work if state.item(index).worked_as > 0 => {
                    format!(" ({}){last}", self.agent_of(index).unwrap_or_default())
                }
                Step::Work => last,
                Step::Judge if state.item(index).is_between_steps => " (waiting for the judge)".into(),
                Step::Judge => format!(" (judge){last}"),
                Step::Check if state.item(index).is_between_steps => " (waiting to check)".into(),
                Step::Check => format!(" (check){last}"),
            };
            format!("slot {slot:<3} {age:>6}  {index} {}{last}", line(self.run.list.item(index), 40))
        }));
        lines
    }

    fn last_line(&self, index: usize, stream: Stream) -> Option<String> {
        let file = File::open(self.run.outputs.path(index, stream)).ok()?;
        let mut tail = [0; 1024];
        let length = file.read_at(&mut tail, file.metadata().ok()?.len().saturating_sub(1024)).ok()?;
        printable(&tail[..length]).lines().map(str::trim).rfind(|line| !line.is_empty()).map(|it| it.replace('\t', " "))
    }
}
