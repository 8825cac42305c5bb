//! When an agent may start, across all of a user's runs: places and rate limits belong to the account, not to a run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A limit that will last, or has lasted, longer than this stops a run that is not detached.
const LASTING_MS: u64 = 15 * 60_000;
/// With no limit met for this long after a pause, it is forgotten.
const FORGET_MS: u64 = 5 * 60_000;
/// How soon to ask again when other runs hold the places.
const RECHECK_MS: u64 = 25;
/// A run that has not asked for this long no longer wants a place, or cannot use one.
const TICKET_MS: u64 = 500;

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Throttle {
    /// By owner.
    pub holders: BTreeMap<String, Holder>,
    last_start: u64,
    tickets_given: u64,
    limit: Option<Limit>,
}

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Holder {
    running: usize,
    /// The `max_concurrency` in its settings.
    most: Option<usize>,
    /// Its number in the queue for a place, and when it last asked.
    ticket: Option<(u64, u64)>,
    /// It may try one item through a lasting limit, since the account or the model may have changed.
    has_pass: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Limit {
    until: u64,
    /// When the limits began that no success has followed, and how many pauses they have caused.
    streak: Option<(u64, u32)>,
    /// How many may run at once. Each success adds one, so it doubles with each wave.
    window: usize,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Pause {
    pub until: u64,
    pub is_lasting: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Refusal {
    Paused(Pause),
    /// With when to ask again, and whether `max_concurrency` is the cause.
    Wait {
        until: u64,
        is_full: bool,
    },
}

impl Throttle {
    pub fn join(&mut self, id: &str, now: u64, most: Option<usize>) {
        self.holders.insert(id.into(), Holder { most, ..Holder::default() });
        self.pass(id, now);
    }

    pub fn pass(&mut self, id: &str, now: u64) {
        self.holders.entry(id.into()).or_default().has_pass = self.pause(now).is_some_and(|pause| pause.is_lasting);
    }

    /// Takes a place. A run that is refused one leaves a ticket, which those that ask later honour.
    pub fn enter(&mut self, id: &str, now: u64, gap_ms: u64) -> Result<(), Refusal> {
        let running: usize = self.holders.values().map(|holder| holder.running).sum();
        self.limit.take_if(|limit| now > limit.until.saturating_add(FORGET_MS) && running == 0);
        let (pause, mut own) = (self.pause(now), self.holders.get(id).cloned().unwrap_or_default());
        own.has_pass &= pause.is_some();
        if let Some(pause) = pause.filter(|_| !own.has_pass) {
            return Err(Refusal::Paused(pause));
        }
        let number = own.ticket.map_or(self.tickets_given, |(number, _)| number);
        let is_ahead = |other: &&Holder| {
            other.most.is_none_or(|most| running < most)
                && other.ticket.is_some_and(|(theirs, asked)| theirs < number && asked.abs_diff(now) < TICKET_MS)
        };
        let ahead = self.holders.values().filter(is_ahead).count();
        let is_full = own.most.is_some_and(|most| running + ahead >= most);
        let is_narrow =
            if own.has_pass { own.running > 0 } else { self.limit.is_some_and(|it| running + ahead >= it.window) };
        let earliest = self.last_start.min(now) + gap_ms;
        let is_refused = is_full || is_narrow || now < earliest || (gap_ms > 0 && ahead > 0);
        if is_refused {
            self.tickets_given += u64::from(own.ticket.is_none());
            // Not anew at each ask, so that most asks write nothing.
            own.ticket = own.ticket.filter(|(_, asked)| asked.abs_diff(now) < TICKET_MS / 4).or(Some((number, now)));
        } else {
            (own.running, own.ticket, self.last_start) = (own.running + 1, None, now);
        }
        self.holders.insert(id.into(), own);
        if is_refused { Err(Refusal::Wait { until: now + RECHECK_MS, is_full }) } else { Ok(()) }
    }

    pub fn leave(&mut self, id: &str, now: u64, succeeded: bool) {
        let own = self.holders.entry(id.into()).or_default();
        own.running = own.running.saturating_sub(1);
        let Some(limit) = self.limit.as_mut().filter(|_| succeeded) else { return };
        (limit.window, limit.streak) = (limit.window + 1, None);
        if std::mem::take(&mut own.has_pass) {
            limit.until = limit.until.min(now);
        }
    }

    /// Pauses starts for as long as the CLI says, and for at least a second that doubles with each pause, up to a minute.
    pub fn limited(&mut self, id: &str, now: u64, wait_seconds: Option<u32>) -> Pause {
        // What a pass has found is newer than what we knew.
        if self.holders.get_mut(id).is_some_and(|own| std::mem::take(&mut own.has_pass)) {
            self.limit = None;
        }
        let earlier = self.limit.map_or(0, |limit| limit.until);
        let (since, pauses) = self.limit.and_then(|limit| limit.streak).unwrap_or((now, 0));
        let backoff = if now < earlier { 0 } else { (1 << pauses.min(6)).min(60) };
        let until = earlier.max(now + 1000 * u64::from(wait_seconds.unwrap_or(0).max(backoff)));
        self.limit = Some(Limit { until, streak: Some((since, pauses + u32::from(backoff > 0))), window: 1 });
        self.pause(now).unwrap_or(Pause { until, is_lasting: false })
    }

    fn pause(&self, now: u64) -> Option<Pause> {
        let limit = self.limit.filter(|limit| limit.until > now)?;
        let has_lasted = limit.streak.is_some_and(|(since, _)| now.saturating_sub(since) > LASTING_MS);
        Some(Pause { until: limit.until, is_lasting: has_lasted || limit.until > now + LASTING_MS })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shared_by(ids: &[&str], most: Option<usize>) -> Throttle {
        let mut throttle = Throttle::default();
        for id in ids {
            throttle.join(id, 0, most);
        }
        throttle
    }

    #[test]
    fn a_limit_that_keeps_coming_back_is_lasting_after_fifteen_minutes() {
        let (mut throttle, mut now) = (shared_by(&["a"], None), 0);
        loop {
            throttle.enter("a", now, 0).unwrap();
            let pause = throttle.limited("a", now, None);
            throttle.leave("a", now, false);
            if pause.is_lasting {
                break;
            }
            now = pause.until;
        }
        assert!((LASTING_MS..=LASTING_MS + 60_000).contains(&now), "{now}");
    }

    #[test]
    fn concurrency_doubles_with_each_wave_after_a_pause() {
        let mut throttle = shared_by(&["a"], Some(6));
        let pause = throttle.limited("a", 0, Some(3));
        assert_eq!((pause.until, throttle.enter("a", 2999, 0)), (3000, Err(Refusal::Paused(pause))));
        let mut wave = || {
            let size = (0..100).take_while(|_| throttle.enter("a", 3000, 0).is_ok()).count();
            (0..size).for_each(|_| throttle.leave("a", 3000, true));
            size
        };
        assert_eq!([wave(), wave(), wave(), wave()], [1, 2, 4, 6]);
    }

    #[test]
    fn runs_take_turns_and_one_that_stops_asking_holds_up_no_other() {
        let mut throttle = shared_by(&["long", "short"], Some(1));
        throttle.enter("long", 0, 0).unwrap();
        throttle.enter("short", 0, 0).unwrap_err();
        for (done, next) in [("long", "short"), ("short", "long"), ("long", "short")] {
            throttle.leave(done, 1, true);
            throttle.enter(done, 1, 0).unwrap_err();
            throttle.enter(next, 1, 0).unwrap();
        }
        throttle.leave("short", 1, true);
        throttle.enter("short", 1 + TICKET_MS, 0).unwrap();
    }

    #[test]
    fn a_new_run_tries_one_item_through_a_lasting_limit_and_its_success_lifts_that() {
        let mut throttle = shared_by(&["old"], None);
        let pause = throttle.limited("old", 0, Some(7200));
        throttle.join("new", 1, None);
        throttle.enter("new", 1, 0).unwrap();
        assert!(matches!(throttle.enter("new", 1, 0), Err(Refusal::Wait { .. })));
        assert_eq!(throttle.enter("old", 1, 0), Err(Refusal::Paused(pause)));
        throttle.leave("new", 2, true);
        throttle.enter("old", 2, 0).unwrap();
    }
}
