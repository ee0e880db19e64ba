//! Telling field managers apart: ours, people's tools, and controllers.

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use crate::api::marks;
use crate::api::object::Object;

pub fn is_ours(manager: &str) -> bool {
    [marks::HELM_MANAGER, marks::FLEET_MANAGER, marks::CORRECTION_MANAGER].contains(&manager)
}

/// Which writes under Helm's or Fleet's name were a deploy's. Any client can choose such a name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DeployWrites {
    /// The last second in which Helm was at work, since 1970.
    pub until: i64,
    /// Helm has only applied, and never patched.
    pub server_side: bool,
}

impl DeployWrites {
    /// While Helm is at work.
    pub const ALL: Self = Self { until: i64::MAX, server_side: false };

    /// `entry` is one of the `managedFields` of `live`.
    pub(super) fn include(self, entry: &Value, live: &Value) -> bool {
        let second = |time: &str| time.parse().ok().map(Timestamp::as_second);
        // A correction may have created the object since.
        let until = self.until.max(second(live.text("/metadata/creationTimestamp")).unwrap_or_default());
        second(entry.text("/time")).is_none_or(|time| time <= until)
            && (!self.server_side || entry["operation"] == "Apply")
    }
}

/// When `manager` last changed the object, as far as its `managedFields` still tell.
pub fn last_write(object: &Value, manager: &str) -> Option<Timestamp> {
    let own = object.items("/metadata/managedFields").iter().filter(|entry| entry.text("/manager") == manager);
    own.filter_map(|entry| entry.text("/time").parse().ok()).max()
}

/// Whether people edit objects through this manager. A client that sets no name gets its user agent's.
pub fn is_by_hand(manager: &str) -> bool {
    const TOOLS: [&str; 12] = [
        "oc",
        "k9s",
        "mozilla",
        "dashboard",
        "dashboard-api",
        "kubernetes-dashboard",
        "headlamp",
        "lens",
        "openlens",
        "freelens",
        "node-fetch",
        "curl",
    ];
    let manager = manager.to_ascii_lowercase();
    manager.starts_with("kubectl") || TOOLS.contains(&manager.as_str())
}
