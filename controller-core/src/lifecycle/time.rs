//! Time, as the lifecycle is told it.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use crate::retry::Backoff;

/// On the monotonic clock, since the agent's start.
pub type Moment = Duration;

#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    pub moment: Moment,
    /// For times that people name or that outlive the process. It may jump, so waits use `moment`.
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

    /// The wall clock's fraction of a second is the jitter, so that a seed replays it.
    pub(super) fn retry_at(self, backoff: Backoff, failures: u32) -> Moment {
        self.after(backoff.delay_with(failures, f64::from(self.wall.subsec_millisecond().abs()) / 1e3))
    }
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
        self.by(now.retry_at(Backoff::REQUEST, self.failures));
    }
}
