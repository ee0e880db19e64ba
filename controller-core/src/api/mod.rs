//! Wire types, conditions, and Fleet's names and hashes. Pure.

#[allow(clippy::duplicated_attributes, reason = "each printer column repeats its keys")]
pub mod bundle_deployment;
pub mod caller;
pub mod condition;
pub mod content;
pub mod crds;
#[allow(clippy::duplicated_attributes, reason = "each printer column repeats its keys")]
pub mod drift_monitor;
pub mod duration;
pub mod error;
pub mod fingerprint;
pub mod journal;
pub mod keys;
pub mod ledger;
pub mod lenient;
pub mod marks;
pub mod names;
pub mod object;
pub mod options;
pub mod order;
pub mod registration;
pub mod report;
pub mod retained;
pub mod revision;
pub mod rollout;
pub mod secret;
pub mod size;
pub mod status;
pub mod store;
pub mod window;
pub mod yaml;
