//! What must hold once the faults have stopped and everything is quiet.

use super::manager::Flaw;
use super::runtime::World;
use crate::api::condition::INSTALLED;
use crate::api::drift_monitor::HoldReason::{Cancelled, Restored, SuccessorNotDeployed, Unvouched};
use crate::api::keys::ObjectKey;
use crate::api::retained::RemovalChoice;
use crate::api::revision::Phase;

impl World {
    pub fn check_converged(&self) {
        self.trace(|| {
            format!(
                "! end {:?}",
                self.cluster
                    .objects
                    .iter()
                    .map(|(key, live)| format!("{key} of {}", live.holder()))
                    .collect::<Vec<_>>()
            )
        });
        for (name, offer) in &self.offers {
            let (version, status) = (&offer.version, offer.status.clone().unwrap_or_default());
            let records = self.cluster.records(&version.release);
            assert!(
                records.iter().all(|record| !record.revision.phase.is_unfinished()),
                "{} is stuck",
                version.release
            );
            assert!(self.cluster.monitors.contains_key(name), "{name} has no DriftMonitor");
            if self.offers.values().filter(|other| other.version.release == version.release).count() > 1 {
                continue;
            }
            if version.is_bad() {
                assert!(
                    !status.ready && status.conditions.iter().any(|each| each.status == "False"),
                    "{name} hides its flaw: {status:?}"
                );
                assert!(
                    version.flaw != Some(Flaw::Refused) || status.failure(INSTALLED).is_some(),
                    "{name} is not rejected"
                );
                continue;
            }
            if status.failure(INSTALLED).is_some_and(|cause| cause.contains("differs") || cause.contains("immutable")) {
                continue;
            }
            let newest = records.last().unwrap_or_else(|| panic!("{name} is not installed: {status:?}"));
            assert_eq!(
                (&newest.version.id, newest.revision.phase),
                (&version.id, Phase::Deployed),
                "{name}: {status:?}"
            );
            assert!(status.ready && status.applied_deployment_id == version.id, "{name} is not ready: {status:?}");
            assert!(
                !newest.is_forged || newest.objects.iter().all(|each| ObjectKey::of(each).name != "forged"),
                "{name} stays on a forged record"
            );
            for key in newest.objects.iter().map(ObjectKey::of) {
                let live = self.cluster.objects.get(&key);
                assert!(live.is_some() || !status.non_modified, "{name} does not report that {key} is missing");
                let is_right = live.is_some_and(|live| live.holder() != version.release || !live.is_edited);
                assert!(is_right || !offer.corrects, "{name} does not correct {key}");
            }
            assert!(
                self.cluster.objects[&ObjectKey::of(&version.objects[0])].holder() == version.release,
                "{name} has lost its own object"
            );
        }
        self.check_retention_has_ended();
        let held: Vec<_> =
            self.cluster.monitors.values().flat_map(|monitor| &monitor.content.1.held_removals).collect();
        for release in self
            .cluster
            .releases
            .keys()
            .filter(|each| self.offers.values().all(|offer| offer.version.release != **each))
        {
            let waits_for_person = [Cancelled, Restored, Unvouched, SuccessorNotDeployed];
            // One that was lost and rebuilt while its successor is refused has no removal to hold.
            let stands_in = |(name, offer): (_, &super::manager::Offer)| {
                self.cluster.monitors[name].content.0.release == *release
                    && offer.status.as_ref().is_some_and(|status| status.failure(INSTALLED).is_some())
            };
            assert!(
                self.offers.iter().any(stands_in)
                    || held.iter().any(|held| held.release == *release && waits_for_person.contains(&held.reason)),
                "{release} is left over"
            );
        }
        for (name, monitor) in self.cluster.monitors.iter().filter(|(name, _)| !self.offers.contains_key(*name)) {
            assert!(!monitor.content.1.held_removals.is_empty(), "the DriftMonitor of {name} is left over");
        }
    }

    /// Data is retained past its time only while someone may still want it.
    fn check_retention_has_ended(&self) {
        let all = self.retained();
        for note in all.iter().filter(|note| note.choice != Some(RemovalChoice::Cancel) && note.until.is_some()) {
            let is_wanted = |offer: &super::manager::Offer| {
                offer.version.release == note.release
                    || self.cluster.records(&offer.version.release).iter().any(|record| record.lists(&note.object))
            };
            let holds_more = all.iter().any(|other| other.object.namespace == note.object.name);
            // Its successor has failed, or its removal is held.
            let mut held = self.cluster.monitors.values().flat_map(|monitor| &monitor.content.1.held_removals);
            let still_runs = self.cluster.releases.contains_key(&note.release)
                || self.offers.get(&*note.bundle).is_some_and(|offer| offer.version.is_bad())
                || held.any(|each| each.release == note.release && each.reason == Cancelled);
            assert!(
                holds_more || still_runs || self.offers.values().any(is_wanted),
                "{} is retained for ever",
                note.object
            );
        }
    }
}
