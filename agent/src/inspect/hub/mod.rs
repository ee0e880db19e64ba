//! The whole fleet, from the manager's cluster alone.

mod addressing;
mod clusters;
mod fleet;
mod mirror;
mod orders;
mod query;
mod read;
mod report;
mod selector;
mod state;
#[cfg(test)]
pub mod tests;
mod turn;
mod wait;
mod wire;

pub use controller_core::api::report::HubState;

pub use self::clusters::ClusterSummary;
pub use self::fleet::{Fleet, Member, Rollout};
pub use self::mirror::Mirror;
pub use self::orders::{Delivery, OrderReport, OrderRequest};
pub use self::query::HubQuery;
pub use self::read::Hub;
pub use self::report::{HubBundle, HubCluster, HubGroup, HubStatus};
pub use self::selector::parse as parse_selector;
pub use self::wait::{Goal, MinReady};
