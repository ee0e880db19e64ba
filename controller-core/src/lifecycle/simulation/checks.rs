//! The promises. Each is checked the moment that it could be broken, from the model's own books.

use super::cluster::{AGENT, StoredRecord};
use super::manager::{CLAIM, WEBHOOK};
use super::runtime::World;
use crate::api::condition::MONITORED;
use crate::api::keys::{BundleName, ObjectKey, ReleaseKey};
use crate::api::marks;
use crate::api::object::Object;
use crate::api::report::REPORT;
use crate::api::retained::RemovalChoice;
use crate::api::revision::{Phase, Verdict};
use crate::api::status::BundleStatus;
use crate::lifecycle::effect::{Effect, Job, JobId, Mark, Order, Removal};
use crate::plan::desired;

/// Such a write leaves the last word on the release as it is.
fn only_answers_orders(old: Option<&BundleStatus>, new: &BundleStatus) -> bool {
    let without_report = |status: &BundleStatus| {
        let conditions = status.conditions.iter().filter(|each| each.kind != REPORT).cloned().collect();
        BundleStatus { conditions, ..status.clone() }
    };
    old.is_some_and(|old| without_report(old) == without_report(new))
}

impl World {
    pub fn check_effect(&mut self, effect: &Effect) {
        match effect {
            Effect::Order(job, Order::Render(rendering)) => self.check_version(job, rendering),
            Effect::Start(job, what) if matches!(**what, Job::Deploy { .. } | Job::Rebuild { .. }) => {
                self.check_offline_limit(job);
                self.books.sites.rebuilds.extend(matches!(**what, Job::Rebuild { .. }).then_some(job.number));
            }
            _ => {}
        }
        match effect {
            // An operator's wishes end with the bundle.
            Effect::Unwatch(name) => drop(self.books.process.controls.remove(name)),
            Effect::Order(job, Order::Remove(order)) => {
                let (release, keeps_objects) = match &order.removal {
                    Removal::Uninstall(request) => (request.release(), false),
                    Removal::Forget(request) => (request.release(), true),
                };
                self.check_removal(job, release, keeps_objects);
                self.let_go_ahead(job, release);
            }
            Effect::Order(job, Order::Render(_) | Order::Copy(_)) => {
                let controls = self.books.process.controls.get(&job.bundle);
                assert!(
                    controls.is_none_or(|each| each.suspension.is_none()),
                    "{} deploys while it is suspended",
                    job.bundle
                );
            }
            Effect::Order(job, Order::Deploy(request)) => self.let_go_ahead(job, request.release()),
            Effect::Order(job, Order::UndoInstall(request)) => self.let_go_ahead(job, request.release()),
            Effect::Order(job, Order::Rollback(request)) => {
                self.books.process.rollbacks.insert(job.number);
                self.let_go_ahead(job, request.release());
            }
            Effect::Order(job, Order::Return(order)) => {
                self.books.process.rollbacks.insert(job.number);
                self.let_go_ahead(job, order.uninstall.release());
            }
            Effect::Order(job, Order::Examine(order)) => {
                let offer = self.process.told.get(&job.bundle);
                let is_held = self
                    .books
                    .process
                    .controls
                    .get(&job.bundle)
                    .is_some_and(|each| each.hold_at(self.wall()).is_some());
                let is_barred = is_held || offer.is_some_and(|offer| offer.is_paused || !offer.corrects);
                assert!(!(order.permits.correct && is_barred), "{} may correct, although that is off", job.bundle);
                if offer.is_some() {
                    let uids = order.observed.revisions.iter().map(|revision| &revision.uid);
                    uids.for_each(|uid| _ = self.books.restored.remove(uid));
                }
            }
            Effect::Start(job, what) => {
                if let Job::WriteStatus { deployment, status } = &**what
                    && status.ready
                    && status.failure(MONITORED).is_none()
                    && status.applied_deployment_id == deployment.spec.deployment_id
                    && !only_answers_orders(deployment.status.as_ref(), status)
                {
                    self.check_readiness(&job.bundle, &status.applied_deployment_id, &status.release);
                }
            }
            _ => {}
        }
    }

    /// Nothing is removed without proof, against an operator's word, or on a confirmation that was for something else.
    fn check_removal(&self, job: &JobId, release: &ReleaseKey, keeps_objects: bool) {
        let books = &self.books;
        assert!(
            books.process.proofs.get(&job.number).is_some_and(|named| named.as_ref() != Some(release)),
            "no proof against {release}"
        );
        assert!(self.process.told.values().all(|offer| offer.version.release != *release), "{release} is wanted");
        let choice = books.process.controls.get(&job.bundle).and_then(|controls| controls.removal);
        assert_ne!(choice, Some(RemovalChoice::Cancel), "the removal of {release} was cancelled");
        let Some(newest) = self.cluster.records(release).last() else { return };
        assert!(
            !books.restored.contains(&newest.revision.uid) || books.confirmed.contains(release),
            "{release} was restored"
        );
        let keeps = newest.version.keep_resources
            || books.process.keeps.get(&(job.bundle.clone(), release.clone())) == Some(&true);
        assert!(keeps_objects || !keeps, "the objects of {release} are to be kept");
    }

    /// Notes what the release lists at this moment, and what other listed bundles run and have reported on.
    fn let_go_ahead(&mut self, job: &JobId, release: &ReleaseKey) {
        assert!(!self.books.process.is_stopping, "work on {release} begins during the shutdown");
        let deployed = self.cluster.records(release).iter().rfind(|record| record.revision.phase == Phase::Deployed);
        for key in deployed.iter().flat_map(|record| record.objects.iter()).map(ObjectKey::of).collect::<Vec<_>>() {
            let own = self.cluster.objects.get_mut(&key).filter(|live| live.holder() == *release);
            if let Some(live) = own {
                live.listed_at = self.clock;
            }
        }
        let running = self.process.told.iter().filter(|(_, offer)| offer.version.release != *release).filter_map(
            |(name, offer)| {
                let newest = self.cluster.records(&offer.version.release).last()?;
                let is_reported = offer
                    .status
                    .as_ref()
                    .is_some_and(|status| status.release == offer.version.release.at(newest.revision.number));
                let is_settled =
                    newest.version.id == offer.version.id && newest.revision.phase == Phase::Deployed && is_reported;
                let watched = self.process.tracked.get(name).filter(|_| is_settled && !newest.is_forged)?;
                Some(watched.iter().filter(|key| newest.lists(key)).cloned().collect::<Vec<_>>())
            },
        );
        let needed = running.flatten().collect();
        self.books.process.needed.insert(job.number, needed);
    }

    /// Nothing that is wanted, kept or another's is deleted, by Helm or along with a Namespace.
    pub fn check_deletion(&self, key: &ObjectKey, job: &JobId, release: &ReleaseKey) {
        let Some(object) = self.cluster.objects.get(key).filter(|_| key.namespace != AGENT) else { return };
        self.trace(|| format!("  - {}#{} deletes {key}", job.bundle, job.number));
        if !object.body.label(marks::COPIED_FOR).is_empty() {
            return assert!(!object.is_persons, "{key} is a person's, which a copy has overwritten");
        }
        let is_astray = object.bundle() == &*job.bundle && !self.cluster.releases.contains_key(&object.holder());
        let is_obstacle = object.bundle() == &*job.bundle && key.kind == WEBHOOK;
        assert!(object.holder() == *release || is_astray || is_obstacle, "{key} belongs to {}", object.holder());
        assert!(key.kind != "Namespace" || !self.is_group_down, "{key} is deleted, and cannot be looked into");
        for (each, inside) in self.cluster.with_dependents(key).iter().map(|each| (each, &self.cluster.objects[each])) {
            assert!(!desired::is_kept(&inside.body), "{each} is to be kept");
            let is_deployed = !inside.holder().name.is_empty();
            assert!(
                !is_deployed || inside.holder() == *release || inside.bundle() == &*job.bundle,
                "{each} belongs to {}",
                inside.holder()
            );
            let needed = self.books.process.needed.get(&job.number);
            assert!(needed.is_none_or(|needed| !needed.contains(each)), "another bundle wants {each}");
        }
        let is_rollback = self.books.process.rollbacks.contains(&job.number);
        let is_container = self.cluster.holds_data(key) || key.kind == "Namespace";
        assert!(!object.is_persons || !(is_rollback || is_container), "{key} is a person's, and was only adopted");
        if self.cluster.holds_data(key) {
            assert!(!is_rollback, "a rollback deletes the data in {key}");
            self.check_loss_of_data(key, release);
        }
    }

    /// No data is deleted before its retention ends or a person confirms.
    fn check_loss_of_data(&self, key: &ObjectKey, release: &ReleaseKey) {
        let newest = self.cluster.records(release).last();
        let is_listed = newest.is_some_and(|newest| newest.revision.phase == Phase::Deployed && newest.lists(key));
        assert!(!is_listed, "the data in {key} is deleted while its release lists it");
        for each in self.cluster.with_dependents(key).iter().filter(|each| *each == key || each.kind == CLAIM) {
            let object = &self.cluster.objects[each];
            let is_confirmed =
                [each, key].iter().any(|it| self.books.confirmed_data.contains(self.cluster.objects[*it].body.uid()));
            let is_over = object.listed_at + self.config.retention <= self.clock || object.holder().name.is_empty();
            assert!(is_over || is_confirmed, "the data in {each} is deleted before its retention ends");
        }
        let is_confirmed = self.books.confirmed_data.contains(self.cluster.objects[key].body.uid());
        let is_open = |newest: &StoredRecord| {
            let revision = &newest.revision;
            let is_wanted = self.process.told.values().any(|offer| offer.version.id == newest.version.id);
            is_wanted && revision.verify().is_some() && revision.verdict.is_none() && !revision.removing
        };
        assert!(
            is_confirmed || !newest.is_some_and(is_open),
            "the data in {key} is deleted while a rollback may want it"
        );
    }

    /// The workload and the copy are those of the revision that was gone back to.
    pub fn check_rollback(&self, bundle: &BundleName, release: &ReleaseKey, to: u32) {
        let records = self.cluster.records(release);
        let target = records.iter().find(|record| record.revision.number == to).unwrap();
        let workload = &self.cluster.objects[&ObjectKey::of(&target.version.objects[0])];
        assert!(
            workload.holder() != *release || workload.body["spec"]["version"] == target.version.id,
            "{release} has not gone back"
        );
        let is_simple = records.iter().filter(|record| record.revision.rollback).count() == 1
            && self
                .versions
                .values()
                .filter(|each| each.id.starts_with(&**bundle))
                .all(|each| each.release == *release);
        let copy = self.cluster.body(&ObjectKey::of(&super::manager::secret(bundle, 0)));
        if let Some(copy) = copy.filter(|_| is_simple && target.version.has_copy && release.name != "common") {
            let inputs = &target.revision.stamp().unwrap().inputs;
            assert!(
                inputs.ends_with(&format!("Some({})", copy["data"]["content"])),
                "the copy of {bundle} has not gone back"
            );
        }
    }

    /// One piece of work for a release, one deploy for a change, and never a loop of deploy and rollback.
    pub fn check_new_revision(&mut self, job: &JobId, release: &ReleaseKey, new: &StoredRecord) {
        self.books.begin_work(job, release);
        let records = self.cluster.records(release);
        assert_eq!(new.revision.number, records.last().map_or(1, |newest| newest.revision.number + 1));
        assert!(records.last().is_none_or(|newest| !newest.revision.phase.is_unfinished()), "{release} is locked");
        if new.revision.rollback {
            let undone =
                records.iter().rfind(|record| !record.revision.rollback).and_then(|record| record.revision.failure());
            let is_succeeded = |record: &StoredRecord| {
                let predecessor = record.revision.stamp().and_then(|stamp| stamp.predecessor.as_ref());
                record.revision.failure().is_some() && predecessor.is_some_and(|each| each.release == *release)
            };
            let is_return = self.cluster.releases.values().flatten().any(is_succeeded);
            assert!(undone.is_some() || is_return, "{release} is rolled back, and has not failed");
            let is_by_hand = records
                .iter()
                .rfind(|record| !record.revision.rollback)
                .is_some_and(|record| record.revision.is_turned_down);
            let has_passed =
                is_by_hand || new.revision.verify().is_none() || new.revision.verdict == Some(Verdict::Passed);
            return assert!(has_passed, "{release} goes back to {}, which had not passed", new.version.id);
        }
        let version = &new.version;
        self.books.sites.note_run(&version.id);
        assert!(
            !version.rollout.approval || self.books.approved.contains(&version.id),
            "{} was not approved",
            version.id
        );
        let inputs = |record: &StoredRecord| record.revision.stamp().map(|stamp| stamp.inputs.clone());
        let is_same = |record: &&StoredRecord| {
            record.version.id == version.id && inputs(record) == inputs(new) && !record.revision.removing
        };
        // A release that is not whole any more is rightly deployed again.
        let is_whole = |record: &&StoredRecord| {
            let is_astray = |key| {
                self.cluster
                    .objects
                    .get(&key)
                    .is_some_and(|live| live.holder() != *release && live.bundle() == &*job.bundle)
            };
            !record.is_forged
                && !record.revision.looks_restored
                && !record.objects.iter().map(ObjectKey::of).any(is_astray)
        };
        let is_deployed = records
            .last()
            .filter(is_same)
            .filter(is_whole)
            .is_some_and(|newest| newest.revision.phase == Phase::Deployed);
        let last_deploy = records.iter().rfind(|record| !record.revision.rollback).filter(is_same);
        let has_failed =
            last_deploy.is_some_and(|record| record.revision.failure().is_some() && !record.revision.is_turned_down);
        assert!(!is_deployed || self.books.use_redeploy(&job.bundle), "{} is deployed twice", version.id);
        assert!(
            !has_failed || self.books.use_redeploy(&job.bundle),
            "{} is tried again after its rollback",
            version.id
        );
    }

    pub fn check_mark(&mut self, job: &JobId, release: &ReleaseKey, mark: &Mark) {
        self.books.begin_work(job, release);
        let newest = self.cluster.records(release).last().unwrap();
        match mark {
            Mark::Interrupted => assert!(newest.revision.phase.is_unfinished()),
            Mark::TurnedDown(_) => {}
            Mark::Verdict(Verdict::Passed) => {
                let workload = self.cluster.objects.get(&ObjectKey::of(&newest.version.objects[0]));
                let crashes = workload.is_some_and(|live| live.holder() == *release && live.crashes());
                assert!(!crashes, "{} has passed", newest.version.id);
            }
            Mark::Verdict(Verdict::Failed(cause)) => {
                assert!(
                    newest.version.flaw.is_some()
                        || cause.contains("immutable")
                        || cause.contains("webhook")
                        || cause.contains("differs"),
                    "a passing fault has failed {}",
                    newest.version.id
                );
            }
        }
    }

    pub fn check_undoing_of_install(&self, records: &[StoredRecord]) {
        let is_first =
            |record: &StoredRecord| record.version.atomic && record.revision.verdict != Some(Verdict::Passed);
        self.trace(|| "  - the first install is undone".into());
        assert!(records.iter().all(is_first), "a release that has run is uninstalled for a failure");
    }

    pub fn check_correction(&self, release: &ReleaseKey) {
        assert!(
            self.books.process.at_work.get(release).is_none_or(|(_, waits)| *waits),
            "a correction runs beside Helm on {release}"
        );
    }

    /// The status never claims more than is so.
    fn check_readiness(&self, name: &BundleName, id: &str, named: &str) {
        let version = &self.versions[id];
        let records = self.cluster.records(&version.release);
        let is_contested = version.release.name == "common";
        let record = records
            .iter()
            .find(|record| version.release.at(record.revision.number) == named && record.version.id == id);
        let Some(record) = record.filter(|_| !is_contested) else {
            return assert!(
                is_contested
                    || self.books.is_at_work(&version.release)
                    || self.books.sites.just_lost.contains(&version.release),
                "{name} is called ready, and {named} does not hold {id}"
            );
        };
        assert!(!version.is_bad(), "{id} is called ready, and is broken");
        // Only a person's rollback may go to a revision that has not passed: see `check_new_revision`.
        let revision = &record.revision;
        assert!(
            revision.rollback || revision.verify().is_none() || revision.verdict == Some(Verdict::Passed),
            "{id} is called ready unverified"
        );
    }
}
