//! Removing what is no longer wanted, and only that. The caller brings the proof.

pub(crate) mod brakes;
pub(crate) mod leftovers;
pub(crate) mod orphans;
pub(crate) mod uninstall;
