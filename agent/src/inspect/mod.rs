//! What the command line asks of a folder or a managed cluster.
//!
//! Comparisons run the agent's own code. Whatever changes a cluster is a request to the running agent, as an
//! annotation on a DriftMonitor or a BundleDeployment. Reports hold no Secret value, but their text is not yet safe for a terminal.

mod agents;
mod bundles;
mod caller;
mod catalog;
#[cfg(test)]
mod compatibility;
mod controls;
mod diff;
mod doctor;
mod error;
mod health;
mod history;
mod hub;
mod inherited;
mod manager;
mod mask;
mod names;
mod next;
mod observe;
mod orphans;
mod pack;
mod preflight;
mod preview;
mod removals;
mod render;
mod rollout;
mod snapshot;
mod stand_in;
mod status;
mod succession;
mod survey;
mod sync;
mod trace;
mod tree;
mod trial;
mod wait;
mod way_back;

pub use self::agents::{Access, AgentState, Inspector};
pub use self::bundles::Bundles;
pub use self::diff::{Diff, ObjectDiff};
pub use self::doctor::{Verdict, doctor};
pub use self::error::InspectError;
pub use self::health::{ObjectHealth, health};
#[cfg(test)]
pub use self::hub::tests as hub_fixtures;
pub use self::hub::{
    ClusterSummary, Delivery, Fleet, Goal, Hub, HubBundle, HubCluster, HubGroup, HubQuery, HubState, HubStatus, Member,
    MinReady, Mirror, OrderReport, OrderRequest, Rollout, parse_selector,
};
pub use self::manager::ManagerAccess;
pub use self::pack::{Folder, Objects};
pub use self::preflight::{Forecast, Preflight};
pub use self::removals::Removal;
pub use self::render::Tools;
pub use self::rollout::RolloutReport;
pub use self::snapshot::Snapshot;
pub use self::status::{BundleReport, Overview, Step};
pub use self::tree::Node;
pub use self::way_back::WayBack;
pub use controller_core::api::crds::all as crds;
pub use controller_core::api::drift_monitor::{Author, FindingReport};
pub use controller_core::api::keys::ObjectKey;
pub use controller_core::api::yaml::to_string as to_yaml;
