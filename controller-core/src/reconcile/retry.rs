//! How long to wait before trying again.

use std::time::Duration;

/// For a correction that fails: 5 steps of 5 s, factor 1.0, jitter 0.1.
pub struct DefaultRetry;

impl DefaultRetry {
    pub const STEPS: u32 = 5;
    const DURATION: Duration = Duration::from_secs(5);

    /// The wait after this many attempts; `None` once the steps are used up.
    pub fn after(attempts: u32) -> Option<Duration> {
        (attempts < Self::STEPS).then(|| jittered(Self::DURATION))
    }
}

pub fn backoff(first: Duration, failures: u32, ceiling: Duration) -> Duration {
    jittered(crate::lifecycle::time::backoff(first, failures, ceiling))
}

fn jittered(wait: Duration) -> Duration {
    wait.mul_f64(1.0 + fastrand::f64() / 10.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn default_retry_makes_five_attempts_five_seconds_apart() {
        let waits: Vec<Duration> = (1..10).map_while(DefaultRetry::after).collect();
        assert_eq!(waits.len(), 4);
        assert!(waits.iter().all(|wait| (5000..=5500).contains(&wait.as_millis())));
    }

    #[test]
    fn backoff_doubles_up_to_its_ceiling() {
        let seconds = [1, 2, 4, u32::MAX]
            .map(|failures| backoff(Duration::from_secs(1), failures, Duration::from_secs(9)).as_secs());
        assert_eq!(seconds, [1, 2, 8, 9]);
    }
}
