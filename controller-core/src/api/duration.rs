//! Go's durations, such as `15m0s`, and days of 24 hours.

use std::time::Duration;

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[error("{0:?} is not a duration; write one such as 90s, 1h30m or 2d")]
pub struct DurationError(String);

/// The longest that Go can write. It also keeps sums with the clock from overflowing.
const MAX_SECONDS: f64 = 9.2e9;

pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    seconds(text.trim()).map(Duration::from_secs_f64).ok_or_else(|| DurationError(text.into()))
}

fn seconds(text: &str) -> Option<f64> {
    if text == "0" {
        return Some(0.0);
    }
    let is_number = |each: char| each.is_ascii_digit() || each == '.';
    let (mut rest, mut total) = (text, 0.0);
    loop {
        let (number, tail) = rest.split_at(rest.find(|each| !is_number(each))?);
        let (unit, tail) = tail.split_at(tail.find(is_number).unwrap_or(tail.len()));
        let scale = match unit {
            "ns" => 1e-9,
            "us" | "µs" => 1e-6,
            "ms" => 1e-3,
            "s" => 1.0,
            "m" => 60.0,
            "h" => 3600.0,
            "d" => 86_400.0,
            _ => return None,
        };
        total += number.parse::<f64>().ok()? * scale;
        if tail.is_empty() {
            return (total <= MAX_SECONDS).then_some(total);
        }
        rest = tail;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn go_durations_are_read() {
        for (text, millis) in
            [("15m0s", 900_000), ("0", 0), ("1.5h", 5_400_000), ("1s500ms", 1500), ("1d1s", 86_401_000)]
        {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "5", "m", "-1s", "1w", "1s2", "1..2s", "99999999999999999999999h"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
