//! Whether a removal that is proven right goes ahead now. Pure.

use std::collections::VecDeque;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use crate::api::condition::format_time;
use crate::api::drift_monitor::HoldReason::{
    Cancelled, GracePeriod, Inherited, OtherClusterNamespace, RateLimit, Restored, SuccessorNotDeployed, Unvouched,
    UnvouchedHooks,
};
use crate::api::drift_monitor::{HeldRemoval, HoldReason};
use crate::api::keys::ReleaseKey;
use crate::api::retained::RemovalChoice;

/// What holds back the removal of releases.
#[derive(Clone, Debug, Default)]
pub struct Brakes {
    /// For every removal.
    pub grace: Duration,
    /// For releases that were deployed from another cluster namespace.
    pub moved_grace: Duration,
    /// How many releases may go within `window`. Zero is no limit.
    pub limit: usize,
    /// The time within which `limit` counts.
    pub window: Duration,
}

pub(super) struct RemovalFacts<'a> {
    pub release: &'a ReleaseKey,
    pub choice: Option<RemovalChoice>,
    /// Where the bundle was last known to want the release. `None` if Mooring never saw it do so.
    pub wanted_in: Option<&'a str>,
    pub cluster_namespace: &'a str,
    /// The bundle now names another release, which does not run yet.
    pub awaits_successor: bool,
    /// Its records came back from a backup after the bundle had gone.
    pub is_restored: bool,
    /// Only its records say that the release is ours, and whoever can create a Secret could forge those.
    pub is_unvouched: bool,
    pub has_delete_hooks: bool,
    /// This process or a DriftMonitor has seen the bundle want the release.
    pub is_remembered: bool,
    /// An earlier attempt has passed the brakes.
    pub has_begun: bool,
    /// The hold on record, from which the grace period counts.
    pub earlier: Option<&'a HeldRemoval>,
}

/// The releases that were let go, and when, for the limit.
pub(super) type RecentRemovals = VecDeque<(ReleaseKey, Timestamp)>;

impl HoldReason {
    pub(super) fn hold(
        self,
        release: &ReleaseKey,
        message: String,
        earlier: Option<&HeldRemoval>,
        until: Option<Timestamp>,
        now: Timestamp,
    ) -> HeldRemoval {
        HeldRemoval {
            terms: None,
            release: release.clone(),
            reason: self,
            message,
            since: format_time(self.since(earlier, now)),
            until: until.map(format_time).unwrap_or_default(),
            confirmed: false,
        }
    }

    /// While it waited for its successor the release was in service, so that time uses up no grace period.
    fn since(self, earlier: Option<&HeldRemoval>, now: Timestamp) -> Timestamp {
        let earlier = earlier.filter(|held| held.reason != SuccessorNotDeployed || self == SuccessorNotDeployed);
        earlier.and_then(|held| held.since.parse().ok()).unwrap_or(now)
    }
}

pub(super) fn cancelled(release: &ReleaseKey, earlier: Option<&HeldRemoval>, now: Timestamp) -> HeldRemoval {
    Cancelled.hold(release, "an operator has cancelled the removal".into(), earlier, None, now)
}

impl RemovalFacts<'_> {
    fn hold_for_successor(&self, now: Timestamp) -> HeldRemoval {
        let message = "the bundle names another release now, which is not deployed yet".into();
        SuccessorNotDeployed.hold(self.release, message, self.earlier, None, now)
    }
}

impl Brakes {
    /// `None` lets the removal go, and counts it in `recent`.
    pub(super) fn apply(
        &self,
        facts: &RemovalFacts<'_>,
        recent: &mut RecentRemovals,
        now: Timestamp,
    ) -> Option<HeldRemoval> {
        let after = |start: Timestamp, wait: Duration| start.checked_add(wait).unwrap_or(Timestamp::MAX);
        let hold = |reason: HoldReason, message: &str, until| {
            Some(reason.hold(facts.release, message.into(), facts.earlier, until, now))
        };
        let wanted_in = match (facts.choice, facts.wanted_in) {
            (Some(RemovalChoice::Confirm), _) => return None,
            (Some(RemovalChoice::Cancel), _) => {
                return Some(cancelled(facts.release, facts.earlier, now));
            }
            (None, None) => {
                return hold(Inherited, "Fleet's agent left this release behind, and someone may rely on it", None);
            }
            (None, Some(namespace)) => namespace,
        };
        if facts.is_restored {
            return hold(Restored, "it is an orphan that was restored from a backup, and no bundle wants it", None);
        }
        if facts.has_delete_hooks && (facts.is_unvouched || !facts.is_remembered) {
            return hold(
                UnvouchedHooks,
                "it has delete hooks, and no DriftMonitor shows that this agent deployed it",
                None,
            );
        }
        if facts.is_unvouched {
            return hold(Unvouched, "the agent's ledger does not show that this agent deployed it", None);
        }
        if facts.has_begun {
            return None;
        }
        // Otherwise each upgrade of the successor would start a grace period anew.
        let is_in_grace =
            facts.earlier.is_some_and(|held| held.reason == GracePeriod || held.reason == OtherClusterNamespace);
        if facts.awaits_successor && !is_in_grace {
            return Some(facts.hold_for_successor(now));
        }
        let since = GracePeriod.since(facts.earlier, now);
        let (moved_until, grace_until) = (after(since, self.moved_grace), after(since, self.grace));
        if wanted_in != facts.cluster_namespace && moved_until > now {
            let message =
                format!("it was deployed from the cluster namespace {wanted_in}, and its bundle may still arrive");
            return hold(OtherClusterNamespace, &message, Some(moved_until.max(grace_until)));
        }
        if grace_until > now {
            return hold(GracePeriod, "the grace period for removals has not ended", Some(grace_until));
        }
        if facts.awaits_successor {
            return Some(facts.hold_for_successor(now));
        }
        if self.limit == 0 {
            return None;
        }
        recent.retain(|(_, at)| after(*at, self.window) > now);
        // An uninstall that keeps failing counts once.
        if recent.iter().any(|(release, _)| release == facts.release) {
            return None;
        }
        // A restart forgets `recent`, but must not open the gate for those that were held.
        let promised =
            facts.earlier.filter(|held| held.reason == RateLimit).and_then(|held| held.until.parse::<Timestamp>().ok());
        let full_until =
            recent.front().filter(|_| recent.len() >= self.limit).map(|(_, oldest)| after(*oldest, self.window));
        if let Some(until) = full_until.or(promised.filter(|until| *until > now)) {
            return hold(
                RateLimit,
                &format!("{} releases were removed within {} s", self.limit, self.window.as_secs()),
                Some(until),
            );
        }
        recent.push_back((facts.release.clone(), now));
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NONE: Brakes = Brakes {
        grace: Duration::ZERO,
        moved_grace: Duration::from_hours(1),
        limit: 0,
        window: Duration::from_mins(1),
    };

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn facts(release: &ReleaseKey) -> RemovalFacts<'_> {
        RemovalFacts {
            release,
            choice: None,
            wanted_in: Some("here"),
            cluster_namespace: "here",
            awaits_successor: false,
            is_restored: false,
            is_unvouched: false,
            has_delete_hooks: false,
            is_remembered: true,
            has_begun: false,
            earlier: None,
        }
    }

    #[test]
    fn only_an_operator_releases_what_was_inherited_or_restored() {
        let release = ReleaseKey::default();
        let reason = |given| NONE.apply(&given, &mut VecDeque::new(), at(0)).map(|held| held.reason);
        assert_eq!(reason(facts(&release)), None);
        assert_eq!(
            reason(RemovalFacts { has_delete_hooks: true, is_remembered: false, has_begun: true, ..facts(&release) })
                .unwrap(),
            UnvouchedHooks
        );
        assert_eq!(reason(RemovalFacts { is_unvouched: true, ..facts(&release) }).unwrap(), Unvouched);
        assert_eq!(reason(RemovalFacts { wanted_in: None, ..facts(&release) }).unwrap(), Inherited);
        assert_eq!(reason(RemovalFacts { is_restored: true, ..facts(&release) }).unwrap(), Restored);
        assert_eq!(
            reason(RemovalFacts { wanted_in: None, choice: Some(RemovalChoice::Confirm), ..facts(&release) }),
            None
        );
        assert_eq!(reason(RemovalFacts { choice: Some(RemovalChoice::Cancel), ..facts(&release) }).unwrap(), Cancelled);
    }

    #[test]
    fn a_grace_period_counts_from_the_first_hold() {
        let release = ReleaseKey::default();
        let moved = |earlier| RemovalFacts { wanted_in: Some("before"), earlier, ..facts(&release) };
        let first = NONE.apply(&moved(None), &mut VecDeque::new(), at(0)).unwrap();
        assert_eq!(first.until, "1970-01-01T01:00:00Z");
        assert_eq!(NONE.apply(&moved(Some(&first)), &mut VecDeque::new(), at(3599)).as_ref(), Some(&first));
        assert_eq!(NONE.apply(&moved(Some(&first)), &mut VecDeque::new(), at(3600)), None);
    }

    #[test]
    fn the_wait_for_a_successor_uses_up_no_grace_period() {
        let release = ReleaseKey::default();
        let waited = facts(&release).hold_for_successor(at(0));
        let moved = RemovalFacts { wanted_in: Some("before"), earlier: Some(&waited), ..facts(&release) };
        assert_eq!(moved.hold_for_successor(at(7200)), waited);
        let held = NONE.apply(&moved, &mut RecentRemovals::new(), at(7200)).unwrap();
        assert_eq!((&*held.since, &*held.until), ("1970-01-01T02:00:00Z", "1970-01-01T03:00:00Z"));
    }

    #[test]
    fn an_upgrade_of_the_successor_does_not_start_the_grace_period_anew() {
        let release = ReleaseKey::default();
        let moved = RemovalFacts { wanted_in: Some("before"), ..facts(&release) };
        let first = NONE.apply(&moved, &mut RecentRemovals::new(), at(0)).unwrap();
        let upgrading = RemovalFacts { awaits_successor: true, earlier: Some(&first), ..moved };
        assert_eq!(NONE.apply(&upgrading, &mut RecentRemovals::new(), at(1800)).unwrap(), first);
        assert_eq!(NONE.apply(&upgrading, &mut RecentRemovals::new(), at(3600)).unwrap().reason, SuccessorNotDeployed);
    }

    #[test]
    fn a_failure_lifts_no_brake() {
        let release = ReleaseKey::default();
        let failed = HoldReason::Failed.hold(&release, String::new(), None, None, at(0));
        let brakes = Brakes { grace: Duration::from_mins(1), ..NONE };
        let held = brakes.apply(
            &RemovalFacts { earlier: Some(&failed), ..facts(&release) },
            &mut RecentRemovals::new(),
            at(1),
        );
        assert_eq!(held.unwrap().reason, GracePeriod);
    }

    #[test]
    fn the_limit_holds_the_rest_until_the_window_has_passed_also_across_a_restart() {
        let (release, brakes, mut recent) = (ReleaseKey::default(), Brakes { limit: 2, ..NONE }, VecDeque::new());
        for name in ["a", "a", "b", "a"] {
            assert_eq!(brakes.apply(&facts(&ReleaseKey::new("ns", name)), &mut recent, at(0)), None);
        }
        let held = brakes.apply(&facts(&release), &mut recent, at(2)).unwrap();
        let again = RemovalFacts { earlier: Some(&held), ..facts(&release) };
        assert!(brakes.apply(&again, &mut VecDeque::new(), at(3)).is_some());
        assert_eq!(brakes.apply(&again, &mut recent, at(60)), None);
    }
}
