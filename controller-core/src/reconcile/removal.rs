//! Fetches proof from the manager, and removes what the lifecycle has issued a warrant for.

use std::collections::BTreeSet;

use super::agent::Agent;
use crate::api::keys::ReleaseKey;
use crate::bundle::redact::Redactor;
use crate::cleanup::remains;
use crate::cleanup::uninstall::{self, Uninstall};
use crate::deployer::candidates;
use crate::deployer::error::DeployError;
use crate::deployer::session::Session;
use crate::lifecycle::Claim;
use crate::lifecycle::effect::Order;
use crate::lifecycle::event::{Answer, Outcome, Report, Survey};
use crate::lifecycle::gate::{self, Candidate, Role};
use crate::lifecycle::journal::Reason;
use crate::lifecycle::sweep::{Owner, Stray};
use crate::metrics::METRICS;

pub async fn prove(agent: &Agent, bundle: &str) -> Result<Answer, DeployError> {
    agent.upstream()?.ask_for(bundle).await.map_err(DeployError::during("get proof from the manager"))
}

/// `accounts` are those of the bundles that may have a say in the release's namespace.
pub async fn remove(
    agent: &Agent,
    release: &ReleaseKey,
    accounts: Vec<String>,
    session: &mut Session,
) -> Result<Outcome, DeployError> {
    let history = &agent.cluster.history(release).await?;
    // A release whose manifest cannot be read can still be forgotten.
    let objects = uninstall::objects(history).await;
    let mut survey = Survey {
        revisions: history.revisions(),
        has_delete_hooks: history.0.last().is_some_and(|newest| newest.has_delete_hooks),
        claim: Claim::to_delete(
            candidates::identities(&agent.cluster, release, objects.as_deref().unwrap_or_default()).await,
        ),
        powerless: BTreeSet::new(),
    };
    for account in accounts {
        let may = uninstall::may_deploy_to(&agent.cluster, &account, &release.namespace).await;
        if !may.map_err(DeployError::during("look up another bundle's rights"))? {
            survey.powerless.insert(account);
        }
    }
    let Order::Prove = session.ask(Report::Surveyed(survey)).await else { return Ok(Outcome::Stopped) };
    let answer = prove(agent, &session.bundle).await?;
    let Order::Uninstall(order) = session.ask(Report::Answered(answer)).await else { return Ok(Outcome::Stopped) };

    let cluster = &agent.account(&order.account).await?;
    let uninstall = Uninstall { cluster, programs: &agent.programs, history, warrant: &order.warrant };
    if order.keeps_objects {
        // Even under `keepResources`: the upgrade that set it may have failed before it took the marks off.
        if history.0.iter().any(|record| record.revision.stamp().is_some()) {
            remains::disown(cluster, &session.bundle, release, history).await?;
        }
        uninstall.forget().await?;
    } else {
        uninstall.run(objects?, session).await?;
    }
    let Order::Apply(warrant) = session.ask(Report::Uninstalled).await else { return Ok(Outcome::Stopped) };
    if remains::delete(cluster, &warrant, session)
        .await
        .map_err(DeployError::during("remove what belonged to the release"))?
    {
        agent.journal.note(
            session.bundle.clone(),
            Reason::Removed,
            format!("deleted the namespace {}", release.namespace),
        );
    }
    Ok(Outcome::Done)
}

pub async fn sweep(
    agent: &Agent,
    Stray { key, live, owner }: Stray,
    session: &mut Session,
) -> Result<Outcome, DeployError> {
    let work = async {
        let (role, report) = match &owner {
            Owner::Release(release) => {
                (Role::Extra, Report::Read(agent.cluster.history(release).await?.revisions().into()))
            }
            Owner::Bundle(bundle) => (Role::Copy, Report::Answered(prove(agent, bundle).await?)),
        };
        let Order::Apply(warrant) = session.ask(report).await else { return Ok(Outcome::Stopped) };
        let clearance = gate::clear(&warrant, vec![Candidate::new(role, live)]);
        agent.cluster.delete_all(&clearance, false).await.map_err(DeployError::during("delete it"))?;
        match &owner {
            _ if clearance.deletions().is_empty() => {}
            Owner::Release(release) => {
                METRICS.orphans.dec();
                tracing::info!(object = %key, %release, "deleted an orphan");
            }
            Owner::Bundle(bundle) => {
                tracing::info!(object = %key, bundle = &**bundle, "deleted a copy whose bundle is gone");
            }
        }
        Ok(Outcome::Done)
    };
    work.await.inspect_err(|error: &DeployError| {
        // A deletion sends no values that could be quoted.
        tracing::warn!(object = %key, error = %error.masked(&Redactor::default()), "cannot delete an orphan");
    })
}
