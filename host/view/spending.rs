//! What a run has used, and how that and its items divide among its agents.

use serde_json::{Value, json};

use super::json::usage_json;
use super::text::{dollars, plural};
use super::{View, causes};
use crate::run::{Account, Role, State, Status, Usage};

/// One agent and model, as worker or as judge.
pub struct Share<'a> {
    account: &'a Account,
    /// Of the items whose latest work is its own.
    ok: usize,
    failed: usize,
    usage: Option<Usage>,
}

/// Nothing, unless there are several.
fn shares(state: &State) -> Vec<Share<'_>> {
    let key = |account: &Account| (account.agent.clone(), account.model.clone(), account.role == Role::Judge);
    let mut shares: Vec<Share> = Vec::new();
    for (position, account) in state.accounts.iter().enumerate() {
        let running = state.paying().filter(|(payer, _)| *payer == position).map(|(_, usage)| usage);
        let usage = running.fold(account.spent, Usage::sum);
        match shares.iter_mut().find(|share| key(share.account) == key(account)) {
            Some(share) => share.usage = Usage::sum(share.usage, usage),
            None => shares.push(Share { account, ok: 0, failed: 0, usage }),
        }
    }
    if shares.len() < 2 {
        return Vec::new();
    }
    for (_, item) in state.items() {
        let is_its = |Share { account, .. }: &&mut Share| {
            account.role != Role::Judge && (&account.agent, &account.model) == (&item.agent, &item.model)
        };
        if let Some(share) = shares.iter_mut().find(is_its) {
            share.ok += usize::from(item.status == Status::Ok);
            share.failed += usize::from(item.status.is_failure());
        }
    }
    shares
}

/// `own` is the agent that the run began with.
pub fn agents_json(state: &State, own: Option<&str>) -> Value {
    let json = |Share { account, ok, failed, usage }| {
        let (agent, judge) = (account.agent.as_deref().map(String::as_str).or(own), account.role == Role::Judge);
        json!({ "agent": agent, "model": account.model, "judge": judge, "ok": ok, "failed": failed, "usage": usage_json(usage) })
    };
    shares(state).into_iter().map(json).collect()
}

/// Why agents left their items to others.
pub fn retired(state: &State) -> impl Iterator<Item = String> {
    state
        .retired
        .iter()
        .map(|(agent, why)| format!("{agent} gave way to the next agent, as {}", causes::retirement(why)))
}

impl View<'_> {
    pub(super) fn spending(&self) -> Option<String> {
        let (state, accounts) = (&self.state, &self.state.accounts);
        let total = state.usage().map(|usage| {
            let mut used = used(&usage);
            let unpriced = accounts.iter().map(|account| account.unpriced_tokens).fold(0, u64::saturating_add);
            if usage.cost_usd.is_some() && unpriced > 0 {
                used += &format!(" plus the unreported cost of {unpriced} of those tokens");
            }
            match accounts.iter().map(|account| account.unmetered).sum() {
                0 => format!("Used {used}."),
                silent => format!("Used {used}; {} reported no usage.", plural(silent, "attempt")),
            }
        });
        let split = shares(state).into_iter().map(|Share { account, ok, failed, usage }| {
            let agent = account.agent.as_deref().map(String::as_str).or(self.run.spec.agent()).unwrap_or_default();
            let model = account.model.as_ref().map(|model| format!(":{model}")).unwrap_or_default();
            let counts = match (account.role, failed) {
                (Role::Judge, _) => " as judge".into(),
                (_, 0) => format!(": {ok} ok"),
                _ => format!(": {ok} ok, {failed} failed"),
            };
            let usage = usage.filter(Usage::is_something);
            let cost = usage.and_then(|usage| usage.cost_usd).map(|cost| format!(", {}", dollars(cost)));
            let tokens = usage.map(|usage| format!("; {} tokens", usage.tokens()));
            format!("  {agent}{model}{counts}{}{}", tokens.unwrap_or_default(), cost.unwrap_or_default())
        });
        let mut split = split.peekable();
        let total = total.or_else(|| split.peek().map(|_| "By agent:".into()));
        total.into_iter().chain(split).reduce(|all, line| all + "\n" + &line)
    }
}

fn used(usage: &Usage) -> String {
    let share = usage.cached_tokens.saturating_mul(100) / usage.input_tokens.max(1);
    let cached = if usage.cached_tokens > 0 { format!(" ({share}% cached)") } else { String::new() };
    let cost = usage.cost_usd.map(|cost| format!(", {}", dollars(cost))).unwrap_or_default();
    format!("{} input tokens{cached}, {} output{cost}", usage.input_tokens, usage.output_tokens)
}
