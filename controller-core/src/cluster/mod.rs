//! The connections to the two clusters: requests, discovery, watches, rate limit and lease.

pub(crate) mod answer;
pub(crate) mod client;
pub(crate) mod discovery;
pub(crate) mod downstream;
pub(crate) mod kubeconfig;
pub(crate) mod lease;
mod ledgers;
pub(crate) mod legacy_agent;
pub(crate) mod proxy;
pub(crate) mod releases;
pub(crate) mod resource;
#[cfg(test)]
mod tests;
mod transport;
pub(crate) mod watch;
