//! A stand-in for the DriftReconciler, with the real detectors of the release, the real plan and the real rules.

use std::sync::Arc;

use super::api_server::ModelExecution;
use super::cluster::ReadRelease;
use super::runtime::World;
use super::workers::{Ending, Worker};
use crate::api::drift_monitor::SyncReport;
use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::status::NonReady;
use crate::change::deletion::{Candidate, Role};
use crate::change::transition::{Declared, Transition};
use crate::change::{history, remains};
use crate::detect::finding::{Finding, FindingId, Remediation};
use crate::detect::remedies::{Plan, plan};
use crate::detect::{default_detectors, detect_all};
use crate::health::evidence::Evidence;
use crate::lifecycle::effect::{Examination, Order, Read};
use crate::lifecycle::event::ExamineReport;
use crate::lifecycle::verdicts::{Member, Pass, Verdicts};
use crate::plan::desired;

/// The objects that a release is held to, and those that should have left it.
struct Expected {
    objects: Vec<Declared>,
    extras: Vec<ObjectKey>,
}

impl World {
    fn look(&self, order: &Examination, expected: &Expected) -> Verdicts {
        let mut verdicts = Verdicts { has_baseline: order.state.baseline.is_some(), ..Verdicts::default() };
        let is_ours =
            |key| self.cluster.objects.get(key).is_some_and(|live| live.holder() == order.wanted.spec.release);
        for Declared { key, .. } in &expected.objects {
            let live = self.cluster.objects.get(key);
            let about = |id, remedy: Option<Remediation>| Some(Finding::about(id, key, "differs").remedy(remedy));
            verdicts.drifted.extend(match live {
                None if order.deploying.is_some() => None,
                None => about(FindingId::ObjectMissing, Some(Remediation::Create)),
                Some(live) if !is_ours(key) => about(
                    FindingId::ObjectNotOwned,
                    (live.bundle() == order.wanted.bundle).then_some(Remediation::Restore),
                ),
                Some(live) if live.is_edited => about(FindingId::ObjectModified, Some(Remediation::Patch)),
                Some(_) => None,
            });
            if live.is_none() {
                verdicts.evidence = verdicts.evidence.max(Evidence::Waits);
            }
            verdicts.objects.push(Member {
                key: Arc::new(key.clone()),
                is_desired: true,
                created_at: is_ours(key).then(|| "".into()),
            });
            if is_ours(key) && live.is_some_and(super::cluster::LiveObject::crashes) {
                verdicts.unready.push(NonReady::default());
                (verdicts.complaint, verdicts.is_rolling) = (Some(format!("{key} crashes")), true);
                verdicts.evidence = Evidence::Fails;
            }
        }
        let extra = |key| Finding::about(FindingId::ObjectExtra, key, "extra").remedy(Remediation::Prune);
        verdicts.drifted.extend(expected.extras.iter().filter(|key| is_ours(key)).map(extra));
        verdicts.findings = detect_all(&default_detectors(), &order.wanted, &order.observed).findings;
        verdicts.findings.extend(verdicts.drifted.clone());
        verdicts
    }
}

impl Worker {
    pub async fn examine(&self, release: &ReleaseKey, how: Read) -> Ending<Option<Box<Pass>>> {
        let name = &self.job.bundle;
        let read = self.read(release).await?;
        let revisions = read.revisions.iter().filter(|_| how != Read::Skip).cloned().collect();
        let Order::Examine(order) = self.ask(ExamineReport::Read(revisions)).await else { return Ok(None) };
        let baseline = order.state.baseline.and_then(|number| read.revision(number));
        let objects = read.objects(baseline);
        let previous = read.objects(baseline.and_then(|baseline| history::previous(&read.revisions, baseline.number)));
        let keys = |all: &[Declared]| all.iter().map(|each| each.key.clone()).collect::<Vec<_>>();
        let expected = &Expected { extras: read.ledger.extras(keys(&previous), &keys(&objects)), objects };
        self.world().process.tracked.insert(name.clone(), keys(&expected.objects));

        let (found, mut pass) = (self.request(|world| world.look(&order, expected)).await?, Pass::default());
        pass.sync = order.sync.as_ref().map(|request| SyncReport { id: request.id.clone(), ..SyncReport::default() });
        match plan(&found.findings, order.permits) {
            Plan::Release(remediation) => pass.request = Some(remediation),
            Plan::Objects(steps) => {
                let is_allowed = order.deploying.as_ref().is_none_or(|deploying| deploying.is_untouched);
                for key in steps.into_iter().filter(|_| is_allowed).filter_map(|step| step.object.as_ref()) {
                    self.correct(&order, expected, key).await?;
                }
            }
        }
        pass.verdicts = self.request(|world| world.look(&order, expected)).await?;
        Ok(Some(Box::new(pass)))
    }

    async fn correct(&self, order: &Examination, expected: &Expected, key: &ObjectKey) -> Ending<()> {
        let (release, account) = (&order.wanted.spec.release, &order.wanted.spec.service_account);
        let Some(declared) = expected.objects.iter().find(|each| each.key == *key) else {
            let Some(live) = self.request(|world| world.cluster.body(key).cloned()).await? else { return Ok(()) };
            let candidate = Candidate::new(Role::Extra, live);
            let mut execution =
                ModelExecution { worker: self, request: &order.request, account, read: &mut ReadRelease::default() };
            let none = Transition::default();
            return execution
                .perform(&none, |change, facts| remains::plan_single(change.scope, candidate.clone(), facts))
                .await
                .map(drop);
        };
        self.request(|world| {
            world.check_correction(release);
            if let Some(live) = world.cluster.objects.get_mut(key) {
                live.is_edited &= live.holder() != *release;
            } else {
                // A refusal leaves the finding as it is.
                let _ = world.write(account, desired::as_applied(declared.body.clone(), release));
            }
        })
        .await
    }
}
