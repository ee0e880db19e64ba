//! Uninstalling one release. The caller holds its lock.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::api::error::ApiError;
use crate::api::keys::ObjectKey;
use crate::api::revision::Phase;
use crate::cluster::downstream::Downstream;
use crate::cluster::releases::History;
use crate::cluster::resource::Kind;
use crate::deployer::candidates;
use crate::deployer::error::DeployError;
use crate::deployer::session::Session;
use crate::helm::command;
use crate::helm::programs::Programs;
use crate::helm::record::Record;
use crate::lifecycle::gate::{Role, Warrant};

pub struct Uninstall<'a> {
    /// Acts as the bundle's account.
    pub cluster: &'a Downstream,
    pub programs: &'a Programs,
    pub history: &'a History,
    pub warrant: &'a Warrant,
}

/// Helm knows only the newest manifest, but after a failed upgrade the objects of the last good one are there too.
pub async fn objects(history: &History) -> Result<Vec<Value>, DeployError> {
    let last_good = history.0.iter().rposition(|record| record.revision.phase == Phase::Deployed);
    let mut objects = Vec::new();
    for record in history.0.iter().skip(last_good.unwrap_or_default()).rev() {
        objects.extend(record.objects().await?);
    }
    Ok(objects)
}

/// Whether a bundle with this account could write Helm's records in the namespace.
pub async fn may_deploy_to(cluster: &Downstream, account: &str, namespace: &str) -> Result<bool, ApiError> {
    let account = cluster.for_bundle(account).await?;
    if account.impersonated().is_none() {
        return Ok(true);
    }
    let kind = Kind::cluster_scoped("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews");
    let attributes = json!({"namespace": namespace, "verb": "create", "resource": "secrets"});
    let review = json!({"apiVersion": kind.api_version, "kind": kind.name, "spec": {"resourceAttributes": attributes}});
    Ok(account.create(&kind.all(""), &review).await?["status"]["allowed"] == true)
}

impl Uninstall<'_> {
    /// Deletes only Helm's records. The oldest go first, so that an interruption leaves the release recognisable.
    pub async fn forget(&self) -> Result<(), DeployError> {
        Ok(self.cluster.delete_records(self.warrant, self.history.0.iter().collect()).await?)
    }

    /// Deletes those of `objects` that the gate clears.
    pub async fn run(&self, objects: Vec<Value>, session: &Session) -> Result<(), DeployError> {
        let (Some(newest), release) = (self.history.0.last(), self.warrant.release()) else { return Ok(()) };
        let found = candidates::look_up(self.cluster, release, Role::Leaving, objects).await;
        let (mut found, mut seen) = (found.map_err(DeployError::during("read the release's objects"))?, HashSet::new());
        found.retain(|each| seen.insert(each.key.to_identity()));
        let clearance = candidates::clear(self.cluster, self.warrant, found, session).await;
        let mut clearance = clearance.map_err(DeployError::during("look into the release's namespaces"))?;
        let record = self.cluster.write_record(&newest.for_uninstall(&clearance)?).await?;
        // A hook may still need them.
        let crowded = command::crowded_kinds(clearance.deletions().iter().map(|each| &each.key));
        if !crowded.is_empty() && !newest.hooks.iter().any(|hook| hook.runs_on("pre-delete")) {
            // Helm still needs its record's namespace, and the account its rights.
            let is_tenant = self.cluster.impersonated().is_some();
            let is_needed = |key: &ObjectKey| {
                (key.is("", "Namespace") && key.name == release.namespace)
                    || (is_tenant && key.group() == "rbac.authorization.k8s.io")
            };
            let early = clearance.split_off(|each| crowded.contains(&each.key.kind) && !is_needed(&each.key));
            self.cluster
                .delete_all(&early, false)
                .await
                .map_err(DeployError::during("delete the release's objects"))?;
            self.cluster.write_record(&Record::decode(record)?.for_uninstall(&clearance)?).await?;
        }

        let (workdir, invocation) = (self.programs.workdir()?, command::uninstall(&clearance));
        let run = self.programs.start(&workdir, &invocation, Some(&self.cluster.helm_access()))?;
        Ok(session.outwait(run.finish(), newest.has_delete_hooks).await?)
    }
}
