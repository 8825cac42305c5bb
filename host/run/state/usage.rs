//! What an agent has used.

use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// Includes the cached ones.
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cached_tokens: u64,
    pub cost_usd: Option<f64>,
}

impl Usage {
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    pub fn is_something(&self) -> bool {
        self.tokens() > 0 || self.cost_usd.is_some_and(|cost| cost > 0.0)
    }

    /// The `position`-th of `count` shares, which add up to the whole.
    pub fn share(&self, position: usize, count: usize) -> Self {
        let part = |whole: u64| whole / count as u64 + u64::from((position as u64) < whole % count as u64);
        Self {
            input_tokens: part(self.input_tokens),
            output_tokens: part(self.output_tokens),
            cached_tokens: part(self.cached_tokens),
            cost_usd: self.cost_usd.map(|cost| cost / count as f64),
        }
    }

    pub fn less(self, earlier: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_sub(earlier.input_tokens),
            output_tokens: self.output_tokens.saturating_sub(earlier.output_tokens),
            cached_tokens: self.cached_tokens.saturating_sub(earlier.cached_tokens),
            cost_usd: self.cost_usd.map(|cost| cost - earlier.cost_usd.unwrap_or(0.0)),
        }
    }

    /// `None` stands for "not reported", and stays so only if both are.
    pub fn sum(left: Option<Self>, right: Option<Self>) -> Option<Self> {
        left.into_iter().chain(right).reduce(|a, b| Self {
            input_tokens: a.input_tokens.saturating_add(b.input_tokens),
            output_tokens: a.output_tokens.saturating_add(b.output_tokens),
            cached_tokens: a.cached_tokens.saturating_add(b.cached_tokens),
            cost_usd: a.cost_usd.into_iter().chain(b.cost_usd).reduce(|a, b| a + b),
        })
    }
}
