//! Deploys, rollbacks and uninstalls, with a Helm that deletes whatever the real gate has cleared.

use std::sync::Arc;

use super::cluster::{Object, Record, metadata};
use super::manager::{Declared, Flaw, Version};
use super::runtime::World;
use super::workers::{Ending, Worker, pause};
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::revision::{Phase, Revision, Verdict};
use crate::lifecycle::Claim;
use crate::lifecycle::effect::{Mark, Order, Rendering};
use crate::lifecycle::event::{Deployed, Failure, Fault, Identities, Outcome, Progress, Report, Resolved, Survey};
use crate::lifecycle::gate::{self, Candidate, Role, Warrant};

/// How many steps Helm waits for a hook.
const HOOK_TIMEOUT: usize = 40;

fn identities(objects: &[Declared]) -> Identities {
    objects.iter().map(|each| each.key.to_identity()).collect()
}

/// What Helm upgrades from.
fn base(records: &[Record]) -> Option<&Record> {
    let has = |phase| records.iter().rfind(|record| record.revision.phase == phase);
    has(Phase::Deployed).or(has(Phase::Superseded).and(records.last()))
}

/// What an uninstall looks at.
fn all_objects(records: &[Record]) -> Vec<Declared> {
    let last_good = records.iter().rposition(|record| record.revision.phase == Phase::Deployed).unwrap_or_default();
    let mut objects: Vec<Declared> = Vec::new();
    for each in records.iter().skip(last_good).rev().flat_map(|record| &record.manifest) {
        objects.extend(objects.iter().all(|other| other.key != each.key).then(|| each.clone()));
    }
    objects
}

fn failure(fault: Fault, message: &str) -> Failure {
    Failure { fault, awaits_kinds: false, message: message.into() }
}

impl World {
    fn edit_newest(&mut self, release: &ReleaseKey, edit: impl FnOnce(&mut Record)) {
        self.cluster.releases.get_mut(release).and_then(|records| records.last_mut()).map(edit);
        self.records_changed(release);
    }

    pub fn write_object(&mut self, bundle: &str, version: &Arc<Version>, declared: &Declared) {
        let (holder, is_marked) = (version.release.clone(), !version.keep_resources);
        let object = Object {
            holder,
            bundle: bundle.into(),
            version: version.clone(),
            is_kept: declared.is_kept,
            is_marked,
            is_edited: false,
        };
        self.cluster.objects.insert(declared.key.clone(), object);
        self.object_changed(&declared.key);
    }

    fn delete_object(&mut self, key: &ObjectKey, by: &Worker, release: &ReleaseKey, cleared: &[Declared]) {
        let inside = self.cluster.objects.keys().filter(|each| key.kind == "Namespace" && each.namespace == key.name);
        for key in inside.cloned().chain([key.clone()]).collect::<Vec<_>>() {
            self.check_deletion(&key, &by.job, release, cleared);
            self.cluster.objects.remove(&key);
            self.object_changed(&key);
        }
    }
}

impl Worker {
    async fn read(&self, release: &ReleaseKey) -> Ending<(Vec<Record>, Report)> {
        self.request(|world| {
            (world.cluster.records(release).to_vec(), Report::Read(world.cluster.revisions(release).into()))
        })
        .await
    }

    /// Hands on what others need, and returns what the gate clears of the rest.
    async fn clear(
        &self,
        warrant: &Warrant,
        leaving: Vec<Declared>,
        staying: &[Declared],
        is_marked: bool,
    ) -> Ending<Vec<Declared>> {
        let (release, mut candidates) = (warrant.release(), Vec::new());
        for Declared { key, is_kept } in &leaving {
            let hand_on = |world: &mut World| {
                let heir = warrant.heirs_of(key).next()?;
                world.cluster.objects.get_mut(key).filter(|live| live.holder == *release && !live.is_kept)?.holder =
                    heir.release.clone();
                world.ledger.excuse(&heir.bundle);
                world.object_changed(key);
                Some(heir.bundle.clone())
            };
            if let Some(heir) = self.request(hand_on).await? {
                self.report(Report::Bequeathed(heir));
            }
            let cluster = &self.world().cluster;
            let (live, inside) =
                (cluster.objects.get(key), cluster.objects.iter().filter(|(each, _)| each.namespace == key.name));
            candidates.push(Candidate {
                key: key.clone(),
                live: live.map(|live| live.metadata(key)),
                stored: metadata(key, &self.job.bundle, None, *is_kept, is_marked),
                is_needed: key.kind == "Namespace" && staying.iter().any(|each| each.key.namespace == key.name),
                is_abandoned: live.is_some_and(|live| !cluster.releases.contains_key(&live.holder)),
                contents: Some(inside.map(|(key, object)| object.metadata(key)).collect()),
                ..Candidate::new(Role::Leaving, serde_json::Value::Null)
            });
        }
        let clearance = gate::clear(warrant, candidates);
        Ok(leaving
            .into_iter()
            .filter(|each| clearance.deletions().iter().any(|cleared| cleared.key == each.key))
            .collect())
    }

    /// One run of Helm from `before` to the record, which it adds.
    async fn apply(&self, warrant: &Warrant, before: &[Declared], mut record: Record, hook: Option<Flaw>) -> Ending {
        let (release, version, after) = (warrant.release(), record.version.clone(), record.manifest.clone());
        let leaving = before.iter().filter(|old| after.iter().all(|new| new.key != old.key)).cloned().collect();
        let cleared = self.clear(warrant, leaving, &after, !version.keep_resources).await?;
        self.request(|world| {
            world.check_new_revision(&self.job, release, &record);
            (record.revision.uid, record.revision.written_at) =
                (world.next_number().to_string(), world.wall().as_second());
            record.revision.reached_objects = hook.is_none();
            world.cluster.releases.entry(release.clone()).or_default().push(record);
            world.records_changed(release);
        })
        .await?;
        let work = async {
            if hook.is_some() && !self.outwait_hook(hook).await? {
                return Ok(Outcome::Stopped);
            }
            for declared in &after {
                self.request(|world| world.write_object(&self.job.bundle, &version, declared)).await?;
            }
            for declared in cleared.iter().rev() {
                self.request(|world| world.delete_object(&declared.key, self, release, &cleared)).await?;
            }
            Ok(Outcome::Done)
        };
        let ending = work.await;
        let phase = match ending {
            Ok(Outcome::Stopped) => return ending,
            Ok(_) => Phase::Deployed,
            Err(_) => Phase::Failed,
        };
        self.request(|world| {
            let records = world.cluster.releases.get_mut(release).into_iter().flatten();
            records
                .filter(|each| phase == Phase::Deployed && each.revision.phase == phase)
                .for_each(|each| each.revision.phase = Phase::Superseded);
            world.edit_newest(release, |newest| newest.revision.phase = phase);
        })
        .await?;
        ending
    }

    /// Returns false if it has made way for a newer version.
    async fn outwait_hook(&self, hook: Option<Flaw>) -> Ending<bool> {
        let is_untouched = hook == Some(Flaw::HookBlocked);
        self.world().ledger.note_waiting(&self.job);
        self.report(Report::Waiting(Some(Progress { what: "the hook".into(), cause: String::new(), is_untouched })));
        for _ in 0..if is_untouched { HOOK_TIMEOUT } else { 4 } {
            pause().await;
            if is_untouched && matches!(self.take_order(), Some(Order::Yield)) {
                return Ok(false);
            }
        }
        Err(failure(Fault::Workload, "the hook failed"))
    }

    pub async fn deploy(&self, deployment: &BundleDeployment) -> Ending {
        let version = self.world().versions[&deployment.spec.deployment_id].clone();
        let release = &version.release;
        let Order::Fetch = self.ask(Report::Resolved(Resolved::default())).await else { return Ok(Outcome::Stopped) };
        self.upstream(|_| ()).await?;
        let Order::Read = self.ask(Report::Fetched).await else { return Ok(Outcome::Stopped) };
        let (records, read) = self.read(release).await?;
        let Order::Render(rendering) = self.ask(read).await else { return Ok(Outcome::Stopped) };
        let (Rendering { mut origin, .. }, base) = (*rendering, base(&records));
        let before = base.map(|base| base.manifest.clone()).unwrap_or_default();
        let claim = Claim::new(release, &identities(&before), identities(&version.objects), &Identities::new());
        let Order::Apply(warrant) = self.ask(Report::Claims(claim)).await else { return Ok(Outcome::Stopped) };
        if version.flaw == Some(Flaw::Refused) {
            return Err(failure(Fault::Bundle, "the API server refuses it"));
        }
        let stamp = origin.stamp.as_mut().unwrap();
        if version.objects.iter().any(|each| self.world().cluster.objects.contains_key(&each.key)) && records.is_empty()
        {
            stamp.verify.iter_mut().for_each(|verify| verify.uninstall = false);
        }
        let revision = Revision {
            number: stamp.revision,
            phase: if base.is_some() { Phase::PendingUpgrade } else { Phase::PendingInstall },
            manifest_hash: version.id.clone(),
            origin: Some(origin),
            ..Revision::default()
        };
        let (hook, manifest) =
            (version.flaw.filter(|flaw| matches!(flaw, Flaw::HookFails | Flaw::HookBlocked)), version.objects.clone());
        Ok(match self.apply(&warrant, &before, Record { revision, version: version.clone(), manifest }, hook).await? {
            Outcome::Done => Outcome::Deployed(if base.is_some() { Deployed::Upgraded } else { Deployed::Installed }),
            stopped => stopped,
        })
    }

    pub async fn rehearse(&self, deployment: &BundleDeployment) -> Ending {
        let flaw = self.upstream(|world| world.versions[&deployment.spec.staged_deployment_id].flaw).await?;
        if flaw == Some(Flaw::Refused) {
            Err(failure(Fault::Bundle, "the API server refuses it"))
        } else {
            Ok(Outcome::Done)
        }
    }

    pub async fn remediate(&self, release: &ReleaseKey) -> Ending {
        let (records, read) = self.read(release).await?;
        match self.ask(read).await {
            Order::Mark(mark) => {
                let rewrite = |Record { revision, .. }: &mut Record| {
                    if mark != Mark::Verdict(Verdict::Passed) {
                        revision.phase = Phase::Failed;
                    }
                    if let Mark::Verdict(verdict) = &mark {
                        revision.verdict = Some(verdict.clone());
                    }
                };
                self.request(|world| {
                    world.check_mark(&self.job, release, &mark);
                    world.edit_newest(release, rewrite);
                    Outcome::Done
                })
                .await
            }
            Order::Undo(Some(to)) => {
                let target = records.iter().find(|record| record.revision.number == to).expect("the fallback is kept");
                let before = &records.iter().rfind(|record| !record.revision.rollback).unwrap().manifest;
                let claim = Claim::new(release, &identities(before), identities(&target.manifest), &Identities::new());
                let Order::Apply(warrant) = self.ask(Report::Claims(claim)).await else { return Ok(Outcome::Stopped) };
                let number = records.last().unwrap().revision.number + 1;
                let revision = Revision {
                    number,
                    phase: Phase::PendingRollback,
                    rollback: true,
                    looks_restored: false,
                    reached_objects: false,
                    ..target.revision.clone()
                };
                self.apply(&warrant, before, Record { revision, ..target.clone() }, None).await
            }
            Order::Test(_) => {
                let begin = |world: &mut World| {
                    world.ledger.begin_work(&self.job, release);
                    // Tests write none of the release's objects.
                    world.ledger.note_waiting(&self.job);
                };
                self.request(begin).await?;
                let fails = records.last().is_some_and(|newest| newest.version.flaw == Some(Flaw::TestFails));
                if fails { Err(failure(Fault::Workload, "the test failed")) } else { Ok(Outcome::Done) }
            }
            Order::Undo(None) => {
                let claim = Claim::to_delete(identities(&all_objects(&records)));
                let Order::Apply(warrant) = self.ask(Report::Claims(claim)).await else { return Ok(Outcome::Stopped) };
                self.world().check_undoing_of_install(&records);
                self.uninstall(&warrant, &records).await.map(|()| Outcome::Done)
            }
            _ => Ok(Outcome::Stopped),
        }
    }

    async fn uninstall(&self, warrant: &Warrant, records: &[Record]) -> Ending<()> {
        let (release, Some(newest)) = (warrant.release(), records.last()) else { return Ok(()) };
        let cleared = self.clear(warrant, all_objects(records), &[], !newest.version.keep_resources).await?;
        self.request(|world| {
            world.ledger.begin_work(&self.job, release);
            world.edit_newest(release, |newest| (newest.revision.removing, newest.manifest) = (true, cleared.clone()));
        })
        .await?;
        self.request(|world| world.edit_newest(release, |newest| newest.revision.phase = Phase::Uninstalling)).await?;
        for declared in cleared.iter().rev() {
            self.request(|world| world.delete_object(&declared.key, self, release, &cleared)).await?;
        }
        self.forget(release).await
    }

    async fn forget(&self, release: &ReleaseKey) -> Ending<()> {
        self.request(|world| {
            world.ledger.begin_work(&self.job, release);
            world.cluster.releases.remove(release);
            world.records_changed(release);
        })
        .await
    }

    pub async fn remove(&self, release: &ReleaseKey) -> Ending {
        let (records, _) = self.read(release).await?;
        let revisions = records.iter().map(|record| record.revision.clone()).collect();
        let survey =
            Survey { revisions, claim: Claim::to_delete(identities(&all_objects(&records))), ..Survey::default() };
        let Order::Prove = self.ask(Report::Surveyed(survey)).await else { return Ok(Outcome::Stopped) };
        let answer = self.prove().await?;
        let Order::Uninstall(order) = self.ask(Report::Answered(answer)).await else { return Ok(Outcome::Stopped) };
        if order.keeps_objects {
            self.request(|world| {
                world
                    .cluster
                    .objects
                    .values_mut()
                    .filter(|each| each.holder == *release)
                    .for_each(|each| each.is_marked = false);
            })
            .await?;
            self.forget(release).await?;
        } else {
            self.uninstall(&order.warrant, &records).await?;
        }
        Ok(if let Order::Apply(_) = self.ask(Report::Uninstalled).await { Outcome::Done } else { Outcome::Stopped })
    }
}
