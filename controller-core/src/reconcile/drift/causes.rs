//! Asks the Pods of the workloads that stay unready why they do.

use super::DriftReconciler;
use crate::deployer::pods;

/// Of one bundle, in one look.
const MAX_WORKLOADS: usize = 10;

impl DriftReconciler<'_> {
    pub(super) async fn look_for_causes(&mut self) {
        let mut unready: Vec<_> =
            self.memory.inventory.iter_mut().filter(|(_, tracked)| tracked.awaits_pods()).collect();
        if !self.memory.schedule.is_time_for_pods(!unready.is_empty(), self.order.is_thorough) {
            return;
        }
        unready.sort_by_cached_key(|(_, tracked)| {
            tracked.seen.as_ref().and_then(|seen| Some(seen.live.as_ref()?.uid.clone()))
        });
        for (key, tracked) in unready.into_iter().take(MAX_WORKLOADS) {
            let look =
                async { pods::of(&self.agent.cluster, &self.agent.cluster.read(key).await?.unwrap_or_default()).await };
            // What was known stays if the look fails.
            if let Ok(pods) = look.await {
                tracked.cause = pods.cause.map(|cause| pods::mask(&cause, &self.redactor));
            }
        }
    }
}
