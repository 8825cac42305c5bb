//! Time, as the record keeps it and as replies say it.

use std::time::{Duration, SystemTime};

/// Milliseconds since 1970.
pub fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}

pub fn seconds(duration: Duration) -> String {
    match duration.as_secs() {
        0 => format!("{} s", (duration.as_secs_f64() * 100.0).round() / 100.0),
        1..10 => format!("{} s", (duration.as_secs_f64() * 10.0).round() / 10.0),
        whole @ 10..600 => format!("{whole} s"),
        whole @ 600..7200 => format!("{} min", whole / 60),
        whole => format!("{} h {} min", whole / 3600, whole / 60 % 60),
    }
}
