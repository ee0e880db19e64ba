//! A correction that works but is undone again and again is a fight. Each object, and each release, is slowed alone.

use std::hash::Hash;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use governor::clock::Clock;
use governor::middleware::NoOpMiddleware;
use governor::state::keyed::DefaultKeyedStateStore;
use governor::{Quota, RateLimiter};
use parking_lot::Mutex;

use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::lifecycle::time::Moment;

/// The latest moment that the lifecycle has given to a pass.
#[derive(Clone, Default)]
struct PassClock(Arc<Mutex<Moment>>);

impl Clock for PassClock {
    type Instant = Moment;

    fn now(&self) -> Moment {
        *self.0.lock()
    }
}

type Limiter<K> = RateLimiter<K, DefaultKeyedStateStore<K>, PassClock, NoOpMiddleware<Moment>>;

pub struct Fights {
    objects: Limiter<ObjectKey>,
    releases: Limiter<ReleaseKey>,
}

/// Lets `burst` pass at once, and then one in each `period`.
fn limiter<K: Hash + Eq + Clone>(burst: u32, period: Duration) -> Limiter<K> {
    let burst = NonZeroU32::new(burst).unwrap_or(NonZeroU32::MIN);
    let quota = Quota::with_period(period).map_or(Quota::per_minute(burst), |quota| quota.allow_burst(burst));
    RateLimiter::new(quota, DefaultKeyedStateStore::default(), PassClock::default())
}

fn count<K: Hash + Eq + Clone>(limiter: &Limiter<K>, key: &K, now: Moment) -> Result<(), Moment> {
    let mut latest = limiter.clock().0.lock();
    *latest = now.max(*latest);
    drop(latest);
    limiter.check_key(key).map_err(|refusal| refusal.earliest_possible())
}

impl Fights {
    pub fn new() -> Self {
        Self { objects: limiter(8, Duration::from_secs(30)), releases: limiter(4, Duration::from_mins(2)) }
    }

    /// Counts one correction, or says until when it must wait.
    pub fn count_correction(&self, object: &ObjectKey, now: Moment) -> Result<(), Moment> {
        count(&self.objects, object, now)
    }

    pub fn count_redeploy(&self, release: &ReleaseKey, now: Moment) -> Result<(), Moment> {
        count(&self.releases, release, now)
    }

    pub fn forget_the_calm(&self) {
        self.objects.retain_recent();
        self.releases.retain_recent();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_is_corrected_eight_times_at_once_and_then_twice_a_minute() {
        let (fights, key, start) = (Fights::new(), ObjectKey::default(), Duration::from_hours(1));
        assert!((0..8).all(|_| fights.count_correction(&key, start).is_ok()));
        let next = start + Duration::from_secs(30);
        assert_eq!((fights.count_correction(&key, start), fights.count_correction(&key, next)), (Err(next), Ok(())));
    }
}
