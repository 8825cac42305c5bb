//! The run's agents: who may work or judge now, each one's place, and who takes over when one cannot go on.

use super::throttle::{Pause, Refusal};
use super::{Action, Schedule};
use crate::run::state::{Entry, Halt, Holdup};

/// How often a paused run looks whether another has found the limit lifted.
const PAUSE_RECHECK_MS: u64 = 1000;
const FOR_GOOD: u64 = u64::MAX;

/// How one of `Rules::crew` stands.
#[derive(Debug, Default, Clone)]
pub struct Member {
    pub place: Place,
    /// Why it cannot go on, and until when.
    out: Option<(Halt, u64)>,
    is_paused: bool,
    /// Its steps that got as far as a result or a time limit.
    pub worked: usize,
    /// The items in a row that it has left to a fallback with no token used.
    pub costless: usize,
}

/// Our standing with the agent's account, for the next start.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Place {
    /// Not to be asked for before this time.
    None(u64),
    Asked,
    Granted,
}

impl Default for Place {
    fn default() -> Self {
        Self::None(0)
    }
}

impl Member {
    /// When it is next worth asking for.
    pub fn times(&self) -> impl Iterator<Item = u64> {
        let ask_at = if let Place::None(at) = self.place { Some(at) } else { None };
        ask_at.into_iter().chain(self.out.as_ref().map(|(_, until)| *until).filter(|until| *until != FOR_GOOD))
    }
}

impl Schedule {
    /// Who does the work of an item of this rank now.
    pub(super) fn worker(&self, rank: usize) -> Option<usize> {
        (rank..self.rules.workers).find(|member| self.is_in(*member))
    }

    pub(super) fn judge(&self) -> Option<usize> {
        self.rules.judges.iter().copied().find(|member| self.is_in(*member))
    }

    /// Why no item of this rank can be worked on in this turn, if that is so.
    pub(super) fn lost(&self, rank: usize) -> Option<Halt> {
        self.all_lost(rank..self.rules.workers)
    }

    /// Only a detached run waits for a limit to lift.
    fn all_lost(&self, members: impl Iterator<Item = usize>) -> Option<Halt> {
        let is_lasting = |until: u64| until == FOR_GOOD || (until > self.now && !self.rules.is_detached);
        let mut last = None;
        for member in members {
            last = Some(&self.crew[member].out.as_ref().filter(|(_, until)| is_lasting(*until))?.0);
        }
        last.cloned()
    }

    fn is_in(&self, member: usize) -> bool {
        self.crew[member].out.as_ref().is_none_or(|(_, until)| *until <= self.now)
    }

    /// Whether a halted run should wait for this one's place.
    pub(super) fn is_prompt(&self, member: usize) -> bool {
        !self.crew[member].is_paused
    }

    pub(super) fn refused_sign_in(&mut self, member: usize, index: usize, words: String) {
        self.retire(member, Halt::Auth { agent: self.rules.crew[member].name.clone(), index, words }, FOR_GOOD);
    }

    pub(super) fn found_broken(&mut self, member: usize, words: String) {
        self.retire(member, Halt::SameFailure { words }, FOR_GOOD);
    }

    fn retire(&mut self, member: usize, why: Halt, until: u64) {
        let is_news = self.is_in(member);
        if self.crew[member].out.as_ref().is_none_or(|(_, earlier)| *earlier < until) {
            self.crew[member].out = Some((why.clone(), until));
        }
        if self.lost(0).is_some() || self.all_lost(self.rules.judges.iter().copied()).is_some() {
            return self.halt(why);
        }
        if is_news {
            let own = &self.rules.crew[member];
            // A limit may be one model's alone.
            let is_sibling =
                |other: &usize| self.rules.crew[*other].name == own.name && self.rules.crew[*other].model != own.model;
            self.actions.extend((member + 1..self.crew.len()).filter(is_sibling).map(Action::Pass));
            self.append(Entry::Retired { agent: own.label(), why });
        }
        if self.worker(0).is_none() {
            let until = self.crew.iter().filter_map(|member| Some(member.out.as_ref()?.1)).min().unwrap_or(until);
            self.append(Entry::Pause { until });
        }
    }

    pub(super) fn answered(&mut self, member: usize, answer: Result<(), Refusal>) {
        match answer {
            Ok(()) => {
                (self.crew[member].place, self.crew[member].is_paused) = (Place::Granted, false);
                if self.state.retry_at(self.now).is_some() && !self.crew.iter().any(|member| member.is_paused) {
                    self.append(Entry::Pause { until: self.now });
                }
            }
            Err(Refusal::Paused(pause)) => {
                self.crew[member].place = Place::None(pause.until.min(self.now + PAUSE_RECHECK_MS));
                self.pause(member, pause, None);
            }
            Err(Refusal::Wait { until, .. }) => self.crew[member].place = Place::None(until),
        }
        let is_full = matches!(answer, Err(Refusal::Wait { is_full: true, .. }));
        self.wait_on((is_full && self.busy.is_empty()).then_some(Holdup::Places));
    }

    pub(super) fn pause(&mut self, member: usize, Pause { until, is_lasting }: Pause, words: Option<String>) {
        let has_successor = self.worker(member + 1).is_some();
        if is_lasting && (has_successor || !self.rules.is_detached) {
            self.retire(member, Halt::RateLimit { agent: self.rules.crew[member].name.clone(), words }, until);
        }
        self.crew[member].is_paused = self.is_in(member);
        if (self.is_in(member) || self.is_halted()) && self.state.paused_until != Some(until) {
            self.append(Entry::Pause { until });
        }
    }

    /// Uses up the place that was granted, or asks for one. One question is open at a time, so that they keep their order.
    pub(super) fn has_place(&mut self, member: usize) -> bool {
        match self.crew[member].place {
            Place::Granted => {
                self.crew[member].place = Place::None(0);
                return true;
            }
            Place::None(ask_at) if ask_at <= self.now && !self.is_asking() => {
                self.crew[member].place = Place::Asked;
                self.actions.push(Action::AskPlace(member));
            }
            Place::None(_) | Place::Asked => {}
        }
        false
    }

    pub(super) fn is_asking(&self) -> bool {
        self.crew.iter().any(|member| member.place == Place::Asked)
    }

    pub(super) fn release_place(&mut self, member: usize, succeeded: bool) {
        self.actions.push(Action::ReleasePlace { member, succeeded });
        if self.crew[member].place != Place::Asked {
            self.crew[member].place = Place::None(0);
        }
    }
}
