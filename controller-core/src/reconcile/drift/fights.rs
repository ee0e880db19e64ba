//! A correction that works but is undone again and again is a fight. Each object, and each release, is slowed alone.

use std::num::NonZeroU32;
use std::time::Duration;

use governor::clock::{Clock, DefaultClock};
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};

use crate::api::keys::{ObjectKey, ReleaseKey};

pub struct Fights {
    objects: DefaultKeyedRateLimiter<ObjectKey>,
    releases: DefaultKeyedRateLimiter<ReleaseKey>,
}

/// `burst` at once, then one in each `period`.
fn quota(burst: u32, period: Duration) -> Quota {
    let burst = NonZeroU32::new(burst).unwrap_or(NonZeroU32::MIN);
    Quota::with_period(period).map_or(Quota::per_minute(burst), |quota| quota.allow_burst(burst))
}

impl Fights {
    pub fn new() -> Self {
        Self {
            objects: RateLimiter::keyed(quota(8, Duration::from_secs(30))),
            releases: RateLimiter::keyed(quota(4, Duration::from_mins(2))),
        }
    }

    /// Counts one correction, or says how long it must wait.
    pub fn admit_correction(&self, object: &ObjectKey) -> Result<(), Duration> {
        self.objects.check_key(object).map_err(|refusal| refusal.wait_time_from(DefaultClock::default().now()))
    }

    pub fn admit_redeploy(&self, release: &ReleaseKey) -> Result<(), Duration> {
        self.releases.check_key(release).map_err(|refusal| refusal.wait_time_from(DefaultClock::default().now()))
    }

    pub fn forget_the_calm(&self) {
        self.objects.retain_recent();
        self.releases.retain_recent();
    }
}
