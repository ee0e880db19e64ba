//! The agent's rehearsal of one of the manager's versions, run from this machine.

use std::sync::Arc;

use super::error::Cause;
use super::observe::{Release, acting_for, reach_for};
use super::render::{Tools, with_our_environment};
use controller_core::api::bundle_deployment::BundleDeployment;
use controller_core::bundle::redact::Redactor;
use controller_core::cluster::downstream::Downstream;
use controller_core::cluster::host_list::HostList;
use controller_core::deployer::error::DeployError;
use controller_core::deployer::inputs::Inputs;
use controller_core::deployer::rehearse::{Rehearsal, Rehearsed};
use controller_core::helm::programs::Programs;
use controller_core::upstream::manager::Upstream;

pub(super) struct Trial {
    pub cluster: Downstream,
    pub upstream: Upstream,
    programs: Programs,
    tenant_hosts: HostList,
}

/// One of the two versions that a BundleDeployment names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Version {
    Wanted,
    Staged,
}

impl Version {
    pub fn of(self, deployment: &BundleDeployment) -> BundleDeployment {
        if self == Self::Staged { deployment.staged() } else { deployment.clone() }
    }
}

impl Trial {
    pub async fn new(cluster: Downstream, upstream: Upstream, tools: &Tools) -> Result<Self, Cause> {
        let programs = Programs::find(tools.helm.as_deref(), tools.kustomize.as_deref())?;
        programs.helm_version().await?;
        Ok(Self { cluster, upstream, programs, tenant_hosts: tools.tenant_hosts.clone() })
    }

    /// The version that is deployed next, unless the release holds all that the manager has announced.
    pub async fn waiting(&self, deployment: &BundleDeployment, release: &Release) -> Option<Version> {
        let spec = &deployment.spec;
        let is_deployed = release.deployment_id.as_ref() == Some(&spec.deployment_id);
        if !spec.is_only_staged() && (!is_deployed || self.has_new_inputs(deployment, release).await) {
            return Some(Version::Wanted);
        }
        spec.has_staged_version().then_some(Version::Staged)
    }

    /// Inputs that cannot be read count as new, so that the rehearsal says why.
    async fn has_new_inputs(&self, deployment: &BundleDeployment, release: &Release) -> bool {
        let stamp = release.baseline().and_then(|revision| revision.stamp());
        let Some(stamp) = stamp.filter(|_| deployment.spec.options.has_inputs()) else { return false };
        !Inputs::resolve(&self.cluster, &self.upstream, deployment).await.is_ok_and(|now| now.hash == stamp.inputs)
    }

    /// `redactor` learns the Secrets on the way.
    pub async fn rehearse(
        &self,
        deployment: &BundleDeployment,
        version: Version,
        release: &Release,
        redactor: &mut Redactor,
    ) -> Result<Rehearsed, DeployError> {
        let named = &version.of(deployment).spec.options.service_account;
        if !named.is_empty()
            && !self.cluster.has_account(named).await.map_err(DeployError::during("look up the service account"))?
        {
            let namespace = self.cluster.agent_namespace();
            return Err(DeployError::Unmet(format!("the service account {namespace}/{named} is not found")));
        }
        let cluster = &acting_for(&self.cluster, named).await;
        let rehearsal = Rehearsal {
            cluster,
            access: with_our_environment(cluster.helm_access()),
            upstream: Some(&self.upstream),
            store: None,
            programs: &self.programs,
            reach: &reach_for(&self.cluster, named, &self.tenant_hosts).await,
            deployment: &Arc::new(deployment.clone()),
            is_staged: version == Version::Staged,
            set_id: &super::preview::set_id(deployment.name(), &release.wanted),
            upgrade_crds: false,
            launch_check: release.wanted.spec.agent_bundle.then_some(crate::launch::check_from_afar),
        };
        Box::pin(rehearsal.run(redactor)).await
    }
}
