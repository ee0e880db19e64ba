//! Wire types, conditions, and Fleet's names and hashes. Pure.

#[allow(clippy::duplicated_attributes, reason = "each printer column repeats its keys")]
pub(crate) mod bundle_deployment;
pub(crate) mod condition;
pub(crate) mod content;
pub(crate) mod crds;
#[allow(clippy::duplicated_attributes, reason = "each printer column repeats its keys")]
pub(crate) mod drift_monitor;
pub(crate) mod duration;
pub(crate) mod error;
pub(crate) mod fingerprint;
pub(crate) mod keys;
pub(crate) mod ledger;
pub(crate) mod lenient;
pub(crate) mod marks;
pub(crate) mod names;
pub(crate) mod object;
pub(crate) mod options;
pub(crate) mod registration;
pub(crate) mod retained;
pub(crate) mod revision;
pub(crate) mod rollout;
pub(crate) mod secret;
pub(crate) mod status;
pub(crate) mod yaml;
