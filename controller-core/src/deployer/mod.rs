//! Everything that writes a bundle to the cluster: deploys and rollbacks through Helm, and corrections of single objects.

pub(crate) mod autoscalers;
pub(crate) mod candidates;
pub(crate) mod chart_tests;
pub(crate) mod copies;
pub(crate) mod correct;
mod crds;
pub(crate) mod deploy;
mod diagnose;
mod dry_run;
pub(crate) mod error;
mod excuses;
pub(crate) mod handover;
mod history;
pub(crate) mod inputs;
pub(crate) mod load;
pub(crate) mod namespace;
pub(crate) mod pods;
mod progress;
pub(crate) mod rehearse;
pub(crate) mod render;
pub(crate) mod rollback;
pub(crate) mod session;
mod transition;

/// How many requests one bundle has under way at once.
pub const PARALLEL_REQUESTS: usize = 8;
