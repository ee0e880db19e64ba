//! What the manager sets up for a cluster that has registered.

use serde_json::{Value, json};

use crate::cluster::kind::{CLUSTER, CLUSTER_ROLE, CLUSTER_ROLE_BINDING, ROLE, ROLE_BINDING};
use crate::cluster::{ControlPlane, Kind};
use crate::objects::{namespace, object};

/// The service account of an agent, upstream in its cluster namespace and downstream in its own.
pub const ACCOUNT: &str = "fleet-agent";
/// The upstream namespace of all Cluster objects.
pub const FLEET_NAMESPACE: &str = "fleet-default";
const GROUP: &str = "fleet.cattle.io";

/// Makes a Cluster, its cluster namespace, and an account with exactly the rights of Fleet's agent. Gives its token.
pub fn enrol(upstream: &ControlPlane, cluster: &str, cluster_namespace: &str) -> String {
    upstream.ensure("", &namespace(FLEET_NAMESPACE));
    upstream.ensure("", &namespace(cluster_namespace));
    upstream.ensure(FLEET_NAMESPACE, &object(CLUSTER, cluster, json!({"spec": {}})));
    let status = json!({"status": {"namespace": cluster_namespace}});
    upstream.patch(CLUSTER, FLEET_NAMESPACE, &format!("{cluster}/status"), &status);

    let token = upstream.token_for(cluster_namespace, ACCOUNT);
    let grant = |role: Kind, scope: &str, rules: Value| {
        upstream.ensure(scope, &object(role, cluster_namespace, json!({"rules": rules})));
        upstream.ensure(scope, &binding(cluster_namespace, role, cluster_namespace, cluster_namespace, ACCOUNT));
        let rule = &rules[0];
        let access = json!({
            "namespace": scope, "group": GROUP, "resource": rule["resources"][0], "verb": rule["verbs"][0], "name": cluster,
        });
        upstream.wait_allowed(&token, &access, true);
    };
    let in_its_namespace = json!([
        {"apiGroups": [GROUP], "resources": ["bundledeployments"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": [GROUP], "resources": ["bundledeployments/status"], "verbs": ["patch", "update"]},
        {"apiGroups": [""], "resources": ["secrets", "configmaps"], "verbs": ["get"]},
    ]);
    let check_in =
        json!({"apiGroups": [GROUP], "resources": ["clusters/status"], "verbs": ["patch"], "resourceNames": [cluster]});
    grant(ROLE, cluster_namespace, in_its_namespace);
    grant(ROLE, FLEET_NAMESPACE, json!([check_in]));
    grant(CLUSTER_ROLE, "", json!([{"apiGroups": [GROUP], "resources": ["contents"], "verbs": ["get"]}]));
    token
}

/// Makes the agent's namespace and its account, a cluster admin. Gives its token.
pub fn admit(downstream: &ControlPlane, agent_namespace: &str) -> String {
    downstream.ensure("", &namespace(agent_namespace));
    downstream.ensure("", &binding(agent_namespace, CLUSTER_ROLE, "cluster-admin", agent_namespace, ACCOUNT));
    let token = downstream.token_for(agent_namespace, ACCOUNT);
    downstream.wait_allowed(&token, &json!({"group": "*", "resource": "*", "verb": "*"}), true);
    token
}

/// Binds a service account to a Role, or cluster-wide to a ClusterRole.
pub fn binding(name: &str, role_kind: Kind, role: &str, account_namespace: &str, account: &str) -> Value {
    let kind = if role_kind == ROLE { ROLE_BINDING } else { CLUSTER_ROLE_BINDING };
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": role_kind.1, "name": role});
    let subject = json!({"kind": "ServiceAccount", "namespace": account_namespace, "name": account});
    object(kind, name, json!({"roleRef": role, "subjects": [subject]}))
}
