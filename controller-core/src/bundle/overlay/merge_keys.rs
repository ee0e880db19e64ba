//! How Kubernetes' own kinds merge their lists.

use crate::api::object::group_of;

/// The groups whose kinds take a strategic merge patch. That of CRDs is not among them.
const GROUPS: [&str; 5] = ["", "apps", "autoscaling", "batch", "policy"];
const GROUPS_UNDER_K8S_IO: [&str; 16] = [
    "admissionregistration",
    "authentication",
    "authorization",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "internal.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
    "storagemigration",
];

pub fn is_built_in(api_version: &str) -> bool {
    let group = group_of(api_version);
    !api_version.is_empty()
        && (GROUPS.contains(&group)
            || group.strip_suffix(".k8s.io").is_some_and(|name| GROUPS_UNDER_K8S_IO.contains(&name)))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strategy {
    /// A map merges and a list is replaced.
    Usual,
    Replace,
    /// A list of scalars, merged as a set.
    Union,
    /// A list of maps, matched by this key.
    By(&'static str),
}

/// For `field` of the map that is, or is an item of, the field `parent`. At the top, that is "".
pub fn strategy(kind: &str, parent: &str, field: &str) -> Strategy {
    let parent = if matches!(parent, "initContainers" | "ephemeralContainers") { "containers" } else { parent };
    Strategy::By(match (kind, parent, field) {
        ("PodDisruptionBudget", "spec", "selector") => return Strategy::Replace,
        (_, "metadata", "finalizers") | ("Node", "spec", "podCIDRs") => return Strategy::Union,
        (_, "metadata", "ownerReferences") => "uid",
        (_, "status", "conditions") => "type",
        ("Service", "spec", "ports") => "port",
        (_, "containers", "ports") => "containerPort",
        (_, "containers", "volumeMounts") => "mountPath",
        (_, "containers", "volumeDevices") => "devicePath",
        (_, "spec", "hostAliases") => "ip",
        (_, "spec", "topologySpreadConstraints") => "topologyKey",
        (_, "containers", "env")
        | (
            _,
            "spec",
            "containers"
            | "initContainers"
            | "ephemeralContainers"
            | "volumes"
            | "imagePullSecrets"
            | "resourceClaims"
            | "schedulingGates",
        )
        | (_, "spec" | "webhooks", "matchConditions")
        | (_, "", "webhooks")
        | ("ServiceAccount", "", "secrets")
        | ("CSINode", "spec", "drivers")
        | ("ValidatingAdmissionPolicy", "spec", "variables") => "name",
        _ => return Strategy::Usual,
    })
}
