//! One tool call, on a thread of its own: what it was given, and how it waits.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedSender;

use crate::config::Settings;
use crate::lists::Shelf;
use crate::run::params::{Arguments, Kind, Param, optional, required};
use crate::run::{Engine, Run, State, now_ms};
use crate::view::{self, View, Voice};

pub const LIST_ID: Param = required("list_id", Kind::Text, "");
pub const RUN_ID: Param = required("run_id", Kind::Text, "");
pub const FORMAT: Param = optional("format", Kind::Choice(&["text", "json"]), "");
pub const WAIT: Param = optional("wait_seconds", Kind::Amount, "Longest to block; 0 returns at once");

const PACE: Duration = Duration::from_millis(50);
const BETWEEN_UPDATES: Duration = Duration::from_millis(500);
pub const HEARTBEAT: Duration = Duration::from_secs(10);

pub struct Call {
    pub engine: Arc<Engine>,
    pub shelf: Arc<Mutex<Shelf>>,
    pub settings: Settings,
    pub arguments: Arguments,
    pub began: Instant,
    /// `None` waits to the end.
    pub longest_wait: Option<Duration>,
    /// When the client is known to give up.
    pub deadline: Option<Duration>,
    pub cancelled: Arc<AtomicBool>,
    /// Set before `cancelled`, if that is the client's timeout and nobody's wish.
    pub timed_out: Arc<AtomicBool>,
    /// Set if the client gave a token for it.
    pub progress: Option<UnboundedSender<Progress>>,
}

pub enum Reply {
    Text(String),
    /// Text whose control characters are kept.
    Verbatim(String),
    Json(String),
}

impl Reply {
    pub fn json(value: &impl serde::Serialize) -> anyhow::Result<Self> {
        Ok(Self::Json(serde_json::to_string(value)?))
    }
}

pub struct Progress {
    pub done: f64,
    pub total: Option<f64>,
    pub message: String,
}

impl Call {
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Acquire)
    }

    /// Whether somebody cancelled the call, as the client's own timeout does not.
    pub fn is_unwanted(&self) -> bool {
        self.is_cancelled() && !self.timed_out.load(Ordering::Relaxed)
    }

    pub fn wants_json(&self) -> bool {
        self.arguments.text("format") == "json"
    }

    pub fn run(&self) -> anyhow::Result<Arc<Run>> {
        self.engine.find(self.arguments.text("run_id"))
    }

    pub fn view<'a>(&'a self, run: &'a Run) -> View<'a> {
        let view = View::new(run, self.settings.max_reply_bytes, Voice::Tools(self.longest_wait));
        View { cancelled: Some(&self.cancelled), ..view }
    }

    /// `time`, or less if the client would have given up by then.
    pub fn in_time(&self, time: Duration) -> Duration {
        time.min(self.deadline.unwrap_or(Duration::MAX))
    }

    /// Whether to stop making a list. A short `wait_seconds` setting is for runs, which go on after the reply; this
    /// work would be lost.
    pub fn is_overdue(&self) -> bool {
        let patience = self.longest_wait.map_or(Duration::MAX, |longest| longest.max(Duration::from_secs(50)));
        self.is_cancelled() || self.engine.is_closed() || self.began.elapsed() > self.in_time(patience)
    }

    /// `wait_seconds`, or else `default`, and at most the longest wait.
    pub fn patience(&self, default: Duration) -> Duration {
        let asked = self.arguments.get("wait_seconds").as_f64();
        let asked = asked.map_or(default, |seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
        asked.min(self.longest_wait.unwrap_or(Duration::MAX))
    }

    /// Blocks until the run ends, the call is cancelled, or it has taken `patience`.
    pub fn wait(&self, run: &Run, patience: Duration) {
        let (mut sent_at, mut sent_count, mut beats) = (None::<Instant>, None, 0.0);
        loop {
            let left = patience.saturating_sub(self.began.elapsed());
            if left.is_zero() || self.is_cancelled() {
                return;
            }
            let ended = run.wait(if sent_at.is_none() { Duration::ZERO } else { left.min(PACE) });
            let quiet = sent_at.map_or(Duration::MAX, |at| at.elapsed());
            let (count, is_merging) = run.peek(|state| (state.counts.ended(), state.merging.is_some()));
            let is_news = Some(count) > sent_count;
            if (is_news && (ended || quiet >= BETWEEN_UPDATES)) || (quiet >= HEARTBEAT && !ended) {
                // The value must rise each time, so a heartbeat adds a growing part of the next item.
                beats = if is_news { 0.0 } else { beats + 1.0 };
                let count = count.max(sent_count.unwrap_or(0));
                (sent_at, sent_count) = (Some(Instant::now()), Some(count));
                let done = count as f64 + beats / (beats + 1.0);
                let total = Some(run.spec.total as f64).filter(|total| done <= *total && !is_merging);
                let message =
                    format!("Run {}: {}", run.spec.short_id(), run.peek(|state| view::progress(state, now_ms())));
                self.report(done, total, view::inert(&message));
            }
            if ended {
                return;
            }
        }
    }

    /// The same for the call that set the run going: cancelling that cancels a run that is not detached.
    pub fn attend(&self, run: &Run) -> anyhow::Result<()> {
        self.wait(run, self.patience(Duration::MAX));
        if self.is_unwanted() && run.peek(State::is_attached) { self.engine.cancel(run, false) } else { Ok(()) }
    }

    /// For work with no count to report. `beats` is how many have been sent.
    pub fn heartbeat(&self, beats: &std::cell::Cell<u32>) {
        if self.began.elapsed() >= HEARTBEAT * (beats.get() + 1) {
            beats.set(beats.get() + 1);
            self.report(beats.get().into(), None, "Still running".into());
        }
    }

    fn report(&self, done: f64, total: Option<f64>, message: String) {
        let _ = self.progress.as_ref().map(|progress| progress.send(Progress { done, total, message }));
    }
}
