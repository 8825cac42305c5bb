//! A run's spending caps.

use crate::run::state::{Cap, Halt, State, Status, Usage};

/// Sums of prices are inexact, and a cap of exactly three items must stop at three.
const ROUNDING: f64 = 1e-9;

#[derive(Debug, Default, Clone, Copy)]
pub struct Budget {
    pub cost_usd: Option<f64>,
    pub tokens: Option<u64>,
    /// The most that the settings allow of each.
    pub ceilings: (Option<f64>, Option<u64>),
    pub has_prices: bool,
}

/// How one cap stands.
struct Meter {
    cap: f64,
    /// By the attempts that have ended; `None` until one has said what it used.
    spent: Option<f64>,
    /// By each running attempt, so far.
    running: Vec<f64>,
}

impl Budget {
    /// Why nothing more may ever start, if that is so.
    pub fn exhausted(&self, state: &State) -> Option<Halt> {
        if let Some(meter) = self.cost(state) {
            if meter.left() <= ROUNDING {
                return Some(self.cost_reached());
            }
            if meter.spent.is_none() && state.unpriced_tokens > 0 && state.counts.of(Status::Ok) > 0 && !self.has_prices
            {
                return Some(Halt::Unpriced);
            }
        }
        let meter = self.tokens(state).filter(|meter| meter.left() <= ROUNDING)?;
        Some(Halt::AtCap { cap: Cap::MaxTotalTokens, amount: meter.cap, is_ceiling: self.tokens == self.ceilings.1 })
    }

    /// For when several attempts have ended: the halt, if a cap still has nothing to go by.
    pub fn unmeasured(&self, state: &State) -> Option<Halt> {
        let meters = [(Cap::MaxCostUsd, self.cost(state)), (Cap::MaxTotalTokens, self.tokens(state))];
        let (cap, _) = meters.into_iter().find(|(_, meter)| meter.as_ref().is_some_and(|it| it.spent.is_none()))?;
        Some(Halt::Unmeasured { cap, lacks_prices: state.unpriced_tokens > 0 })
    }

    pub fn cost_reached(&self) -> Halt {
        let (amount, is_ceiling) = (self.cost_usd.unwrap_or_default(), self.cost_usd == self.ceilings.0);
        Halt::AtCap { cap: Cap::MaxCostUsd, amount, is_ceiling }
    }

    /// Whether the running attempts are likely to use up a cap, taking each to end at the mean of those before. Until
    /// there is a mean, one runs alone: a whole first wave could cost many times the cap.
    pub fn is_committed(&self, state: &State) -> bool {
        let is_committed = |meter: Meter| {
            meter.spent.is_none_or(|spent| {
                let mean = spent / state.metered as f64;
                spent + meter.running.iter().map(|so_far| so_far.max(mean)).sum::<f64>() + ROUNDING >= meter.cap
            })
        };
        state.working().next().is_some() && self.cost(state).into_iter().chain(self.tokens(state)).any(is_committed)
    }

    pub fn cost_left(&self, state: &State) -> Option<f64> {
        self.cost(state).map(|meter| meter.left().max(ROUNDING))
    }

    /// Tokens that came with no cost count at the rate of those that came with one.
    fn cost(&self, state: &State) -> Option<Meter> {
        let (cap, spent) = (self.cost_usd?, state.spent.unwrap_or_default());
        let priced_tokens = spent.tokens() - state.unpriced_tokens;
        let known = spent.cost_usd.filter(|cost| *cost > 0.0 || priced_tokens > 0);
        let rate = known.filter(|_| priced_tokens > 0).map_or(0.0, |cost| cost / priced_tokens as f64);
        let cost = |usage: Usage| usage.cost_usd.unwrap_or(usage.tokens() as f64 * rate);
        let running = state.working().map(|so_far| so_far.map_or(0.0, cost)).collect();
        Some(Meter { cap, spent: known.map(|cost| cost + state.unpriced_tokens as f64 * rate), running })
    }

    fn tokens(&self, state: &State) -> Option<Meter> {
        let (cap, tokens) = (self.tokens? as f64, |usage: Usage| usage.tokens() as f64);
        let running = state.working().map(|so_far| so_far.map_or(0.0, tokens)).collect();
        Some(Meter { cap, spent: state.spent.map(tokens).filter(|spent| *spent > 0.0), running })
    }
}

impl Meter {
    fn left(&self) -> f64 {
        self.cap - self.spent.unwrap_or(0.0) - self.running.iter().sum::<f64>()
    }
}
