//! Going back to an earlier revision. The caller holds the release's lock, and no revision is unfinished.

use super::copies::Copier;
use super::error::DeployError;
use super::execution::Execution;
use super::session::Session;
use crate::api::ledger::Ledger;
use crate::api::revision::Phase;
use crate::api::rollout::Rollout;
use crate::change::rollback::RollbackChange;
use crate::change::transition::{Action, Transition};
use crate::change::{Round, history};
use crate::cluster::downstream::Downstream;
use crate::cluster::releases::History;
use crate::helm::command;
use crate::helm::programs::Programs;
use crate::helm::record::Record;
use crate::lifecycle::gate::{DeleteRequest, purpose};

pub struct RollbackRunner<'a> {
    /// Acts as the bundle's account.
    pub cluster: &'a Downstream,
    pub programs: &'a Programs,
    pub history: &'a History,
    pub rollout: &'a Rollout,
    pub to: u32,
    /// See [`RollbackChange::relatives`].
    pub relatives: &'a [Ledger],
}

impl RollbackRunner<'_> {
    fn undone(&self) -> Option<&Record> {
        self.history.get(history::undone(&self.history.revisions())?.number)
    }

    pub async fn transition(&self) -> Result<Transition, DeployError> {
        let before = self.cluster.objects_of(self.undone()).await?;
        let after = self.cluster.objects_of(self.history.get(self.to)).await?;
        Ok(Transition::new(Action::Rollback, &self.history.ledger.release, before, after, false))
    }

    pub async fn run(
        &self,
        transition: &Transition,
        request: &DeleteRequest<purpose::Rollback>,
        session: &Session,
    ) -> Result<(), DeployError> {
        let Self { to, relatives, .. } = *self;
        let mut execution = Execution::new(self.cluster, request, self.history);
        let first = execution.plan(transition, |change, facts| {
            RollbackChange { change, to, relatives, round: Round::First }.plan(facts)
        });
        let mut plan = first.await?;
        if plan.continues {
            execution.carry_out(&plan, transition, session).await?;
            let settled = execution.plan_settled(transition, |change, round, facts| {
                RollbackChange { change, to, relatives, round }.plan(facts)
            });
            plan = settled.await?;
        }
        // First, so that the Pods that start find the copies of their own revision.
        Copier::new(self.cluster, request, self.history).restore(to, session).await?;
        let clearance = execution.carry_out(&plan, transition, session).await?;

        let method = plan.helm.map(|helm| helm.method).unwrap_or_default();
        let (workdir, invocation) = (self.programs.workdir()?, command::rollback(&clearance, to, method, self.rollout));
        let run = self.programs.start(&workdir, &invocation, Some(&self.cluster.helm_access())).await?;
        let has_hooks = self
            .history
            .get(to)
            .is_some_and(|target| target.has_hook("pre-rollback") || target.has_hook("post-rollback"));
        let result = session.outwait(run.finish(), has_hooks).await;
        self.cluster.leave_way_back_from(request.release(), history::next_number(&self.history.revisions())).await;
        self.cluster.delete_records(request, self.failed_rollbacks()).await?;
        result.map_err(|error| DeployError::from(error).after_hooks(has_hooks))
    }

    /// Retries must not pile up. Helm has rewritten the newest record, so that goes the next time.
    fn failed_rollbacks(&self) -> Vec<&Record> {
        let undone = self.undone().map_or(0, |undone| undone.revision.number);
        let older = self.history.records.split_last().map_or(&[][..], |(_, older)| older);
        let has_failed = |record: &&Record| {
            let revision = &record.revision;
            revision.rollback && revision.number > undone && revision.phase == Phase::Failed
        };
        older.iter().filter(has_failed).collect()
    }
}
