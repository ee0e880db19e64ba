//! Marks a release's newest record, runs its tests, or undoes its last deploy. It needs no manager.

use super::agent::Agent;
use crate::api::keys::ReleaseKey;
use crate::api::rollout::Rollout;
use crate::bundle::redact::Redactor;
use crate::cleanup::uninstall::{self, Uninstall};
use crate::deployer::candidates;
use crate::deployer::chart_tests::ChartTests;
use crate::deployer::error::DeployError;
use crate::deployer::rollback::Rollback;
use crate::deployer::session::Session;
use crate::lifecycle::Claim;
use crate::lifecycle::effect::Order;
use crate::lifecycle::event::{Outcome, Report};

pub async fn run(
    agent: &Agent,
    (release, account, rollout): (&ReleaseKey, &str, &Rollout),
    session: &mut Session,
    redactor: &mut Redactor,
) -> Result<Outcome, DeployError> {
    let (cluster, programs) = (&agent.account(account).await?, &agent.programs);
    let history = &agent.cluster.history(release).await?;
    match (session.ask(Report::Read(history.revisions().into())).await, history.0.last()) {
        (Order::Mark(mark), Some(newest)) => drop(cluster.write_record(&newest.marked(&mark)?).await?),
        (Order::Undo(Some(to)), _) => {
            return Rollback { cluster, programs, release, history, rollout }.run(to, session, redactor).await;
        }
        (Order::Test(warrant), Some(record)) => {
            let rules = &agent.settings.rules.health;
            return ChartTests { cluster, programs, record, rollout, rules }.run(&warrant, session, redactor).await;
        }
        (Order::Undo(None), _) => {
            let objects = uninstall::objects(history).await?;
            let claim = Claim::to_delete(candidates::identities(cluster, release, &objects).await);
            let Some(warrant) = session.claim(claim).await else { return Ok(Outcome::Stopped) };
            Uninstall { cluster, programs, history, warrant: &warrant }.run(objects, session).await?;
        }
        _ => return Ok(Outcome::Stopped),
    }
    Ok(Outcome::Done)
}
