//! The running agent. It turns what happens into events for the lifecycle, and carries out the effects.
//!
//! ```text
//! link, monitors, jobs ──┐                        ┌─▶ BundleDeploymentReconciler, remediation, removal ─▶ helm
//! driftdetect ─▶ flume ──┼─ Event ─▶ lifecycle ─ Effect ─▶ writers, journal
//! timers, reports ───────┘                        └─▶ DriftReconciler
//! ```

mod agent;
mod bundle_deployment;
mod download_caches;
mod drift;
mod effects;
mod events;
mod jobs;
mod journal;
mod journal_writer;
mod link;
mod monitors;
mod pool;
mod preparation;
pub(crate) mod probe;
mod remediation;
mod removal;
mod retained;
pub(crate) mod settings;
pub(crate) mod startup;
mod store;
mod takeover;
mod writers;

pub use self::link::desired;
