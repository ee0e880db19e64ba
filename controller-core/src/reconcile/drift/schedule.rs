//! What a bundle's next drift pass must look at, and when a pass is due without an event.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::api::keys::ObjectKey;
use crate::driftdetect::ObjectEvent;
use crate::lifecycle::time::Moment;
use crate::monitor::inventory::{Blocker, Inventory};
use crate::retry::Backoff;

pub struct Pending {
    pub change: ObjectEvent,
    /// When the first of the merged events came.
    pub since: Instant,
}

pub type Changes = BTreeMap<Arc<ObjectKey>, Pending>;

impl Pending {
    pub fn add(changes: &mut Changes, key: Arc<ObjectKey>, change: ObjectEvent, now: Instant) {
        match changes.get_mut(&key) {
            Some(pending) => pending.change.absorb(change),
            None => drop(changes.insert(key, Self { change, since: now })),
        }
    }
}

#[derive(Default)]
pub struct Schedule {
    /// Every verdict is void.
    all: bool,
    /// Corrections that were given up may work now.
    retry: bool,
    /// Whether the last pass was allowed to correct.
    could_correct: bool,
    last_pass: Option<Moment>,
    resync_at: Option<Moment>,
    /// While the bundle is out of sync: when its drifted objects are read again, and how often they have been.
    recheck: Option<(Moment, u32)>,
    /// While some workload is not ready: when its Pods are looked at, and how often they have been.
    pods: Option<(Moment, u32)>,
    /// The release's records are to be read, whatever the index says.
    pub reread_release: bool,
}

impl Schedule {
    pub fn reconsider(&mut self, all: bool, retry: bool) {
        self.all |= all;
        self.retry |= retry;
    }

    /// Starts the slow resync if it is due. Returns whether that, or the recheck of a drifted bundle, is.
    pub fn start_resync(&mut self, interval: Duration, now: Moment) -> bool {
        let is_due = self.resync_at.is_some_and(|due| due <= now);
        if (is_due || self.resync_at.is_none()) && !interval.is_zero() {
            // Spread out, so that bundles that came together do not resync together.
            self.resync_at = Some(now + interval.mul_f64(0.75 + fastrand::f64() / 4.0));
        }
        self.all |= is_due;
        self.reread_release |= is_due;
        if let Some((due, rounds)) = self.recheck.as_mut().filter(|(due, _)| *due <= now) {
            *rounds += 1;
            *due = now + recheck_after(*rounds + 1, interval);
            self.retry = true;
            return true;
        }
        is_due
    }

    /// The events so far, and every object that is due for another reason.
    pub fn take(&mut self, mut changes: Changes, inventory: &mut Inventory, can_correct: bool, now: Moment) -> Changes {
        let all = std::mem::take(&mut self.all);
        let retry = std::mem::take(&mut self.retry) || all || (can_correct && !self.could_correct);
        (self.could_correct, self.last_pass) = (can_correct, Some(now));
        for (key, tracked) in inventory.iter_mut() {
            let is_due = tracked.blocker.as_deref().and_then(Blocker::retry_at).is_some_and(|due| due <= now);
            if retry {
                tracked.blocker.take_if(|blocker| matches!(**blocker, Blocker::Failed { .. }));
            }
            if all || is_due || tracked.seen.is_none() || tracked.has_error() || (retry && tracked.drift().is_some()) {
                tracked.seen.iter_mut().for_each(|seen| seen.digest = 0);
                Pending::add(&mut changes, key.clone(), ObjectEvent::Reread, Instant::now());
            }
        }
        changes.retain(|key, _| inventory.contains_key(key));
        changes
    }

    /// A new revision has other Pods.
    pub fn forget_pods(&mut self) {
        self.pods = None;
    }

    /// Most rollouts end before the first look, and then cost no request.
    pub fn is_time_for_pods(&mut self, is_any_unready: bool, is_urgent: bool, now: Moment) -> bool {
        let after = |looks| Backoff::seconds(2, 60).delay(looks);
        let (due, looks) = self.pods.unwrap_or((now + after(1), 0));
        let is_due = is_any_unready && (is_urgent || due <= now);
        self.pods = is_any_unready.then(|| if is_due { (now + after(looks + 1), looks + 1) } else { (due, looks) });
        is_due
    }

    /// When the next pass is due, at the latest.
    pub fn next_pass(&mut self, inventory: &Inventory, interval: Duration, now: Moment) -> Option<Moment> {
        // Some drift hides from the watches: an object without our label, or of a kind that is not served.
        if inventory.values().any(|tracked| tracked.drift().is_some()) {
            self.recheck.get_or_insert_with(|| (now + recheck_after(1, interval), 0));
        } else {
            self.recheck = None;
        }
        let retries = inventory.values().filter_map(|tracked| tracked.blocker.as_deref()?.retry_at());
        // One that this pass has left overdue cannot be made, and the event that allows it brings a pass.
        let retries = retries.filter(|due| self.last_pass.is_none_or(|began| *due > began));
        retries.chain(self.resync_at).chain([self.recheck, self.pods].into_iter().flatten().map(|(due, _)| due)).min()
    }
}

fn recheck_after(round: u32, interval: Duration) -> Duration {
    let ceiling = if interval.is_zero() { Duration::from_hours(1) } else { interval };
    Backoff { first: Duration::from_mins(1), ceiling }.delay(round)
}
