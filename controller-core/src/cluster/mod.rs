//! The connections to the two clusters: requests, discovery, watches, rate limit and lease.

pub(crate) mod answer;
mod busy;
pub mod client;
pub(crate) mod discovery;
pub mod downstream;
pub mod host_list;
mod identity;
pub mod journals;
pub mod kubeconfig;
pub mod lease;
mod ledgers;
pub mod legacy_agent;
mod nodes;
pub(crate) mod proxy;
pub mod releases;
pub mod resource;
#[cfg(test)]
mod tests;
mod transport;
pub mod watch;
