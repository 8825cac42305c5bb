//! Runs and lists as text and JSON. Every reply's budget is kept here.

pub mod causes;
mod changes;
mod checkout;
mod excerpt;
mod export;
mod groups;
mod handover;
mod inert;
mod json;
pub mod lists;
mod live;
mod merge;
mod merge_advice;
mod options;
mod output;
mod page;
mod preparing;
pub mod rows;
mod runs;
mod search;
mod spending;
mod summary;
pub mod table;
mod tally;
pub mod text;
mod verdict;
mod voice;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use export::Format;
pub use handover::for_run;
pub use inert::{Inert, inert};
pub use json::{JSON_PAGE, run_json};
pub use page::Filter;
pub use runs::{preview_json, preview_text, runs_json, runs_text};
pub use verdict::{brief, progress};
pub use voice::Voice;

use crate::config::Settings;
use crate::run::{Run, Spec, State, now_ms};

/// A run at one moment, for one reader.
pub struct View<'a> {
    pub run: &'a Run,
    pub state: Arc<State>,
    /// As redos have left it.
    pub spec: Spec,
    /// The most bytes of text; `None` is no limit.
    pub budget: Option<usize>,
    pub voice: Voice,
    pub now: u64,
    /// Whether an item's `merge` is what the latest dry run found.
    pub forecast: bool,
    /// Set when the reader no longer wants it.
    pub cancelled: Option<&'a AtomicBool>,
}

/// The reply that `notify` gets.
pub fn notice(run: &Run, settings: &Settings) -> String {
    inert(&View::new(run, settings.max_reply_bytes, Voice::Terminal).summary())
}

impl<'a> View<'a> {
    pub fn new(run: &'a Run, budget: Option<usize>, voice: Voice) -> Self {
        let state = run.state();
        let spec = run.spec.clone().revised(&state.controls);
        Self { run, state, spec, budget, voice, now: now_ms(), forecast: false, cancelled: None }
    }

    /// How many bytes are left after `used`, keeping some for the lines that say what was cut.
    fn room(&self, used: usize) -> usize {
        self.budget.map_or(usize::MAX, |budget| budget.saturating_sub(used + 320))
    }

    /// An item on one line, cut if it is long and there is a budget.
    fn name(&self, index: usize) -> String {
        text::line(self.run.list.item(index), self.budget.map_or(usize::MAX, |_| 200))
    }

    fn id(&self) -> &str {
        self.run.spec.short_id()
    }
}
