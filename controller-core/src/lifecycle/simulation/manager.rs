//! The manager: its BundleDeployments, and what each version of a bundle holds.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::api::bundle_deployment::BundleDeployment;
use crate::api::drift_monitor::DriftMonitorSpec;
use crate::api::keys::{BundleName, ReleaseKey};
use crate::api::options::{DownstreamResource, ValuesFrom};
use crate::api::rollout::Rollout;
use crate::api::status::BundleStatus;
use crate::lifecycle::event::Event;

/// Of every release.
pub const HOME: &str = "home";
/// A Namespace that bundles declare, and put objects into.
pub const SPACE: &str = "space";
pub const CLUSTER_NAMESPACE: &str = "cluster";
/// A service account that may write only in [`HOME`].
pub const TENANT: &str = "tenant";
pub const CLAIM: &str = "PersistentVolumeClaim";
/// An operator's resource, which owns a claim and cannot shrink.
pub const DATABASE: &str = "Database";
/// Its server is always down, and it intercepts the Deployment of the same name.
pub const WEBHOOK: &str = "ValidatingWebhookConfiguration";

pub fn object(kind: &str, namespace: &str, name: &str) -> Value {
    let api_version = match kind {
        "Deployment" => "apps/v1",
        "Job" => "batch/v1",
        DATABASE => "example.com/v1",
        WEBHOOK => "admissionregistration.k8s.io/v1",
        _ => "v1",
    };
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}})
}

/// What a bundle has copied.
pub fn secret(bundle: &str, content: u64) -> Value {
    let mut secret = object("Secret", HOME, bundle);
    secret["data"] = json!({"content": content});
    secret
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    /// The API server refuses one of its objects.
    Refused,
    /// It applies cleanly, and never gets ready.
    Unhealthy,
    HookFails,
    /// Its first hook cannot start.
    HookBlocked,
    /// It is healthy, and its chart's tests fail.
    TestFails,
    /// It never gets ready, and brings a webhook that therefore refuses its own repair.
    DeadWebhook,
}

/// All that goes into a deployment ID.
#[derive(Debug)]
pub struct Version {
    pub id: String,
    pub release: ReleaseKey,
    /// The first is its one workload.
    pub objects: Vec<Value>,
    pub flaw: Option<Flaw>,
    pub keep_resources: bool,
    /// What its labels ask for.
    pub rollout: Rollout,
    pub atomic: bool,
    pub force: bool,
    pub takes_ownership: bool,
    pub account: &'static str,
    /// Whether it has `valuesFrom`, and `downstreamResources`.
    pub has_values: bool,
    pub has_copy: bool,
    pub timeout_seconds: i64,
    /// It does not fit into the store.
    pub is_too_large: bool,
    pub depends_on: Option<BundleName>,
}

impl Version {
    /// Whether anything can tell that it is bad.
    pub fn is_bad(&self) -> bool {
        self.flaw.is_some_and(|flaw| flaw != Flaw::TestFails || self.rollout.test)
    }
}

#[derive(Clone, Debug)]
pub struct Offer {
    pub version: Arc<Version>,
    pub corrects: bool,
    pub is_paused: bool,
    pub staged: Option<String>,
    /// The annotations with the hub's orders.
    pub orders: BTreeMap<String, String>,
    /// Of `downstreamResources`.
    pub generation: i64,
    pub uid: u64,
    pub resource_version: u64,
    pub status: Option<BundleStatus>,
}

pub type Offers = BTreeMap<BundleName, Offer>;

impl Offer {
    pub fn of(version: Arc<Version>) -> Self {
        let (corrects, is_paused, orders) = Default::default();
        Self {
            version,
            corrects,
            is_paused,
            staged: None,
            orders,
            generation: 0,
            uid: 0,
            resource_version: 0,
            status: None,
        }
    }

    pub fn deployment(&self, name: &str) -> BundleDeployment {
        let (version, mut deployment) = (&self.version, BundleDeployment::default());
        deployment.metadata.name = Some(name.into());
        deployment.metadata.uid = Some(self.uid.to_string());
        deployment.metadata.resource_version = Some(self.resource_version.to_string());
        deployment.metadata.labels = Some([(crate::api::marks::BUNDLE_NAME.into(), name.into())].into());
        deployment.metadata.annotations = Some(self.orders.clone()).filter(|orders| !orders.is_empty());
        deployment.status.clone_from(&self.status);
        let spec = &mut deployment.spec;
        (spec.deployment_id, spec.staged_deployment_id) =
            (version.id.clone(), self.staged.clone().unwrap_or(version.id.clone()));
        (spec.paused, spec.correct_drift.enabled) = (self.is_paused, self.corrects);
        let dependency = |name: &BundleName| crate::api::bundle_deployment::Dependency {
            name: name.to_string(),
            ..Default::default()
        };
        spec.depends_on = version.depends_on.iter().map(dependency).collect();
        (spec.options.default_namespace, spec.options.keep_resources) = (HOME.into(), version.keep_resources);
        (spec.options.service_account, spec.downstream_resources_generation) =
            (version.account.into(), self.generation);
        let copy = DownstreamResource { kind: "Secret".into(), name: name.into() };
        spec.options.downstream_resources.extend(version.has_copy.then_some(copy));
        let helm = &mut spec.options.helm;
        helm.values_from.extend(version.has_values.then(ValuesFrom::default));
        (helm.force, helm.take_ownership) = (version.force, version.takes_ownership);
        helm.release_name.clone_from(&version.release.name);
        (helm.atomic, helm.timeout_seconds) = (version.atomic, version.timeout_seconds);
        deployment
    }

    pub fn seen(&self, name: &str) -> Event {
        let deployment = self.deployment(name);
        Event::Seen { spec: Box::new(Self::desired(&self.version, &deployment)), deployment: Arc::new(deployment) }
    }

    pub fn desired(version: &Version, deployment: &BundleDeployment) -> DriftMonitorSpec {
        DriftMonitorSpec {
            deployment_id: version.id.clone(),
            release: version.release.clone(),
            cluster_namespace: CLUSTER_NAMESPACE.into(),
            correct_drift: deployment.spec.correct_drift.clone(),
            paused: deployment.spec.paused,
            service_account: version.account.into(),
            keep_resources: version.keep_resources,
            rollout: version.rollout.for_bundle(&deployment.spec.options.helm, None),
            ..DriftMonitorSpec::default()
        }
    }
}
