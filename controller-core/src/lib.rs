//! Mooring deploys Rancher Fleet's BundleDeployments as Helm releases, reports their health, corrects drift and
//! removes what is no longer wanted.
//!
//! A program that embeds it calls [`run_if_child`] first, then [`run`].
//!
//! A module imports only from those above it. Those down to `lifecycle` are pure.

mod api;
mod retry;

mod bundle;

mod plan;

mod health;

mod detect;

mod change;

mod lifecycle;

mod compute;
mod folder;
mod metrics;

mod helm;

mod cluster;

mod upstream;

mod notify;

mod deployer;

mod monitor;

mod cleanup;
mod driftdetect;

mod reconcile;

pub mod inspect;

pub use api::duration::{DurationError, parse_duration};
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
