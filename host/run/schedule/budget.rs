//! A run's spending caps.

use super::Worker;
use crate::run::state::{Account, Cap, Halt, Role, State, Step, Usage};

/// Sums of prices are inexact, and a cap of exactly three items must stop at three.
const ROUNDING: f64 = 1e-9;

/// Ceilings come first, as a halt names the first that is reached.
#[derive(Debug, Default, Clone)]
pub struct Budget(pub Vec<Allowance>);

#[derive(Debug, Clone)]
pub struct Allowance {
    pub cap: Cap,
    pub amount: f64,
    /// The agent whose ceiling it is. The call's own cap covers them all.
    pub agent: Option<String>,
}

impl Budget {
    /// Why the worker may start nothing more, if that is so.
    pub fn exhausted(&self, state: &State, worker: &Worker) -> Option<Halt> {
        self.binding(worker).find_map(|allowance| {
            let is_unpriced = || {
                let has_answered = |account: &Account| account.has_answered && account.unpriced_tokens > 0;
                allowance.cap == Cap::MaxCostUsd
                    && !worker.has_prices
                    && !allowance.measures(state, worker)
                    && own(state, worker).any(has_answered)
            };
            (allowance.left(state) <= ROUNDING).then(|| allowance.reached()).or(is_unpriced().then_some(Halt::Unpriced))
        })
    }

    /// For when several of the worker's attempts have ended: the halt, if a cap still has nothing to go by.
    pub fn unmeasured(&self, state: &State, worker: &Worker) -> Option<Halt> {
        let cap = self.binding(worker).find(|allowance| !allowance.measures(state, worker))?.cap;
        Some(Halt::Unmeasured { cap, lacks_prices: own(state, worker).any(|account| account.unpriced_tokens > 0) })
    }

    /// Whether what is under way is likely to use up a cap, taking each step to end at the mean of its like. Until there
    /// is a mean, one runs alone: a whole first wave could cost many times the cap. New work also leaves enough to judge
    /// the work that has begun.
    pub fn is_committed(&self, state: &State, worker: &Worker, step: Step) -> bool {
        let is_unjudged = |index: &&usize| state.item(**index).step != Step::Judge || !state.item(**index).is_paying();
        let unjudged = if step == Step::Work { state.running.keys().filter(is_unjudged).count() } else { 0 };
        self.binding(worker).any(|allowance| {
            let mean = |account: &Account| Some(allowance.spent(state, account)? / account.metered.max(1) as f64);
            let to_come = allowance.running(state).map(|(account, so_far)| Some((mean(account)? - so_far).max(0.0)));
            let judges = allowance.accounts(state).filter(|account| account.role == Role::Judge);
            let judging = judges.filter_map(mean).fold(0.0, f64::max) * unjudged as f64;
            to_come.sum::<Option<f64>>().is_none_or(|to_come| to_come + judging + ROUNDING >= allowance.left(state))
        })
    }

    /// How many items of a batch are likely to fit under the caps, and at least one.
    pub fn room(&self, state: &State, worker: &Worker) -> usize {
        let fitting = self.binding(worker).filter_map(|allowance| {
            let account = own(state, worker).filter(|account| account.role == Role::Batch).last()?;
            let mean = allowance.spent(state, account)? / account.metered.max(1) as f64;
            let to_come: f64 = allowance.running(state).map(|(_, so_far)| (mean - so_far).max(0.0)).sum();
            Some(((allowance.left(state) - to_come) / mean - ROUNDING).ceil().max(1.0) as usize)
        });
        fitting.min().unwrap_or(usize::MAX)
    }

    /// What is left under the nearest cap on cost, and the halt for reaching that.
    pub fn cost_left(&self, state: &State, worker: &Worker) -> Option<(f64, Halt)> {
        let costs = self.binding(worker).filter(|allowance| allowance.cap == Cap::MaxCostUsd);
        costs.map(|it| (it.left(state).max(ROUNDING), it.reached())).min_by(|a, b| a.0.total_cmp(&b.0))
    }

    fn binding(&self, worker: &Worker) -> impl Iterator<Item = &Allowance> {
        self.0.iter().filter(|allowance| allowance.agent.as_ref().is_none_or(|agent| *agent == worker.name))
    }
}

fn own<'a>(state: &'a State, worker: &Worker) -> impl Iterator<Item = &'a Account> {
    state
        .accounts
        .iter()
        .filter(|account| account.is_of(&worker.name) && account.model.as_deref() == worker.model.as_ref())
}

/// The cost of the tokens that came with one, and how many they are.
fn priced(account: &Account) -> Option<(f64, u64)> {
    let (spent, tokens) = account.spent.map(|spent| (spent, spent.tokens() - account.unpriced_tokens))?;
    spent.cost_usd.filter(|cost| *cost > 0.0 || tokens > 0).map(|cost| (cost, tokens))
}

/// For tokens that came with no cost: the rate of those that came with one, the account's own or else the run's.
fn rate(state: &State, account: &Account) -> f64 {
    let of_all = || state.accounts.iter().filter_map(priced).reduce(|a, b| (a.0 + b.0, a.1.saturating_add(b.1)));
    priced(account).or_else(of_all).filter(|(_, tokens)| *tokens > 0).map_or(0.0, |(cost, tokens)| cost / tokens as f64)
}

impl Allowance {
    fn reached(&self) -> Halt {
        Halt::AtCap { cap: self.cap, amount: self.amount, is_ceiling: self.agent.is_some() }
    }

    fn covers(&self, account: &Account) -> bool {
        self.agent.as_ref().is_none_or(|agent| account.is_of(agent))
    }

    fn accounts<'a>(&self, state: &'a State) -> impl Iterator<Item = &'a Account> {
        state.accounts.iter().filter(|account| self.covers(account))
    }

    fn measures(&self, state: &State, worker: &Worker) -> bool {
        own(state, worker).any(|account| self.spent(state, account).is_some())
    }

    /// `None` until a step has said what it used.
    fn spent(&self, state: &State, account: &Account) -> Option<f64> {
        match self.cap {
            Cap::MaxCostUsd => {
                priced(account).map(|(cost, _)| cost + account.unpriced_tokens as f64 * rate(state, account))
            }
            Cap::MaxTotalTokens => account.spent.map(|spent| spent.tokens() as f64).filter(|tokens| *tokens > 0.0),
        }
    }

    fn measure(&self, state: &State, account: &Account, usage: Usage) -> f64 {
        match self.cap {
            Cap::MaxCostUsd => usage.cost_usd.unwrap_or_else(|| usage.tokens() as f64 * rate(state, account)),
            Cap::MaxTotalTokens => usage.tokens() as f64,
        }
    }

    /// Each running step's account, and what the step has used so far.
    fn running<'a>(&self, state: &'a State) -> impl Iterator<Item = (&'a Account, f64)> {
        let steps = state.paying().map(|(position, so_far)| (&state.accounts[position], so_far.unwrap_or_default()));
        steps
            .filter(|(account, _)| self.covers(account))
            .map(|(account, so_far)| (account, self.measure(state, account, so_far)))
    }

    fn left(&self, state: &State) -> f64 {
        let guess = |account: &Account| self.measure(state, account, account.spent.unwrap_or_default());
        let spent = self.accounts(state).map(|account| self.spent(state, account).unwrap_or_else(|| guess(account)));
        self.amount - spent.chain(self.running(state).map(|(_, so_far)| so_far)).sum::<f64>()
    }
}
