//! The promises. Each is checked the moment that it could be broken, from the model's own books.

use std::collections::{BTreeMap, BTreeSet};

use super::cluster::Record;
use super::manager::{Declared, Flaw, Offer};
use super::runtime::World;
use crate::api::condition::{INSTALLED, MONITORED, REHEARSED};
use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::revision::{Phase, Verdict};
use crate::lifecycle::Name;
use crate::lifecycle::controls::{Controls, RemovalChoice};
use crate::lifecycle::effect::{Effect, Job, JobId, Mark, Order, Uninstall};
use crate::lifecycle::event::Event;
use crate::lifecycle::remediate::BY_HAND;

#[derive(Default)]
pub struct Ledger {
    /// For each job that has asked: the release that the manager then named for its bundle.
    pub proofs: BTreeMap<u64, Option<ReleaseKey>>,
    /// The removals that an operator has seen and confirmed.
    pub confirmed: BTreeSet<ReleaseKey>,
    /// The UIDs of records that came back from a backup, and have not been wanted since.
    pub restored: BTreeSet<String>,
    /// The deployment IDs that an operator has approved.
    pub approved: BTreeSet<String>,
    /// The bundles that have had a reason to deploy the same version again.
    excused: BTreeSet<Name>,
    /// The rest is of the running process. Who writes each release, and whether it only waits.
    at_work: BTreeMap<ReleaseKey, (JobId, bool)>,
    controls: BTreeMap<Name, Controls>,
    /// What each bundle last said of a release that it named.
    keeps: BTreeMap<(Name, ReleaseKey), bool>,
    /// For each job that may delete: what other bundles held to when it was let go ahead.
    needed: BTreeMap<u64, BTreeSet<ObjectKey>>,
}

impl Ledger {
    pub fn excuse(&mut self, bundle: &Name) {
        self.excused.insert(bundle.clone());
    }

    pub fn is_at_work(&self, release: &ReleaseKey) -> bool {
        self.at_work.contains_key(release)
    }

    pub fn begin_work(&mut self, job: &JobId, release: &ReleaseKey) {
        let before = self.at_work.insert(release.clone(), (job.clone(), false));
        assert!(before.is_none_or(|(other, _)| other == *job), "two pieces of work on {release}");
    }

    pub fn note_waiting(&mut self, job: &JobId) {
        self.at_work.values_mut().filter(|(each, _)| each == job).for_each(|(_, waits)| *waits = true);
    }

    pub fn note_end(&mut self, job: &JobId) {
        self.at_work.retain(|_, (each, _)| each != job);
    }

    pub fn note_crash(&mut self) {
        let Self { confirmed, restored, approved, excused, .. } = std::mem::take(self);
        *self = Self { confirmed, restored, approved, excused, ..Self::default() };
    }

    pub fn note_offer(&mut self, name: &Name, offer: &Offer) {
        self.keeps.insert((name.clone(), offer.version.release.clone()), offer.version.keep_resources);
    }

    pub fn note_event(&mut self, event: &Event) {
        if let Event::Monitor(name, monitor) = event {
            self.controls.insert(name.clone(), monitor.controls.clone());
        }
    }
}

impl World {
    pub fn check_effect(&mut self, effect: &Effect) {
        match effect {
            // An operator's wishes end with the bundle.
            Effect::Unwatch(name) => drop(self.ledger.controls.remove(name)),
            Effect::Order(job, Order::Uninstall(order)) => {
                self.check_removal(job, order);
                self.note_needs(job, order.warrant.release());
            }
            Effect::Order(job, Order::Render(_)) => {
                let controls = self.ledger.controls.get(&job.bundle);
                assert!(
                    controls.is_none_or(|each| each.suspension.is_none()),
                    "{} deploys while it is suspended",
                    job.bundle
                );
            }
            Effect::Order(job, Order::Apply(warrant)) => self.note_needs(job, warrant.release()),
            Effect::Order(job, Order::Examine(order)) => {
                let offer = self.process.told.get(&job.bundle);
                let is_held =
                    self.ledger.controls.get(&job.bundle).is_some_and(|each| each.hold_at(self.wall()).is_some());
                let is_barred = is_held || offer.is_some_and(|offer| offer.is_paused || !offer.corrects);
                assert!(!(order.permits.correct && is_barred), "{} may correct, although that is off", job.bundle);
                if offer.is_some() {
                    let uids = order.observed.revisions.iter().map(|revision| &revision.uid);
                    uids.for_each(|uid| _ = self.ledger.restored.remove(uid));
                }
            }
            Effect::Start(job, what) => {
                if let Job::WriteStatus { deployment, status } = &**what
                    && status.ready
                    && status.failure(MONITORED).is_none()
                    && status.applied_deployment_id == deployment.spec.deployment_id
                {
                    self.check_readiness(&job.bundle, &status.applied_deployment_id, &status.release);
                }
            }
            _ => {}
        }
    }

    /// Nothing is removed without proof, against an operator's word, or on a confirmation that was for something else.
    fn check_removal(&self, job: &JobId, order: &Uninstall) {
        let (release, ledger) = (order.warrant.release(), &self.ledger);
        assert!(
            ledger.proofs.get(&job.number).is_some_and(|named| named.as_ref() != Some(release)),
            "no proof against {release}"
        );
        assert!(self.process.told.values().all(|offer| offer.version.release != *release), "{release} is wanted");
        let choice = ledger.controls.get(&job.bundle).and_then(|controls| controls.removal);
        assert_ne!(choice, Some(RemovalChoice::Cancel), "the removal of {release} was cancelled");
        let Some(newest) = self.cluster.records(release).last() else { return };
        assert!(
            !ledger.restored.contains(&newest.revision.uid) || ledger.confirmed.contains(release),
            "{release} was restored"
        );
        let keeps =
            newest.version.keep_resources || ledger.keeps.get(&(job.bundle.clone(), release.clone())) == Some(&true);
        assert!(order.keeps_objects || !keeps, "the objects of {release} are to be kept");
    }

    /// What a listed bundle runs, and has reported on.
    fn note_needs(&mut self, job: &JobId, release: &ReleaseKey) {
        let running = self.process.told.iter().filter(|(_, offer)| offer.version.release != *release).filter_map(
            |(name, offer)| {
                let newest = self.cluster.records(&offer.version.release).last()?;
                let is_reported = offer
                    .status
                    .as_ref()
                    .is_some_and(|status| status.release == offer.version.release.at(newest.revision.number));
                let is_settled =
                    newest.version.id == offer.version.id && newest.revision.phase == Phase::Deployed && is_reported;
                let is_watched = |declared: &&Declared| {
                    self.process.tracked.get(name).is_some_and(|keys| keys.contains(&declared.key))
                };
                is_settled.then(|| {
                    newest.manifest.iter().filter(is_watched).map(|declared| declared.key.clone()).collect::<Vec<_>>()
                })
            },
        );
        let needed = running.flatten().collect();
        self.ledger.needed.insert(job.number, needed);
    }

    /// Nothing that is wanted, kept or another's is deleted, by Helm or along with a Namespace.
    pub fn check_deletion(&self, key: &ObjectKey, job: &JobId, release: &ReleaseKey, cleared: &[Declared]) {
        let Some(object) = self.cluster.objects.get(key) else { return };
        self.trace(|| format!("  - {}#{} deletes {key}", job.bundle, job.number));
        let is_astray =
            object.bundle == job.bundle && object.is_marked && !self.cluster.releases.contains_key(&object.holder);
        assert!(object.holder == *release || is_astray, "{key} belongs to {}", object.holder);
        assert!(!object.is_kept && cleared.iter().any(|each| each.key == *key), "{key} is to be kept");
        assert!(
            self.ledger.needed.get(&job.number).is_none_or(|needed| !needed.contains(key)),
            "another bundle wants {key}"
        );
        let is_rollback =
            self.cluster.records(release).last().is_some_and(|newest| newest.revision.phase == Phase::PendingRollback);
        assert!(!is_rollback || key.kind == "ConfigMap", "a rollback deletes {key}");
    }

    /// One piece of work for a release, one deploy for a change, and never a loop of deploy and rollback.
    pub fn check_new_revision(&mut self, job: &JobId, release: &ReleaseKey, new: &Record) {
        self.ledger.begin_work(job, release);
        let records = self.cluster.records(release);
        assert_eq!(new.revision.number, records.last().map_or(1, |newest| newest.revision.number + 1));
        assert!(records.last().is_none_or(|newest| !newest.revision.phase.is_unfinished()), "{release} is locked");
        if new.revision.rollback {
            let undone =
                records.iter().rfind(|record| !record.revision.rollback).and_then(|record| record.revision.failure());
            let is_by_hand = undone.expect("only a failed revision is undone").starts_with(BY_HAND);
            let has_passed =
                is_by_hand || new.revision.verify().is_none() || new.revision.verdict == Some(Verdict::Passed);
            return assert!(has_passed, "{release} goes back to {}, which had not passed", new.version.id);
        }
        let version = &new.version;
        assert!(
            !version.rollout.approval || self.ledger.approved.contains(&version.id),
            "{} was not approved",
            version.id
        );
        let is_excused = self.ledger.excused.contains(&job.bundle);
        let is_same = |record: &&Record| record.version.id == new.version.id && !record.revision.removing;
        let is_deployed = records.last().filter(is_same).is_some_and(|newest| newest.revision.phase == Phase::Deployed);
        assert!(!is_deployed || is_excused, "{} is deployed twice", new.version.id);
        let last_deploy = records.iter().rfind(|record| !record.revision.rollback).filter(is_same);
        let has_failed = last_deploy
            .is_some_and(|record| record.revision.failure().is_some_and(|cause| !cause.starts_with(BY_HAND)));
        let is_asked = self.ledger.controls.get(&job.bundle).is_some_and(|controls| controls.sync.is_some());
        assert!(!has_failed || (is_excused && is_asked), "{} is tried again after its rollback", new.version.id);
    }

    pub fn check_mark(&mut self, job: &JobId, release: &ReleaseKey, mark: &Mark) {
        self.ledger.begin_work(job, release);
        let newest = self.cluster.records(release).last().unwrap();
        match mark {
            Mark::Interrupted => assert!(newest.revision.phase.is_unfinished()),
            Mark::Verdict(Verdict::Passed) => {
                let is_own =
                    |key: &ObjectKey| self.cluster.objects.get(key).is_some_and(|live| live.holder == *release);
                let crashes = newest.version.flaw == Some(Flaw::Unhealthy) && is_own(&newest.version.objects[0].key);
                assert!(!crashes, "{} has passed", newest.version.id);
            }
            Mark::Verdict(Verdict::Failed(cause)) => {
                assert!(
                    newest.version.flaw.is_some() || cause.starts_with(BY_HAND) || cause.contains("differs"),
                    "a passing fault has failed {}",
                    newest.version.id
                );
            }
        }
    }

    pub fn check_undoing_of_install(&self, records: &[Record]) {
        let is_first = |record: &Record| record.version.atomic && record.revision.verdict != Some(Verdict::Passed);
        self.trace(|| "  - the first install is undone".into());
        assert!(records.iter().all(is_first), "a release that has run is uninstalled for a failure");
    }

    pub fn check_correction(&self, release: &ReleaseKey) {
        assert!(
            self.ledger.at_work.get(release).is_none_or(|(_, waits)| *waits),
            "a correction runs beside Helm on {release}"
        );
    }

    /// The status never claims more than is so.
    fn check_readiness(&self, name: &Name, id: &str, named: &str) {
        let version = &self.versions[id];
        let records = self.cluster.records(&version.release);
        let is_contested = version.release.name == "common";
        let record = records
            .iter()
            .find(|record| version.release.at(record.revision.number) == named && record.version.id == id);
        let Some(record) = record.filter(|_| !is_contested) else {
            return assert!(
                is_contested || self.ledger.is_at_work(&version.release),
                "{name} is called ready, and {named} does not hold {id}"
            );
        };
        assert!(!version.is_bad(), "{id} is called ready, and is broken");
        assert!(
            record.revision.verify().is_none() || record.revision.verdict == Some(Verdict::Passed),
            "{id} is called ready unverified"
        );
    }

    pub fn check_converged(&self) {
        self.trace(|| {
            format!(
                "! end {:?}",
                self.cluster.objects.iter().map(|(key, live)| format!("{key} of {}", live.holder)).collect::<Vec<_>>()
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
            if status.failure(INSTALLED).is_some_and(|cause| cause.contains("differs")) {
                continue;
            }
            if let Some(staged) = offer.staged.as_ref().filter(|staged| **staged != version.id) {
                let is_refused = self.versions[staged].flaw == Some(Flaw::Refused);
                assert_eq!(status.failure(REHEARSED).is_some(), is_refused, "{name}: {status:?}");
            }
            let newest = records.last().unwrap_or_else(|| panic!("{name} is not installed: {status:?}"));
            assert_eq!(
                (&newest.version.id, newest.revision.phase),
                (&version.id, Phase::Deployed),
                "{name}: {status:?}"
            );
            assert!(status.ready && status.applied_deployment_id == version.id, "{name} is not ready: {status:?}");
            for declared in &newest.manifest {
                let live = self.cluster.objects.get(&declared.key);
                assert!(
                    live.is_some() || !status.non_modified,
                    "{name} does not report that {} is missing",
                    declared.key
                );
                let is_right = live.is_some_and(|live| live.holder != version.release || !live.is_edited);
                assert!(is_right || !offer.corrects, "{name} does not correct {}", declared.key);
            }
            assert!(
                self.cluster.objects[&version.objects[0].key].holder == version.release,
                "{name} has lost its own object"
            );
        }
        let held: Vec<_> =
            self.cluster.monitors.values().flat_map(|monitor| &monitor.content.1.held_removals).collect();
        for release in self
            .cluster
            .releases
            .keys()
            .filter(|each| self.offers.values().all(|offer| offer.version.release != **each))
        {
            let waits_for_person = ["Cancelled", "Restored", "SuccessorNotDeployed"];
            assert!(
                held.iter().any(|held| held.release == *release && waits_for_person.contains(&&*held.reason)),
                "{release} is left over"
            );
        }
        for (name, monitor) in self.cluster.monitors.iter().filter(|(name, _)| !self.offers.contains_key(*name)) {
            assert!(!monitor.content.1.held_removals.is_empty(), "the DriftMonitor of {name} is left over");
        }
    }
}
