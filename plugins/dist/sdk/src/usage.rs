//! Sums of tokens and cost, and one attempt's share of a conversation.

use std::ops::AddAssign;

use crate::Usage;

impl Usage {
    pub const ZERO: Self = Self { input_tokens: 0, cached_tokens: 0, output_tokens: 0, cost_usd: Some(0.0) };

    /// Sets the cost that a CLI reported. Tokens that cost 0 come from a model that the CLI has no price for, so
    /// their cost is unknown.
    #[must_use]
    pub fn costing(self, cost_usd: Option<f64>) -> Self {
        let unused = self.input_tokens == 0 && self.output_tokens == 0;
        Self { cost_usd: cost_usd.filter(|&cost| cost > 0.0 || unused), ..self }
    }

    /// A conversation's id and its total so far as one string, for a CLI that keeps counting when it resumes.
    pub fn attach_to(self, id: &str) -> String {
        let Self { input_tokens, cached_tokens, output_tokens, cost_usd } = self;
        format!("{id} {input_tokens} {cached_tokens} {output_tokens} {}", cost_usd.unwrap_or_default())
    }

    /// Undoes [`attach_to`](Self::attach_to). A bare id has used nothing.
    pub fn detach_from(conversation: &str) -> (&str, Self) {
        let mut words = conversation.split(' ');
        let id = words.next().unwrap_or_default();
        let mut next = || words.next().and_then(|word| word.parse::<f64>().ok()).unwrap_or_default();
        let (input_tokens, cached_tokens, output_tokens) = (next() as u64, next() as u64, next() as u64);
        (id, Self { input_tokens, cached_tokens, output_tokens, cost_usd: Some(next()) })
    }

    /// This attempt's share of a conversation's total. A total below the earlier one has been counted anew.
    #[must_use]
    pub fn since(self, earlier: Self) -> Self {
        if self.input_tokens < earlier.input_tokens {
            return self;
        }
        Self {
            input_tokens: self.input_tokens - earlier.input_tokens,
            cached_tokens: self.cached_tokens.saturating_sub(earlier.cached_tokens),
            output_tokens: self.output_tokens.saturating_sub(earlier.output_tokens),
            cost_usd: self.cost_usd.map(|cost| (cost - earlier.cost_usd.unwrap_or_default()).max(0.0)),
        }
    }
}

impl AddAssign for Usage {
    /// The sum's cost is unknown if either part's is.
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cost_usd = self.cost_usd.zip(other.cost_usd).map(|(ours, theirs)| ours + theirs);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn used(replies: u64, cost_usd: Option<f64>) -> Usage {
        Usage { input_tokens: 100 * replies, cached_tokens: 20 * replies, output_tokens: 10 * replies, cost_usd }
    }

    #[test]
    fn a_total_travels_with_its_conversation() {
        assert_eq!(Usage::detach_from(&used(2, Some(0.25)).attach_to("id")), ("id", used(2, Some(0.25))));
        assert_eq!(Usage::detach_from("id"), ("id", Usage::ZERO));
    }

    #[test]
    fn an_attempts_share_is_what_it_added_unless_counting_began_anew() {
        assert_eq!(used(3, Some(0.75)).since(used(2, Some(0.5))), used(1, Some(0.25)));
        assert_eq!(used(1, Some(0.25)).since(used(2, Some(0.5))), used(1, Some(0.25)));
    }

    #[test]
    fn tokens_that_cost_nothing_make_the_sums_cost_unknown() {
        let mut total = used(1, Some(0.25));
        total += used(1, None).costing(Some(0.0));
        assert_eq!(total, used(2, None));
    }
}
