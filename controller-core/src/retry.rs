//! The one policy for trying again: the wait doubles up to a ceiling, and has up to a tenth of jitter.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub first: Duration,
    pub ceiling: Duration,
}

impl Backoff {
    /// For a request that costs little.
    pub const REQUEST: Self = Self { first: Duration::from_millis(250), ceiling: Duration::from_secs(30) };
    /// For a run of Helm.
    pub const HELM: Self = Self::seconds(1, 120);
    /// For work that runs hooks, and so has side effects each time.
    pub const HOOKS: Self = Self::seconds(30, 1800);

    pub const fn seconds(first: u64, ceiling: u64) -> Self {
        Self { first: Duration::from_secs(first), ceiling: Duration::from_secs(ceiling) }
    }

    /// The wait after this many failures in a row.
    pub fn delay(self, failures: u32) -> Duration {
        self.delay_with(failures, fastrand::f64())
    }

    /// The same for code that must replay, with a `jitter` from 0 to 1.
    pub fn delay_with(self, failures: u32, jitter: f64) -> Duration {
        // Every ceiling is reached long before.
        const MAX_STEPS: usize = 32;
        let delays =
            ExponentialBuilder::new().with_min_delay(self.first.min(self.ceiling)).with_max_delay(self.ceiling);
        let delay = delays.with_max_times(MAX_STEPS).build().take(failures.max(1) as usize).last();
        delay.unwrap_or(self.ceiling).mul_f64(1.0 + jitter / 10.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_doubles_up_to_its_ceiling_with_a_tenth_of_jitter() {
        let waits = |jitter| {
            [1, 2, 4, u32::MAX].map(|failures| Backoff::seconds(10, 90).delay_with(failures, jitter).as_secs())
        };
        assert_eq!((waits(0.0), waits(1.0)), ([10, 20, 80, 90], [11, 22, 88, 99]));
    }
}
