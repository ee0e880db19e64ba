//! Fetches proof from the manager, and removes what the lifecycle has issued a request for.

use std::collections::BTreeSet;

use super::agent::Agent;
use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::ledger::Ledger;
use crate::api::retained::{RemovalChoice, Retained};
use crate::api::revision::Trust;
use crate::bundle::redact::Redactor;
use crate::change::deletion::{Candidate, DeleteReason, Role};
use crate::change::remains::{plan_expiry, plan_single};
use crate::change::transition::Transition;
use crate::cleanup::remains;
use crate::cleanup::uninstall::{self, Uninstaller};
use crate::cluster::downstream::Vouching;
use crate::cluster::releases::History;
use crate::deployer::copies;
use crate::deployer::error::DeployError;
use crate::deployer::execution::Execution;
use crate::deployer::session::Session;
use crate::lifecycle::Claim;
use crate::lifecycle::effect::{Order, Removal, Stray};
use crate::lifecycle::event::{Answer, Outcome, RemovalReport, RemovalSurvey, RetentionReport, SweepReport};
use crate::lifecycle::journal::Reason;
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
    let mut history = agent.cluster.history(release).await?;
    let survey = survey(agent, &history, accounts).await?;
    let Order::Prove = session.ask(RemovalReport::Surveyed(survey)).await else { return Ok(Outcome::Stopped) };
    let answer = prove(agent, &session.bundle).await?;
    let Order::Remove(order) = session.ask(RemovalReport::Answered(answer)).await else { return Ok(Outcome::Stopped) };

    let cluster = &agent.account(&order.account).await?;
    // The lifecycle orders that only once a person has confirmed it.
    if history.records.iter().all(|record| record.revision.trust == Trust::Unknown) && !history.records.is_empty() {
        history = agent.cluster.vouching_by(Vouching::AsFound).history(release).await?;
        cluster.write_ledger(&history.ledger).await.map_err(DeployError::during("write the ledger"))?;
    }
    match &order.removal {
        Removal::Forget(request) => remains::forget(cluster, &history, request, session).await?,
        Removal::Uninstall(request) => {
            Uninstaller { cluster, programs: &agent.programs, request }.run(&history, session).await?;
        }
    }
    let Order::Clean(request) = session.ask(RemovalReport::Uninstalled).await else { return Ok(Outcome::Stopped) };
    if remains::delete(cluster, &history, &request, session).await? {
        let message = format!("deleted the namespace {}", release.namespace);
        agent.journal.note(session.bundle.clone(), Reason::Removed, message);
    }
    Ok(Outcome::Done)
}

async fn survey(agent: &Agent, history: &History, accounts: Vec<String>) -> Result<RemovalSurvey, DeployError> {
    // A release whose manifest cannot be read can still be forgotten.
    let transition = uninstall::transition(&agent.cluster, history).await.unwrap_or_default();
    let mut survey = RemovalSurvey {
        revisions: history.revisions(),
        has_delete_hooks: history.newest().is_some_and(|newest| newest.has_delete_hooks),
        claim: Claim::to_delete(transition.footprint(&history.ledger).departing),
        accounts_without_rights: BTreeSet::new(),
    };
    for account in accounts {
        let may = uninstall::may_deploy_to(&agent.cluster, &account, &history.ledger.release.namespace).await;
        if !may.map_err(DeployError::during("look up another bundle's rights"))? {
            survey.accounts_without_rights.insert(account);
        }
    }
    Ok(survey)
}

pub async fn sweep(agent: &Agent, stray: Stray, session: &mut Session) -> Result<Outcome, DeployError> {
    let (cluster, none) = (&agent.cluster, &Transition::default());
    let work = async {
        let (history, report) = match &stray {
            Stray::Orphan { release, .. } | Stray::Ledger(release) => {
                let history = cluster.history(release).await?;
                let read = SweepReport::Checked { is_unowned: history.records.is_empty() };
                (history, read)
            }
            Stray::Journal(_) => (History::default(), SweepReport::Checked { is_unowned: true }),
            Stray::Copy { bundle, .. } => (
                History::default(),
                SweepReport::Checked { is_unowned: matches!(prove(agent, bundle).await?, Answer::ProvenGone) },
            ),
        };
        let Order::Clean(request) = session.ask(report).await else { return Ok(Outcome::Stopped) };
        let mut execution = Execution::new(cluster, &request, &history);
        match &stray {
            Stray::Ledger(_) => remains::close_ledger(cluster, &history, &request, session).await?,
            Stray::Journal(live) => {
                let clearance = request.clear(vec![Candidate::new(Role::Own, live.clone())]);
                cluster.delete_all(&clearance, false).await.map_err(DeployError::during("delete a journal"))?;
            }
            Stray::Orphan { live, release } => {
                let candidate = Candidate::new(Role::Extra, live.clone());
                let plan = execution
                    .perform(none, session, |change, facts| plan_single(change.scope, candidate.clone(), facts));
                if let Some(key) = plan.await?.deletions().next() {
                    METRICS.orphans.dec();
                    tracing::info!(object = %key, %release, "deleted an orphan");
                }
            }
            Stray::Copy { live, bundle } => {
                let found = std::slice::from_ref(live);
                let plan =
                    execution.perform(none, session, |change, _| Ok(copies::of(change, cluster).plan_removal(found)));
                if let Some(key) = plan.await?.deletions().next() {
                    tracing::info!(object = %key, bundle = &**bundle, "deleted a copy whose bundle is gone");
                }
            }
        }
        Ok(Outcome::Done)
    };
    work.await.inspect_err(|error: &DeployError| {
        // A deletion sends no values that could be quoted.
        tracing::warn!(error = %error.masked(&Redactor::default()), "cannot delete an orphan");
    })
}

/// Deletes the data if the lifecycle orders that, and then the note about it. `Done` says that data was deleted.
pub async fn end_retention(agent: &Agent, retained: &Retained, session: &mut Session) -> Result<Outcome, DeployError> {
    let claim = Claim::to_delete([retained.object.to_identity()].into());
    let Order::Clean(request) = session.ask(RetentionReport::Claims(claim)).await else { return Ok(Outcome::Stopped) };
    let failed = || DeployError::during("delete the note about retained data");
    let note = request.clear(vec![Candidate::new(Role::Own, retained.note.clone())]);
    let mut is_deleted = false;
    if matches!(request.scope().reason, DeleteReason::Expiry { .. }) {
        // A person may have changed their mind this moment.
        let found = agent.cluster.read(&ObjectKey::of(&retained.note)).await.map_err(failed())?;
        if found.as_ref().and_then(Retained::from_config_map).as_ref() != Some(retained) {
            return Ok(Outcome::Stopped);
        }
        // The bundle's account may have gone with the bundle, and a person who confirms can do without it.
        let is_confirmed = retained.choice == Some(RemovalChoice::Confirm);
        let cluster = if is_confirmed { agent.cluster.clone() } else { agent.account(&retained.account).await? };
        let history = History { records: Vec::new(), ledger: Ledger::new(&retained.release) };
        let mut execution = Execution::new(&cluster, &request, &history);
        let transition = Transition::default();
        let plan =
            execution.perform(&transition, session, |change, facts| plan_expiry(change.scope, retained, facts)).await?;
        is_deleted = plan.deletions().next().is_some();
    }
    agent.cluster.delete_all(&note, false).await.map_err(failed())?;
    Ok(if is_deleted { Outcome::Done } else { Outcome::Stopped })
}
