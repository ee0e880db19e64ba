//! Everything that writes a bundle to the cluster: deploys through Helm, and corrections of single objects.

pub(crate) mod claims;
pub(crate) mod copies;
pub(crate) mod correct;
mod crds;
pub(crate) mod decide;
pub(crate) mod dependencies;
pub(crate) mod deploy;
pub(crate) mod error;
pub(crate) mod handover;
pub(crate) mod inputs;
pub(crate) mod namespace;
pub(crate) mod render;
pub(crate) mod shelter;

/// How many requests one bundle has under way at once.
pub const PARALLEL_REQUESTS: usize = 8;
