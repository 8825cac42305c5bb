//! What a run does about its agent's account, which it shares with other runs: sign-in, rate limits and places.

use crate::adapters::{Cause, Failure};
use crate::run::attempt::explain::one_line;
use crate::run::owner::session::Session;
use crate::run::plan::Agent;
use crate::run::schedule::Scheduler;
use crate::run::state::{Entry, Halt, StopReason, now_ms};
use crate::system::lock;

const CROWDED: &str = "other runs, which hold all the places that the agent's max_concurrency allows";

impl Session {
    /// Acts on a failure that belongs to the account and not to the item. Gives the halt, if it stops the run.
    pub fn account_trouble(&self, agent: &Agent, index: usize, failure: &Failure) -> Option<Halt> {
        let (name, message) = (&agent.config.name, one_line(&failure.message));
        let halt = match failure.cause {
            Cause::Auth => StopReason::Auth.because(format!(
                "{name} could not sign in, at item {index}: {message}\nMend its login or API key. Some clients give this \
                 server no keys unless they are told to."
            )),
            Cause::RateLimit(wait_seconds) => {
                let (now, mut throttle) = (now_ms(), lock(&self.job.throttle));
                throttle.limited(now, wait_seconds);
                let (until, is_lasting) = (throttle.paused_until(now), throttle.is_lasting(now));
                drop(throttle);
                self.record(Entry::Pause { until: until? });
                is_lasting.then(|| StopReason::RateLimit.because(format!("{name} met a lasting limit: {message}")))?
            }
            Cause::Transient | Cause::Other => return None,
        };
        self.halt(halt.clone());
        Some(halt)
    }

    /// Says why nothing runs, for as long as it is that other runs leave the agent no place.
    pub fn note_crowding(&self, is_waiting: bool) {
        let Some(agent) = self.job.agent() else { return };
        let is_full = is_waiting && lock(&self.job.throttle).is_full(agent.config.max_concurrency);
        let news = self.run().peek(|state| match (state.waiting_on.as_deref(), is_full && state.running.is_empty()) {
            (None, true) => Some(Some(CROWDED.to_owned())),
            (Some(CROWDED), false) => Some(None),
            _ => None,
        });
        let _ = news.map(|on| self.owner.append(Entry::Waiting { on }));
    }

    /// Takes on a pause that another run of the same agent has met.
    pub fn share_pause(&self, scheduler: &mut Scheduler, now: u64) {
        let Some(agent) = self.job.agent() else { return };
        let throttle = lock(&self.job.throttle);
        let (Some(until), is_lasting) = (throttle.paused_until(now), throttle.is_lasting(now)) else { return };
        drop(throttle);
        if self.run().peek(|state| state.paused_until) != Some(until) {
            let _ = self.owner.append(Entry::Pause { until });
        }
        if is_lasting {
            scheduler.halt(StopReason::RateLimit.because(format!("{} met a lasting limit.", agent.config.name)));
        }
    }
}
