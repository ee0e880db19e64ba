//! Mooring deploys Rancher Fleet's BundleDeployments as Helm releases, reports their health, corrects drift and
//! removes what is no longer wanted.
//!
//! It is the library of the `mooring` binary alone, and its items are no promise to anyone else.
//!
//! A module imports only from those above it. Those down to `lifecycle` are pure.

pub mod api;
mod retry;

pub mod bundle;

pub mod plan;

pub mod health;

mod pull;

pub mod detect;

pub mod change;

pub mod lifecycle;

mod compute;
pub mod heap;
mod metrics;
mod tls;

pub mod helm;

pub mod cluster;

pub mod upstream;

pub mod store;

mod notify;

pub mod deployer;

pub mod monitor;

pub mod cleanup;
mod driftdetect;

pub mod reconcile;

pub use api::duration::{DurationError, parse_duration};
pub use api::size::{SizeError, parse_size};
pub use cleanup::orphans::OrphanMode;
pub use cluster::lease::Election;
pub use health::Readiness;
pub use helm::child::run_if_child;
pub use lifecycle::brakes::Brakes;
pub use notify::{NotifyFormat, Webhook, WebhookError};
pub use reconcile::probe::Probe;
pub use reconcile::settings::{Intervals, Rules, RulesError, Settings};
pub use reconcile::startup::{AgentError, run};
pub use upstream::registration::host_name;
