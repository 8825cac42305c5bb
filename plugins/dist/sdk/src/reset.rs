//! When a limit lifts, from the words that a CLI has for it.

use std::time::SystemTime;

use crate::Request;

const DAY: i64 = 86_400;
const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
/// Times are printed to the minute, and take a while to reach us. One this far back has just passed.
const JUST_PASSED: i64 = 300;

/// The seconds in "retry after 2s", "try again in 4 days 3 hours" or "reset after 1h2m3.5s".
pub(crate) fn wait_in(words: &str) -> Option<u32> {
    let leads = ["retry after ", "retry in ", "try again in ", "reset after ", "resets in ", "reset in "];
    let mut rest = leads.iter().find_map(|lead| Some(words.split_once(lead)?.1))?.trim_start_matches('~');
    let mut total = None;
    while let Some((seconds, after)) = duration_at(rest) {
        total = Some(total.unwrap_or(0.0) + seconds);
        rest = after.trim_start_matches([' ', ',']);
    }
    total.map(|seconds: f64| seconds.ceil() as u32)
}

fn duration_at(text: &str) -> Option<(f64, &str)> {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number: f64 = text[..text.len() - unit.len()].parse().ok()?;
    let unit = unit.trim_start();
    let scale = [("ms", 0.001), ("milli", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", 86400.0)]
        .iter()
        .find_map(|(name, scale)| unit.starts_with(name).then_some(scale))?;
    Some((number * scale, unit.trim_start_matches(|c: char| c.is_ascii_alphabetic())))
}

/// The user's time zone, as `par5.utc_offset` gives it.
pub(crate) struct Zone(Vec<i64>);

impl Zone {
    pub fn of(request: &Request) -> Self {
        Self(request.setting("par5.utc_offset").unwrap_or_default().split(' ').flat_map(str::parse).collect())
    }

    /// The seconds until "again at Dec 28th, 2026 5:02 PM", "again at 17:02" or "resets Dec 30, 5pm".
    pub fn wait_until(&self, words: &str) -> Option<u32> {
        let now = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs() as i64;
        let leads = ["again at ", "resets ", "reset at "];
        let stated = leads.iter().find_map(|lead| Stated::read(words.split_once(lead)?.1))?;
        let today = (now + self.0.first().unwrap_or(&0)) / DAY;
        let mut times =
            (today - 1..=today + 366).filter(|day| stated.is_on(*day)).map(|day| self.utc(day * DAY + stated.second));
        times.find(|time| *time > now - JUST_PASSED).map(|time| (time - now).max(0) as u32)
    }

    fn utc(&self, local: i64) -> i64 {
        match self.0[..] {
            [_, change, later] if local - later >= change => local - later,
            [offset, ..] => local - offset,
            [] => local,
        }
    }
}

/// A time of day, and as much of a date as was printed.
struct Stated {
    /// The year, the month and the day.
    date: [Option<i64>; 3],
    second: i64,
}

impl Stated {
    fn read(text: &str) -> Option<Self> {
        let mut date = [None; 3];
        let mut words = text.split(|c: char| c.is_whitespace() || c == ',').filter(|word| !word.is_empty()).take(8);
        let mut word = words.next()?;
        loop {
            let next = words.next();
            let suffix = word.trim_start_matches(|c: char| c.is_ascii_digit() || c == ':');
            let numbers: Vec<i64> =
                word[..word.len() - suffix.len()].split(':').flat_map(str::parse::<u16>).map(i64::from).collect();
            let half = if suffix.is_empty() { next.unwrap_or_default() } else { suffix };
            let half = ["am", "pm"].iter().position(|name| half.starts_with(name));
            match numbers[..] {
                [] => date[1] = (1..).zip(MONTHS).find(|(_, name)| word.starts_with(name)).map(|it| it.0).or(date[1]),
                [number] if half.is_none() => date[if number > 31 { 0 } else { 2 }] = Some(number),
                [hour, ..] => {
                    let hour = half.map_or(hour, |half| hour % 12 + 12 * half as i64);
                    let part = |at| numbers.get(at).unwrap_or(&0);
                    return Some(Self { date, second: hour * 3600 + part(1) * 60 + part(2) });
                }
            }
            word = next?;
        }
    }

    fn is_on(&self, day: i64) -> bool {
        self.date.iter().zip(date_of(day)).all(|(stated, actual)| stated.is_none_or(|stated| stated == actual))
    }
}

/// For days since 1970. Every fourth year is a leap year until 2100.
fn date_of(mut days: i64) -> [i64; 3] {
    let (mut year, mut month) = (1970, 1);
    loop {
        let length = match month {
            2 => 28 + i64::from(year % 4 == 0),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        };
        if days < length {
            return [year, month, days + 1];
        }
        (days, year, month) = (days - length, year + month / 12, month % 12 + 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_the_sum_of_its_parts_rounded_up() {
        for (words, seconds) in [
            ("retry after 2s", Some(2)),
            ("retry in 250ms", Some(1)),
            ("try again in 4 days, 3 hours.", Some(356_400)),
            ("reset after 1h2m3.5s", Some(3724)),
            ("resets in ~5 minutes", Some(300)),
            ("try again in a while", None),
            ("retry after 3 requests", None),
        ] {
            assert_eq!(wait_in(words), seconds, "{words}");
        }
    }

    #[test]
    fn a_time_is_read_with_as_much_of_a_date_as_it_has() {
        let read = |text| Stated::read(text).map(|stated| (stated.date, stated.second));
        assert_eq!(read("dec 28th, 2026 5:02 pm."), Some(([Some(2026), Some(12), Some(28)], 61_320)));
        assert_eq!(read("dec 30, 5pm"), Some(([None, Some(12), Some(30)], 61_200)));
        assert_eq!(read("17:02"), Some(([None; 3], 61_320)));
        assert_eq!(read("12:30 am"), Some(([None; 3], 1800)));
        assert_eq!(read("some later time"), None);
    }

    #[test]
    fn a_time_after_the_clocks_change_has_the_new_offset() {
        let zone = Zone(vec![3600, 100_000, 7200]);
        assert_eq!([zone.utc(50_000), zone.utc(150_000)], [46_400, 142_800]);
    }

    #[test]
    fn days_become_dates_across_a_leap_day() {
        assert_eq!(
            [0, 19_782, 19_783, 20_818].map(date_of),
            [[1970, 1, 1], [2024, 2, 29], [2024, 3, 1], [2026, 12, 31]]
        );
    }
}
