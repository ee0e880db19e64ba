//! Everything that writes a bundle to the cluster: deploys and rollbacks through Helm, and corrections of single objects.
//!
//! What is to be done comes from [`crate::change`]: `inquiry` answers its questions, and `execution` takes its steps.

pub(crate) mod autoscalers;
pub(crate) mod chart_tests;
pub(crate) mod copies;
pub(crate) mod correct;
pub(crate) mod deploy;
mod diagnose;
mod dry_run;
pub mod error;
pub(crate) mod execution;
mod handover;
pub mod history;
pub mod inputs;
pub(crate) mod inquiry;
pub mod load;
pub mod namespace;
pub(crate) mod pods;
mod progress;
pub(crate) mod pull;
pub mod rehearse;
pub mod render;
pub(crate) mod rollback;
pub(crate) mod session;
pub(crate) mod successor;
pub mod supply;

/// How many requests one bundle has under way at once.
pub const PARALLEL_REQUESTS: usize = 8;
