//! Uninstalling one release. The caller holds its lock.

use serde_json::json;

use crate::api::error::ApiError;
use crate::change::history;
use crate::change::transition::{Action, Transition};
use crate::change::uninstall::UninstallChange;
use crate::cluster::downstream::Downstream;
use crate::cluster::releases::History;
use crate::cluster::resource::Kind;
use crate::deployer::error::DeployError;
use crate::deployer::execution::{self, Execution};
use crate::deployer::session::Session;
use crate::helm::command;
use crate::helm::programs::Programs;
use crate::lifecycle::gate::{DeleteRequest, purpose};

/// From all that the release has on the cluster to nothing.
pub async fn transition(cluster: &Downstream, stored: &History) -> Result<Transition, DeployError> {
    let mut before = Vec::new();
    for revision in history::installed(&stored.revisions()) {
        before.extend(cluster.objects_of(stored.get(revision.number)).await?);
    }
    Ok(Transition::new(Action::Uninstall, &stored.ledger.release, before, Vec::new(), false))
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

pub struct Uninstaller<'a> {
    /// Acts as the bundle's account.
    pub cluster: &'a Downstream,
    pub programs: &'a Programs,
    pub request: &'a DeleteRequest<purpose::Uninstall>,
}

impl Uninstaller<'_> {
    pub async fn run(&self, history: &History, session: &Session) -> Result<(), DeployError> {
        let mut continues = self.take_step(history, session).await?;
        while continues {
            let history = self.cluster.as_account(None).history(self.request.release()).await?;
            continues = self.take_step(&history, session).await?;
        }
        Ok(())
    }

    /// Carries out one plan, and returns whether another must follow.
    async fn take_step(&self, history: &History, session: &Session) -> Result<bool, DeployError> {
        let Some(newest) = history.newest() else { return Ok(false) };
        let transition = &transition(self.cluster, history).await?;
        let (has_pre_delete_hooks, is_tenant) = (newest.has_hook("pre-delete"), self.cluster.impersonated().is_some());
        let mut execution = Execution::new(self.cluster, self.request, history);
        let planned = execution
            .plan(transition, |change, facts| UninstallChange { change, has_pre_delete_hooks, is_tenant }.plan(facts));
        let plan = planned.await?;
        let clearance = execution.carry_out(&plan, transition, session).await?;
        execution::announce_retained(&plan, session);
        if plan.helm.is_some() {
            let (workdir, invocation) = (self.programs.workdir()?, command::uninstall(&clearance, plan.continues));
            let run = self.programs.start(&workdir, &invocation, Some(&self.cluster.helm_access())).await?;
            let has_hooks = has_pre_delete_hooks || newest.has_hook("post-delete");
            session
                .outwait(run.finish(), has_hooks)
                .await
                .map_err(|error| DeployError::from(error).after_hooks(has_hooks))?;
        }
        if !plan.continues {
            // Helm leaves the records that it cannot read. The oldest go first, so that the release stays recognisable.
            let is_left = |record: &&crate::helm::record::Record| plan.helm.is_none() || record.revision.is_unreadable;
            self.cluster.delete_records(self.request, history.records.iter().filter(is_left).collect()).await?;
        }
        Ok(plan.continues)
    }
}
