//! `downstreamResources`: Secrets and ConfigMaps copied from the manager into the release's namespace.

use serde_json::Value;

use super::error::DeployError;
use super::execution::Execution;
use super::namespace;
use super::session::Session;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::ledger::Ledger;
use crate::change::Change;
use crate::change::copies::Copies;
use crate::change::steps::Step;
use crate::change::transition::Transition;
use crate::cluster::downstream::Downstream;
use crate::cluster::releases::History;
use crate::cluster::resource::Kind;
use crate::lifecycle::gate::DeleteRequest;
use crate::upstream::manager::Upstream;

pub fn kinds() -> [Kind; 2] {
    [Kind::secrets(), Kind::config_maps()]
}

/// The objects on the manager that are to be copied.
pub async fn originals(upstream: &Upstream, deployment: &BundleDeployment) -> Result<Vec<Value>, DeployError> {
    let mut originals = Vec::new();
    for wanted in &deployment.spec.options.downstream_resources {
        let kind = kinds().into_iter().find(|kind| kind.name.eq_ignore_ascii_case(&wanted.kind));
        let unknown = || {
            DeployError::BadOption(format!(
                "downstreamResources: the kind {:?} is neither Secret nor ConfigMap",
                wanted.kind
            ))
        };
        originals.push(upstream.require(&kind.ok_or_else(unknown)?, &wanted.name).await?);
    }
    Ok(originals)
}

/// The caller holds the release's lock.
pub struct Copier<'a, P> {
    /// Acts as the bundle's account.
    cluster: &'a Downstream,
    execution: Execution<'a, P>,
}

impl<'a, P> Copier<'a, P> {
    pub fn new(cluster: &'a Downstream, request: &'a DeleteRequest<P>, history: &'a History) -> Self {
        Self { cluster, execution: Execution::new(cluster, request, history) }
    }

    pub fn ledger(&self) -> &Ledger {
        &self.execution.ledger
    }

    /// With `revision`, they belong to that deploy and go back with it.
    pub async fn write(
        &mut self,
        deployment: &BundleDeployment,
        originals: &[Value],
        revision: Option<u32>,
        session: &Session,
    ) -> Result<(), DeployError> {
        let (none, keeps) = (Transition::default(), deployment.spec.options.keep_resources);
        let planned = self.execution.plan(&none, |change, facts| {
            of(change, self.cluster).plan_writing(
                originals,
                keeps,
                revision.map(|number| (number, change.history)),
                facts,
            )
        });
        let plan = planned.await?;
        if plan.steps.iter().any(|step| matches!(step, Step::WriteCopy { .. })) {
            namespace::prepare(self.cluster, deployment).await?;
            tracing::info!(bundle = deployment.name(), "copying from the manager");
        }
        self.execution.carry_out(&plan, &none, session).await.map(drop)
    }

    pub async fn restore(&mut self, to: u32, session: &Session) -> Result<(), DeployError> {
        let (none, cluster) = (Transition::default(), self.cluster);
        self.execution
            .perform(&none, session, |change, facts| of(change, cluster).plan_restoring(to, facts))
            .await
            .map(drop)
    }
}

pub fn of<'a>(change: Change<'a>, cluster: &'a Downstream) -> Copies<'a> {
    Copies { scope: change.scope, ledger: change.ledger, agent_namespace: cluster.agent_namespace() }
}
