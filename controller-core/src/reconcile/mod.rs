//! The running agent. It turns what happens into events for the lifecycle, and carries out the effects.
//!
//! ```text
//! link, monitors, jobs ──┐                        ┌─▶ BundleDeploymentReconciler, remediation, removal ─▶ helm
//! driftdetect ─▶ flume ──┼─ Event ─▶ lifecycle ─ Effect ─▶ writers, journal
//! timers, reports ───────┘                        └─▶ DriftReconciler
//! ```

mod agent;
mod bundle_deployment;
mod drift;
mod effects;
mod jobs;
mod journal;
mod link;
mod monitors;
mod pool;
pub(crate) mod probe;
mod remediation;
mod removal;
mod retained;
pub(crate) mod settings;
mod shelves;
pub(crate) mod startup;
mod takeover;
mod writers;

pub(crate) use self::link::desired;
