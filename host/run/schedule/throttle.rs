//! When an agent may start, across all the runs of this process: rate limits belong to the account, not to a run.

/// A limit that will last, or has lasted, longer than this stops the run.
const LASTING_MS: u64 = 15 * 60_000;
/// With no limit met for this long after a pause, it is forgotten.
const FORGET_MS: u64 = 5 * 60_000;
/// How soon to ask again when another run holds the places.
const RECHECK_MS: u64 = 25;

#[derive(Debug, Default)]
pub struct Throttle {
    running: usize,
    last_start: u64,
    limit: Option<Limit>,
}

#[derive(Debug, Clone, Copy)]
struct Limit {
    until: u64,
    /// When the limits began that no success has followed, and how many pauses they have caused.
    streak: Option<(u64, u32)>,
    /// How many may run at once. Each success adds one, so it doubles with each wave.
    window: usize,
}

impl Throttle {
    /// Takes a place, or says when to ask again.
    pub fn enter(&mut self, now: u64, most: Option<usize>, gap_ms: u64) -> Result<(), u64> {
        self.limit.take_if(|limit| now > limit.until + FORGET_MS && self.running == 0);
        let earliest = (self.last_start.min(now) + gap_ms).max(self.limit.map_or(0, |limit| limit.until));
        if now < earliest {
            return Err(earliest);
        }
        if self.is_full(most) || self.is_full(self.limit.map(|limit| limit.window)) {
            return Err(now + RECHECK_MS);
        }
        (self.running, self.last_start) = (self.running + 1, now);
        Ok(())
    }

    pub fn is_full(&self, most: Option<usize>) -> bool {
        most.is_some_and(|most| self.running >= most)
    }

    pub fn leave(&mut self, succeeded: bool) {
        self.running -= 1;
        if let (Some(limit), true) = (&mut self.limit, succeeded) {
            (limit.window, limit.streak) = (limit.window + 1, None);
        }
    }

    /// Pauses starts for as long as the CLI says, and for at least a second that doubles with each pause, up to a minute.
    pub fn limited(&mut self, now: u64, wait_seconds: Option<u32>) {
        let earlier = self.limit.map_or(0, |limit| limit.until);
        let (since, pauses) = self.limit.and_then(|limit| limit.streak).unwrap_or((now, 0));
        let backoff = if now < earlier { 0 } else { (1 << pauses.min(6)).min(60) };
        let until = earlier.max(now + 1000 * u64::from(wait_seconds.unwrap_or(0).max(backoff)));
        self.limit = Some(Limit { until, streak: Some((since, pauses + u32::from(backoff > 0))), window: 1 });
    }

    pub fn paused_until(&self, now: u64) -> Option<u64> {
        self.limit.map(|limit| limit.until).filter(|until| *until > now)
    }

    pub fn is_lasting(&self, now: u64) -> bool {
        self.limit.is_some_and(|limit| {
            let has_lasted = limit.streak.is_some_and(|(since, _)| now.saturating_sub(since) > LASTING_MS);
            limit.until > now + LASTING_MS || (limit.until > now && has_lasted)
        })
    }

    /// A new call gets one try under a lasting limit, since the account or the model may have changed.
    pub fn reopen(&mut self, now: u64) {
        if self.is_lasting(now) {
            self.limit = Some(Limit { until: now, streak: None, window: 1 });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_that_keeps_coming_back_is_lasting_after_fifteen_minutes() {
        let (mut throttle, mut now) = (Throttle::default(), 0);
        while !throttle.is_lasting(now) {
            now = throttle.paused_until(now).unwrap_or(now);
            throttle.enter(now, None, 0).unwrap();
            throttle.limited(now, None);
            throttle.leave(false);
        }
        assert!((LASTING_MS..=LASTING_MS + 60_000).contains(&now), "{now}");
    }

    #[test]
    fn concurrency_doubles_with_each_wave_after_a_pause() {
        let mut throttle = Throttle::default();
        throttle.limited(0, Some(3));
        assert_eq!(throttle.enter(2999, None, 0), Err(3000));
        let mut wave = || {
            let size = (0..100).take_while(|_| throttle.enter(3000, Some(6), 0).is_ok()).count();
            (0..size).for_each(|_| throttle.leave(true));
            size
        };
        assert_eq!([wave(), wave(), wave(), wave()], [1, 2, 4, 6]);
    }
}
