//! The running agent: who reacts to what, in which order, and under which limits.
//!
//! ```text
//! manager ─▶ link ─▶ bundle_deployment ─▶ deployer ─▶ helm ─▶ the managed cluster
//!                          ▲                                        │ watch events
//! writers ◀─ drift ◀───────┴──────── flume channel ◀── driftdetect ◀┘
//! ```

mod agent;
mod bundle_deployment;
mod drift;
mod jobs;
mod journal;
mod link;
mod monitors;
pub(crate) mod probe;
mod queue;
mod registry;
mod removal;
mod retry;
pub(crate) mod settings;
pub(crate) mod startup;
mod writers;
