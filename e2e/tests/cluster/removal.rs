//! A removal takes all that must go and nothing else, and what is wanted is put back.

mod kept_claims;
mod renames;
mod restores;
mod size;
mod tenants;

use e2e::Bundle;

/// Deletes the bundle, and waits until the agent has nothing more to do for it.
#[track_caller]
pub fn remove(bundle: &Bundle) {
    bundle.wait_monitor("it exists", |_| true);
    bundle.delete();
    bundle.wait_uninstalled();
    bundle.site.eventually("its DriftMonitor is gone", || bundle.monitor().is_none());
}
