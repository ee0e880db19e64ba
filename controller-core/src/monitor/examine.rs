//! Asks the cluster what a local comparison cannot settle, so that the detectors can stay pure.

use serde_json::Value;

use crate::api::drift_monitor::DriftMonitorSpec;
use crate::api::error::ApiError;
use crate::api::keys::ObjectKey;
use crate::api::object::Object;
use crate::cluster::downstream::Downstream;
use crate::cluster::resource::Kind;
use crate::deployer::autoscalers;
use crate::deployer::correct::Correction;
use crate::detect::objects::{ComparedObject, REPLICAS};
use crate::detect::snapshot::{ObservedObject, Wanted};
use crate::health::{self, HealthRules, HealthVerdict};
use crate::plan::managers::DeployWrites;

#[derive(Clone, Copy)]
pub struct Examiner<'a> {
    /// Acts as the bundle's account, since admission may treat each user differently.
    pub cluster: &'a Downstream,
    pub wanted: &'a Wanted,
    pub trusted: Option<DeployWrites>,
    pub server_side: bool,
}

impl<'a> Examiner<'a> {
    pub fn correction(&self, desired: &'a Value, observed: &'a ObservedObject, dry_run: bool) -> Correction<'a> {
        let subject = ComparedObject { wanted: self.wanted, desired, observed, trusted: self.trusted };
        Correction { cluster: self.cluster, subject, server_side: self.server_side, dry_run }
    }

    /// Fills in `autoscaled` and `answer`. When a correction follows, its own answer does for a dry run.
    ///
    /// Returns whether the replicas differ, so that the verdict depends on autoscalers.
    pub async fn examine(self, desired: &Value, object: &mut ObservedObject, will_correct: bool) -> bool {
        let mut replicas_differ = object.autoscaled;
        if let Err(error) = self.ask(desired, object, will_correct, &mut replicas_differ).await {
            object.error = Some(self.wanted.redactor.text(&error.to_string()).into());
        }
        replicas_differ
    }

    async fn ask(
        self,
        desired: &Value,
        object: &mut ObservedObject,
        will_correct: bool,
        replicas_differ: &mut bool,
    ) -> Result<(), ApiError> {
        let Some(live) = object.live.as_ref().filter(|_| object.answer.is_none()) else { return Ok(()) };
        let compare = |object: &ObservedObject| {
            ComparedObject { wanted: self.wanted, desired, observed: object, trusted: self.trusted }
                .compare(live, false)
        };
        let Some(mut comparison) = compare(object) else { return Ok(()) };
        if comparison.differences.iter().any(|each| each.pointer == REPLICAS) {
            *replicas_differ = true;
            let replicas = live["spec"]["replicas"].as_i64().unwrap_or(-1);
            object.autoscaled = autoscalers::allow(&self.cluster.as_account(None), &object.key, replicas).await?;
            let Some(rest) = compare(object) else { return Ok(()) };
            comparison = rest;
        }
        if will_correct && !comparison.is_doubtful() {
            return Ok(());
        }
        let subject = ComparedObject { wanted: self.wanted, desired, observed: object, trusted: self.trusted };
        let dry_run = Correction { cluster: self.cluster, subject, server_side: self.server_side, dry_run: true };
        match dry_run.send(live, &comparison).await {
            Ok(answer) => object.answer = Some(answer),
            Err(error) if comparison.is_doubtful() && !error.is_invalid() => return Err(error),
            // A failed dry run must not hide drift, so the local comparison stands.
            Err(error) => tracing::debug!(object = %object.key, code = error.code(), "dry run failed"),
        }
        Ok(())
    }
}

/// Reads one object afresh. An error becomes part of the observation, so that it hides nothing about the others.
pub async fn read(cluster: &Downstream, key: &ObjectKey) -> ObservedObject {
    let (live, error) = match cluster.read(key).await {
        Ok(live) => (live, None),
        Err(error) => (None, Some(error.to_string())),
    };
    ObservedObject { key: key.clone(), live, error, ..ObservedObject::default() }
}

/// Whether the Job is deleted by the cluster once it has finished.
pub fn can_expire(desired: &Value) -> bool {
    ObjectKey::of(desired).is("batch", "Job") && desired["spec"]["ttlSecondsAfterFinished"].is_number()
}

/// Whether this is a Job that has finished and that the cluster will delete.
pub fn is_expiring(live: &Value) -> bool {
    let has_ended =
        |condition: &Value| ["Complete", "Failed"].contains(&condition.text("/type")) && condition["status"] == "True";
    can_expire(live) && live.items("/status/conditions").iter().any(has_ended)
}

/// The health of one live object of a bundle. Its messages are not masked.
pub async fn assess(cluster: &Downstream, live: &Value, spec: &DriftMonitorSpec, rules: &HealthRules) -> HealthVerdict {
    let mut storage_class = None;
    if let Some(name) = health::storage_class_of(live) {
        let url = Kind::cluster_scoped("storage.k8s.io/v1", "StorageClass", "storageclasses").one("", name);
        // Without it the claim counts as pending, which it is.
        storage_class = cluster.find(&url).await.unwrap_or_default();
    }
    let context = health::HealthContext {
        ignored_conditions: &spec.ignore.conditions,
        wait_for_jobs: spec.rollout.wait_for_jobs,
        storage_class: storage_class.as_ref(),
    };
    health::assess_in(live, &context, rules).0
}
