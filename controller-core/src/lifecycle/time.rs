//! Time, as the lifecycle is told it.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

/// On the monotonic clock, since the agent's start.
pub type Moment = Duration;

#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    pub moment: Moment,
    /// Only for what must outlive the process.
    pub wall: Timestamp,
}

impl Now {
    pub(super) fn after(self, wait: Duration) -> Moment {
        self.moment.saturating_add(wait)
    }

    /// When to look at the wall clock again for `time`. That clock may be set meanwhile, so within a day.
    pub(super) fn moment_of(self, time: Timestamp) -> Moment {
        self.after(Duration::try_from(time.duration_since(self.wall)).unwrap_or_default().min(Duration::from_hours(24)))
    }

    /// See [`backoff`]. The wall clock's fraction of a second is the jitter, so that a seed replays it.
    pub(super) fn after_backoff(self, first: Duration, failures: u32, ceiling: Duration) -> Moment {
        self.after(
            backoff(first, failures, ceiling).mul_f64(1.0 + f64::from(self.wall.subsec_millisecond().abs()) / 1e4),
        )
    }

    /// The back-off for work that runs hooks, and so has side effects each time.
    pub(super) fn after_hooks(self, failures: u32) -> Moment {
        self.after_backoff(Duration::from_secs(30), failures, Duration::from_mins(30))
    }
}

/// Doubles `first` for each failure after the first, up to `ceiling`.
pub fn backoff(first: Duration, failures: u32, ceiling: Duration) -> Duration {
    first.saturating_mul(1 << failures.saturating_sub(1).min(20)).min(ceiling)
}

/// When some recurring work is next due, and how often in a row it has failed.
#[derive(Debug, Default)]
pub(super) struct Due {
    pub at: Option<Moment>,
    failures: u32,
}

impl Due {
    /// A later call never postpones an earlier one, so a stream of events cannot starve the work.
    pub fn by(&mut self, at: Moment) {
        self.at = Some(self.at.map_or(at, |earlier| earlier.min(at)));
    }

    pub fn is_healthy(&self) -> bool {
        self.failures == 0
    }

    pub fn succeeded(&mut self) {
        self.failures = 0;
    }

    pub fn failed(&mut self, now: Now) {
        self.failures = self.failures.saturating_add(1);
        self.by(now.after_backoff(Duration::from_millis(250), self.failures, Duration::from_secs(30)));
    }
}
