//! Marks a release's newest record, runs its tests, or undoes its last deploy. It needs no manager.

use super::agent::Agent;
use crate::api::error::ApiError;
use crate::api::keys::ReleaseKey;
use crate::api::revision::{Predecessor, Verdict};
use crate::api::rollout::Rollout;
use crate::change::recovery;
use crate::change::transition::{Action, Transition};
use crate::cleanup::uninstall::{self, Uninstaller};
use crate::cluster::downstream::Downstream;
use crate::cluster::releases::History;
use crate::deployer::chart_tests::ChartTests;
use crate::deployer::copies::Copier;
use crate::deployer::error::DeployError;
use crate::deployer::execution::Execution;
use crate::deployer::rollback::RollbackRunner;
use crate::deployer::session::Session;
use crate::helm::record::Record;
use crate::lifecycle::Claim;
use crate::lifecycle::effect::{Mark, Order, Undo};
use crate::lifecycle::event::{Outcome, RemedyReport};
use crate::lifecycle::gate::{DeleteRequest, purpose};

pub struct Remediator<'a> {
    agent: &'a Agent,
    /// Acts as the bundle's account.
    cluster: &'a Downstream,
    history: &'a History,
    rollout: &'a Rollout,
}

pub async fn run(
    agent: &Agent,
    (release, account, rollout): (&ReleaseKey, &str, &Rollout),
    session: &mut Session,
) -> Result<Outcome, DeployError> {
    let cluster = &agent.account(account).await?;
    let history = &agent.cluster.history(release).await?;
    let remediator = Remediator { agent, cluster, history, rollout };
    match (session.ask(RemedyReport::Read(history.revisions().into())).await, history.newest()) {
        (Order::Mark(mark, request), Some(newest)) => remediator.mark(newest, &mark, &request, session).await,
        (Order::Undo(Undo::Rollback(to)), _) => remediator.roll_back(to, session).await,
        (Order::Undo(Undo::Uninstall), _) => remediator.uninstall(session).await,
        (Order::Undo(Undo::Return(predecessor)), _) => remediator.return_to(&predecessor, session).await,
        (Order::Test(request), Some(record)) => {
            let (programs, rules) = (&agent.programs, &agent.settings.rules.health);
            let redactor = &agent.trackers.redactor(&session.bundle);
            ChartTests { cluster, programs, record, rollout, rules }.run(&request, session, redactor).await
        }
        _ => Ok(Outcome::Stopped),
    }
}

impl Remediator<'_> {
    fn release(&self) -> &ReleaseKey {
        &self.history.ledger.release
    }

    async fn away_from(&self, record: Option<&Record>) -> Result<Transition, DeployError> {
        let before = self.cluster.objects_of(record).await?;
        Ok(Transition::new(Action::Rollback, self.release(), before, Vec::new(), false))
    }

    async fn mark(
        &self,
        newest: &Record,
        mark: &Mark,
        request: &DeleteRequest<purpose::Recovery>,
        session: &Session,
    ) -> Result<Outcome, DeployError> {
        if *mark == Mark::Interrupted && !newest.revision.rollback {
            let (running, number) = (self.away_from(self.history.base()).await?, newest.revision.number);
            let mut execution = Execution::new(self.cluster, request, self.history);
            let restored =
                execution.perform(&running, session, |change, facts| recovery::plan_restoring(change, number, facts));
            // The release must be unlocked all the same, since the next deploy creates them too.
            if let Err(error) = restored.await {
                tracing::warn!(release = %self.release(), fault = ?error.fault(), "cannot put back what was to be made anew");
            }
        }
        let secret = newest.marked(mark)?;
        let write = async {
            if mark.failure().is_some() {
                let mut ledger = self.history.ledger.clone();
                ledger.mark_failed(&newest.revision);
                self.cluster.write_ledger(&ledger).await?;
            }
            self.cluster.write_record(&secret).await
        };
        let Err(refusal) = write.await else { return Ok(Outcome::Done) };
        if *mark != Mark::Verdict(Verdict::Passed) {
            self.unblock(Some(&refusal), request, session).await?;
        }
        Err(DeployError::during("use Helm's storage")(refusal))
    }

    async fn unblock(
        &self,
        refusal: Option<&ApiError>,
        request: &DeleteRequest<purpose::Recovery>,
        session: &Session,
    ) -> Result<(), DeployError> {
        let failed = self.away_from(self.history.newest()).await?;
        let mut execution = Execution::new(self.cluster, request, self.history);
        execution
            .perform(&failed, session, |change, facts| recovery::plan_unblocking(change, refusal, facts))
            .await
            .map(drop)
    }

    async fn roll_back(&self, to: u32, session: &mut Session) -> Result<Outcome, DeployError> {
        let Self { agent, cluster, history, rollout } = *self;
        let runner = RollbackRunner { cluster, programs: &agent.programs, history, rollout, to, relatives: &[] };
        let transition = runner.transition().await?;
        let claim = Claim::new(self.release(), transition.footprint(&history.ledger));
        let Order::Rollback(request) = session.ask(RemedyReport::Claims(claim)).await else {
            return Ok(Outcome::Stopped);
        };
        runner.run(&transition, &request, session).await.map(|()| Outcome::Done)
    }

    async fn uninstall(&self, session: &mut Session) -> Result<Outcome, DeployError> {
        let footprint = uninstall::transition(self.cluster, self.history).await?.footprint(&self.history.ledger);
        let claim = Claim::to_delete(footprint.departing);
        let Order::UndoInstall(request) = session.ask(RemedyReport::Claims(claim)).await else {
            return Ok(Outcome::Stopped);
        };
        let uninstaller = Uninstaller { cluster: self.cluster, programs: &self.agent.programs, request: &request };
        uninstaller.run(self.history, session).await.map(|()| Outcome::Done)
    }

    /// This release's records go last, so that whatever stops the return half way, it is begun again.
    async fn return_to(&self, predecessor: &Predecessor, session: &mut Session) -> Result<Outcome, DeployError> {
        let Self { agent, cluster, rollout, .. } = *self;
        let mut history = agent.cluster.history(&predecessor.release).await?;
        if let Some(newest) = history.newest().filter(|newest| newest.revision.phase.is_unfinished()) {
            let unlocked = cluster.write_record(&newest.marked(&Mark::Interrupted)?).await;
            unlocked.map_err(DeployError::during("use Helm's storage"))?;
            history = agent.cluster.history(&predecessor.release).await?;
        }
        let (programs, relatives) = (&agent.programs, std::slice::from_ref(&self.history.ledger));
        let runner =
            RollbackRunner { cluster, programs, history: &history, rollout, to: predecessor.revision, relatives };
        let transition = runner.transition().await?;
        let mut footprint = transition.footprint(&history.ledger);
        footprint
            .departing
            .extend(uninstall::transition(cluster, self.history).await?.footprint(&self.history.ledger).departing);
        let claim = Claim::new(&predecessor.release, footprint);
        let Order::Return(order) = session.ask(RemedyReport::Claims(claim)).await else { return Ok(Outcome::Stopped) };

        self.unblock(None, &order.recovery, session).await?;
        Copier::new(cluster, &order.rollback, self.history).restore(0, session).await?;
        runner.run(&transition, &order.rollback, session).await?;
        Uninstaller { cluster, programs, request: &order.uninstall }
            .run(self.history, session)
            .await
            .map(|()| Outcome::Done)
    }
}
