//! A run's spending caps.

use crate::run::entry::{Halt, StopReason, Usage};
use crate::run::state::State;

/// Sums of prices are inexact, and a cap of exactly three items must stop at three.
const ROUNDING: f64 = 1e-9;

#[derive(Debug, Default, Clone, Copy)]
pub struct Budget {
    pub cost_usd: Option<f64>,
    pub tokens: Option<u64>,
}

type Measure = fn(&Usage) -> f64;

impl Budget {
    /// Why nothing more may ever start, if that is so.
    pub fn exhausted(&self, state: &State) -> Option<Halt> {
        self.caps().next()?;
        let used = state.usage().unwrap_or_default();
        let unpriced = state.spent.is_some_and(|spent| spent.tokens() > 0 && spent.cost_usd.is_none());
        let why = match (self.cost_usd, self.tokens) {
            (Some(cap), _) if cost(&used) + ROUNDING >= cap => format!("Spending reached max_cost_usd ({cap})."),
            (_, Some(cap)) if used.tokens() >= cap => format!("Spending reached max_total_tokens ({cap})."),
            (Some(_), _) if unpriced => {
                "The agent reported no cost for this model, so max_cost_usd cannot be kept. Set \
                its `prices` in par5.toml, and start a run of the pending items."
                    .into()
            }
            _ => return None,
        };
        Some(StopReason::Budget.because(why))
    }

    /// Whether the running attempts are likely to use up a cap, taking each to end at the mean of those before. Until
    /// there is a mean, one runs alone: a whole first wave could cost many times the cap.
    pub fn is_committed(&self, state: &State) -> bool {
        !state.running.is_empty()
            && self.caps().any(|(cap, measure)| {
                let spent = state.spent.as_ref().map_or(0.0, measure);
                let mean = spent / state.metered.max(1) as f64;
                let likely = state.running.values().map(|so_far| so_far.as_ref().map_or(0.0, measure).max(mean));
                state.metered == 0 || spent + likely.sum::<f64>() + ROUNDING >= cap
            })
    }

    pub fn cost_left(&self, state: &State) -> Option<f64> {
        self.cost_usd.map(|cap| (cap - state.usage().as_ref().map_or(0.0, cost)).max(ROUNDING))
    }

    fn caps(&self) -> impl Iterator<Item = (f64, Measure)> {
        let tokens: Measure = |usage| usage.tokens() as f64;
        let by_cost = self.cost_usd.map(|cap| (cap, cost as Measure));
        by_cost.into_iter().chain(self.tokens.map(|cap| (cap as f64, tokens)))
    }
}

fn cost(usage: &Usage) -> f64 {
    usage.cost_usd.unwrap_or(0.0)
}
