//! How times and commits are spelled, at the terminal and on the page.

use jiff::Timestamp;

pub fn short_commit(commit: &str) -> String {
    commit.chars().take(7).collect()
}

/// A time that has passed: `5m ago`. This machine's clock may be behind the cluster's.
pub fn ago(time: &str) -> String {
    time.parse().map_or_else(
        |_| time.into(),
        |then: Timestamp| format!("{} ago", span(Timestamp::now().duration_since(then).as_secs())),
    )
}

/// A time to come: `2027-01-05T10:00:00Z (in 59m)`.
pub fn ahead(time: &str) -> String {
    time.parse().map_or_else(
        |_| time.into(),
        |then: Timestamp| format!("{time} (in {})", span(then.duration_since(Timestamp::now()).as_secs())),
    )
}

fn span(seconds: i64) -> String {
    match seconds {
        ..120 => format!("{}s", seconds.max(0)),
        120..7200 => format!("{}m", (seconds + 30) / 60),
        7200..172_800 => format!("{}h", (seconds + 1800) / 3600),
        _ => format!("{}d", (seconds + 43_200) / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_is_rounded_to_one_unit_and_is_never_negative() {
        assert_eq!([-5, 119, 120, 1799, 7200, 172_800].map(span), ["0s", "119s", "2m", "30m", "2h", "2d"]);
    }
}
