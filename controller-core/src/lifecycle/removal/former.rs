//! What is remembered of one release that a bundle may no longer want.

use crate::api::drift_monitor::{HeldRemoval, HoldReason, RemovalTerms};
use crate::lifecycle::context::Context;
use crate::lifecycle::time::Moment;

#[derive(Debug, Default)]
pub struct FormerRelease {
    /// What the manager last asked of it, if this process or the DriftMonitor saw that.
    pub terms: Option<RemovalTerms>,
    pub held: Option<HeldRemoval>,
    pub is_confirmed: bool,
    /// Only its copies and its namespace are left to remove.
    pub is_uninstalled: bool,
    pub failures: u32,
    /// Its delete hooks have run and it has failed, so no event brings the next try before this.
    pub hooks_wait_until: Moment,
}

impl FormerRelease {
    pub fn is_held_for(&self, reason: HoldReason) -> bool {
        self.held.as_ref().is_some_and(|held| held.reason == reason)
    }

    pub fn deletes_namespace(&self, cx: &Context<'_>) -> bool {
        cx.shared.config.delete_namespaces && self.terms.as_ref().is_some_and(|terms| terms.delete_namespace)
    }
}
