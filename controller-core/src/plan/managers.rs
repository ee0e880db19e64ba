//! Telling field managers apart: ours, people's tools, and controllers.

use crate::api::marks;

pub fn is_ours(manager: &str) -> bool {
    manager == marks::HELM_MANAGER || manager == marks::FLEET_MANAGER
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
