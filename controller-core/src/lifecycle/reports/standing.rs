//! What the metrics count of a bundle.

use crate::api::condition::{REHEARSED, ROLLOUT, RolloutReason};
use crate::api::drift_monitor::{DriftMonitorStatus, Health, SyncState};

#[derive(Clone, Copy, Debug, Default)]
pub struct Standing {
    pub state: SyncState,
    pub health: Health,
    pub rollout: Option<RolloutReason>,
    pub has_failed_rehearsal: bool,
    pub held_removals: usize,
}

impl Standing {
    pub(super) fn of(status: &DriftMonitorStatus) -> Self {
        let reason = |kind: &str| status.conditions.iter().find(|each| each.kind == kind).map(|each| &*each.reason);
        Self {
            state: status.state,
            health: status.health,
            rollout: reason(ROLLOUT).and_then(|reason| reason.parse().ok()),
            has_failed_rehearsal: reason(REHEARSED) == Some("WouldFail"),
            held_removals: status.held_removals.len(),
        }
    }
}
