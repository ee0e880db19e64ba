//! Names for kinds of objects. Any other is `Kind("example.com/v1", "Widget")`.

use serde_json::Value;

/// An `apiVersion` and a `kind`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind<'a>(pub &'a str, pub &'a str);

impl<'a> Kind<'a> {
    pub fn of(object: &'a Value) -> Self {
        let text = |key: &str| object[key].as_str().unwrap_or_else(|| panic!("no {key} in {object}"));
        Self(text("apiVersion"), text("kind"))
    }
}

pub const CONFIG_MAP: Kind = Kind("v1", "ConfigMap");
pub const EVENT: Kind = Kind("v1", "Event");
pub const NAMESPACE: Kind = Kind("v1", "Namespace");
pub const NODE: Kind = Kind("v1", "Node");
pub const PERSISTENT_VOLUME_CLAIM: Kind = Kind("v1", "PersistentVolumeClaim");
pub const POD: Kind = Kind("v1", "Pod");
pub const SECRET: Kind = Kind("v1", "Secret");
pub const SERVICE: Kind = Kind("v1", "Service");
pub const SERVICE_ACCOUNT: Kind = Kind("v1", "ServiceAccount");
pub const DAEMON_SET: Kind = Kind("apps/v1", "DaemonSet");
pub const DEPLOYMENT: Kind = Kind("apps/v1", "Deployment");
pub const STATEFUL_SET: Kind = Kind("apps/v1", "StatefulSet");
pub const JOB: Kind = Kind("batch/v1", "Job");
pub const LEASE: Kind = Kind("coordination.k8s.io/v1", "Lease");
pub const CLUSTER_ROLE: Kind = Kind("rbac.authorization.k8s.io/v1", "ClusterRole");
pub const CLUSTER_ROLE_BINDING: Kind = Kind("rbac.authorization.k8s.io/v1", "ClusterRoleBinding");
pub const ROLE: Kind = Kind("rbac.authorization.k8s.io/v1", "Role");
pub const ROLE_BINDING: Kind = Kind("rbac.authorization.k8s.io/v1", "RoleBinding");
pub const CRD: Kind = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition");
pub const BUNDLE_DEPLOYMENT: Kind = Kind("fleet.cattle.io/v1alpha1", "BundleDeployment");
pub const CLUSTER: Kind = Kind("fleet.cattle.io/v1alpha1", "Cluster");
pub const CLUSTER_REGISTRATION: Kind = Kind("fleet.cattle.io/v1alpha1", "ClusterRegistration");
pub const CONTENT: Kind = Kind("fleet.cattle.io/v1alpha1", "Content");
pub const DRIFT_MONITOR: Kind = Kind("mooring.dev/v1alpha1", "DriftMonitor");
