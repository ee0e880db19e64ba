//! A stand-in for the DriftReconciler, with the real detectors of the release and the real plan.

use std::sync::Arc;

use super::cluster::Record;
use super::manager::Flaw;
use super::runtime::World;
use super::workers::{Ending, Worker};
use crate::api::drift_monitor::SyncReport;
use crate::api::keys::ReleaseKey;
use crate::api::status::NonReady;
use crate::detect::finding::{Finding, FindingId, Remediation};
use crate::detect::remedies::{Plan, plan};
use crate::detect::{default_detectors, detect_all};
use crate::lifecycle::effect::{Examination, Order, Read};
use crate::lifecycle::event::{Outcome, Report};
use crate::lifecycle::verdicts::{Member, Pass, Verdicts};

impl World {
    fn look(&self, order: &Examination, baseline: Option<&Record>) -> Verdicts {
        let mut verdicts = Verdicts { has_baseline: baseline.is_some(), ..Verdicts::default() };
        for key in baseline.iter().flat_map(|record| &record.manifest).map(|declared| &declared.key) {
            let live = self.cluster.objects.get(key);
            let ours = live.filter(|live| live.holder == order.wanted.spec.release);
            let about = |id, remedy: Option<Remediation>| Some(Finding::about(id, key, "differs").remedy(remedy));
            verdicts.drifted.extend(match live {
                None if order.deploying.is_some() => None,
                None => about(FindingId::ObjectMissing, Some(Remediation::Create)),
                Some(live) if ours.is_none() => about(
                    FindingId::ObjectNotOwned,
                    (*live.bundle == order.wanted.bundle).then_some(Remediation::Restore),
                ),
                Some(live) if live.is_edited => about(FindingId::ObjectModified, Some(Remediation::Patch)),
                Some(_) => None,
            });
            verdicts.objects.push(Member {
                key: Arc::new(key.clone()),
                is_desired: true,
                created_at: ours.map(|_| "".into()),
            });
            if ours.is_some_and(|live| live.is_unhealthy(key)) {
                verdicts.unready.push(NonReady::default());
                (verdicts.complaint, verdicts.is_rolling) = (Some(format!("{key} crashes")), true);
            }
        }
        verdicts.findings = detect_all(&default_detectors(), &order.wanted, &order.observed).findings;
        verdicts.findings.extend(verdicts.drifted.clone());
        verdicts
    }
}

impl super::cluster::Object {
    /// Each bundle has one workload, which is named like it.
    pub fn is_unhealthy(&self, key: &crate::api::keys::ObjectKey) -> bool {
        self.version.flaw == Some(Flaw::Unhealthy) && self.version.objects[0].key == *key
    }
}

impl Worker {
    pub async fn examine(&self, release: &ReleaseKey, read: Read) -> Ending {
        let name = &self.job.bundle;
        let records = self.request(|world| world.cluster.records(release).to_vec()).await?;
        let revisions = records.iter().filter(|_| read != Read::Skip).map(|record| record.revision.clone()).collect();
        let Order::Examine(order) = self.ask(Report::Read(revisions)).await else { return Ok(Outcome::Stopped) };
        let baseline = records.iter().find(|record| Some(record.revision.number) == order.state.baseline);
        let keys = baseline.iter().flat_map(|record| &record.manifest).map(|declared| declared.key.clone());
        self.world().process.tracked.insert(name.clone(), keys.collect());

        let (found, mut pass) = (self.request(|world| world.look(&order, baseline)).await?, Pass::default());
        pass.sync = order.sync.as_ref().map(|request| SyncReport { id: request.id.clone(), ..SyncReport::default() });
        match plan(&found.findings, order.permits) {
            Plan::Release(remediation) => {
                self.world().ledger.excuse(name);
                pass.request = Some(remediation);
            }
            Plan::Objects(steps) => {
                let is_allowed = order.deploying.as_ref().is_none_or(|deploying| deploying.is_untouched);
                for step in steps.into_iter().filter(|_| is_allowed) {
                    let record = baseline.unwrap();
                    let declared = record.manifest.iter().find(|each| Some(&each.key) == step.object.as_ref()).unwrap();
                    self.request(|world| {
                        world.check_correction(release);
                        match world.cluster.objects.get_mut(&declared.key) {
                            Some(live) => live.is_edited &= live.holder != *release,
                            None => world.write_object(name, &record.version, declared),
                        }
                    })
                    .await?;
                }
            }
        }
        pass.verdicts = self.request(|world| world.look(&order, baseline)).await?;
        Ok(Outcome::Examined(Box::new(pass)))
    }
}
