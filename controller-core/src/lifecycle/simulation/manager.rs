//! The manager: its BundleDeployments, and what each version of a bundle holds.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::api::bundle_deployment::BundleDeployment;
use crate::api::drift_monitor::DriftMonitorSpec;
use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::rollout::Rollout;
use crate::api::status::BundleStatus;
use crate::lifecycle::Name;
use crate::lifecycle::event::Event;

/// Of every release.
pub const HOME: &str = "home";
/// A Namespace that bundles declare, and put objects into.
pub const SPACE: &str = "space";
pub const CLUSTER_NAMESPACE: &str = "cluster";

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
}

#[derive(Clone, Debug, PartialEq)]
pub struct Declared {
    pub key: ObjectKey,
    pub is_kept: bool,
}

/// All that goes into a deployment ID.
#[derive(Debug)]
pub struct Version {
    pub id: String,
    pub release: ReleaseKey,
    pub objects: Vec<Declared>,
    pub flaw: Option<Flaw>,
    pub keep_resources: bool,
    /// What its labels ask for.
    pub rollout: Rollout,
    pub atomic: bool,
    pub timeout_seconds: i64,
    pub depends_on: Option<Name>,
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
    pub uid: u64,
    pub resource_version: u64,
    pub status: Option<BundleStatus>,
}

pub type Offers = BTreeMap<Name, Offer>;

impl Offer {
    pub fn deployment(&self, name: &str) -> BundleDeployment {
        let (version, mut deployment) = (&self.version, BundleDeployment::default());
        deployment.metadata.name = Some(name.into());
        deployment.metadata.uid = Some(self.uid.to_string());
        deployment.metadata.resource_version = Some(self.resource_version.to_string());
        deployment.metadata.labels = Some([(crate::api::marks::BUNDLE_NAME.into(), name.into())].into());
        deployment.status.clone_from(&self.status);
        let spec = &mut deployment.spec;
        (spec.deployment_id, spec.staged_deployment_id) =
            (version.id.clone(), self.staged.clone().unwrap_or(version.id.clone()));
        (spec.paused, spec.correct_drift.enabled) = (self.is_paused, self.corrects);
        let dependency =
            |name: &Name| crate::api::bundle_deployment::Dependency { name: name.to_string(), ..Default::default() };
        spec.depends_on = version.depends_on.iter().map(dependency).collect();
        (spec.options.default_namespace, spec.options.keep_resources) = (HOME.into(), version.keep_resources);
        let helm = &mut spec.options.helm;
        helm.release_name.clone_from(&version.release.name);
        (helm.atomic, helm.timeout_seconds) = (version.atomic, version.timeout_seconds);
        deployment
    }

    pub fn seen(&self, name: &str) -> Event {
        let deployment = self.deployment(name);
        let spec = DriftMonitorSpec {
            deployment_id: self.version.id.clone(),
            release: self.version.release.clone(),
            cluster_namespace: CLUSTER_NAMESPACE.into(),
            correct_drift: deployment.spec.correct_drift.clone(),
            paused: self.is_paused,
            keep_resources: self.version.keep_resources,
            rollout: self.version.rollout.for_bundle(&deployment.spec.options.helm, None),
            ..DriftMonitorSpec::default()
        };
        Event::Seen { deployment: Arc::new(deployment), spec: Box::new(spec) }
    }
}
