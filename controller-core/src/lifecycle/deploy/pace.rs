//! The brake on deploys, whatever causes them: a chart may rewrite its own values, and a manager may flap.

use std::time::Duration;

use crate::api::fingerprint::Fingerprint;
use crate::lifecycle::time::Moment;

/// So many deploys pass at once, and after that one in each interval.
struct Rate {
    burst: u32,
    interval: Duration,
}

/// For deploys of the version that was deployed last.
const REPEATS: Rate = Rate { burst: 8, interval: Duration::from_secs(30) };
const NEW_VERSIONS: Rate = Rate { burst: 30, interval: Duration::from_secs(5) };

#[derive(Debug, Default)]
pub(super) struct Pace {
    last_version: Fingerprint,
    /// When each allowance is whole again.
    repeats: Moment,
    new_versions: Moment,
}

impl Pace {
    /// The earliest moment for a deploy of this version.
    pub fn next(&self, version: &str) -> Moment {
        let (rate, whole_at) = if Fingerprint::of(&version) == self.last_version {
            (REPEATS, self.repeats)
        } else {
            (NEW_VERSIONS, self.new_versions)
        };
        whole_at.saturating_sub(rate.interval * (rate.burst - 1))
    }

    pub fn count(&mut self, version: &str, now: Moment) {
        if Fingerprint::of(&version) == self.last_version {
            self.repeats = self.repeats.max(now) + REPEATS.interval;
        } else {
            *self = Self {
                last_version: Fingerprint::of(&version),
                repeats: Moment::ZERO,
                new_versions: self.new_versions.max(now) + NEW_VERSIONS.interval,
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_are_slowed_after_a_burst_and_a_new_version_is_not() {
        let (mut pace, now) = (Pace::default(), Duration::from_hours(1));
        let mut passed = 0;
        while pace.next("one") <= now {
            pace.count("one", now);
            passed += 1;
        }
        assert_eq!((passed, pace.next("one")), (1 + REPEATS.burst, now + REPEATS.interval));
        assert!(pace.next("two") <= now);
    }
}
