//! Asks the Pods of the workloads that stay unready why they do, and deletes those that a StatefulSet is stuck on.

use super::DriftReconciler;
use crate::change::recovery;
use crate::deployer::pods;
use crate::health::evidence::Evidence;
use crate::lifecycle::journal::Reason;
use crate::monitor::inventory::PodsSay;

/// Of one bundle, in one look. A verdict gets a look at all.
const MAX_WORKLOADS: usize = 10;

impl DriftReconciler<'_> {
    pub(super) async fn look_for_causes(&mut self) {
        let mut unready: Vec<_> =
            self.memory.inventory.iter_mut().filter(|(_, tracked)| tracked.awaits_pods()).collect();
        if !self.memory.schedule.is_time_for_pods(!unready.is_empty(), self.order.is_thorough, self.order.now) {
            return;
        }
        unready.sort_by_cached_key(|(_, tracked)| {
            (tracked.pods.is_some(), tracked.seen.as_ref().and_then(|seen| Some(seen.live.as_ref()?.uid.clone())))
        });
        for (key, tracked) in unready.into_iter().take(if self.order.is_thorough { usize::MAX } else { MAX_WORKLOADS })
        {
            let look = async {
                let workload = self.agent.cluster.read(key).await?.unwrap_or_default();
                pods::of(&self.agent.cluster, &workload).await.map(|pods| (workload, pods))
            };
            // What was known stays if the look fails.
            let Ok((workload, pods)) = look.await else { continue };
            let cause = pods.cause.map(|cause| pods::mask(&cause, &self.redactor));
            let is_degraded = pods.evidence == Evidence::Crashes && matches!(&*key.kind, "StatefulSet" | "DaemonSet");
            tracked.pods = Some(Box::new(PodsSay { cause, evidence: pods.evidence, is_degraded }));
            // After an edit by hand, the template that its Pods are behind may not be the bundle's.
            if !self.order.permits.unstick || (tracked.drift().is_some() && self.order.deploying.is_none()) {
                continue;
            }
            for pod in self.order.request.clear(recovery::stuck_pods(&workload, &pods.items)).deletions() {
                self.pass.notes.push(match self.account.delete_one(pod, false).await {
                    Ok(()) => (Reason::Recovered, format!("deleted {}, which kept {key} from rolling", pod.key)),
                    Err(error) if error.is_conflict() => continue,
                    Err(error) => (
                        Reason::CorrectionFailed,
                        format!("cannot delete {}, which keeps {key} from rolling: {error}", pod.key),
                    ),
                });
            }
        }
    }
}
