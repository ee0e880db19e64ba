//! Runs a chart's own tests. The caller holds the release's lock.

use std::time::Duration;

use tokio::time::Instant;

use super::error::DeployError;
use super::execution;
use super::progress::{End, Follower};
use super::session::Session;
use crate::api::revision::Trust;
use crate::api::rollout::Rollout;
use crate::bundle::post_render;
use crate::bundle::redact::Redactor;
use crate::change::deletion::{Candidate, Role};
use crate::change::steps::Listing;
use crate::change::transition::{Action, Declared, Transition};
use crate::cluster::downstream::Downstream;
use crate::health::HealthRules;
use crate::helm::command;
use crate::helm::programs::Programs;
use crate::helm::record::Record;
use crate::lifecycle::event::Outcome;
use crate::lifecycle::gate::{DeleteRequest, purpose};

/// A Pod's default grace period, and a little more.
const DELETION_PATIENCE: Duration = Duration::from_secs(35);

pub struct ChartTests<'a> {
    /// Acts as the bundle's account.
    pub cluster: &'a Downstream,
    pub programs: &'a Programs,
    pub record: &'a Record,
    pub rollout: &'a Rollout,
    pub rules: &'a HealthRules,
}

impl ChartTests<'_> {
    /// A test that was refused, ran and failed, or never ended, is the workload's fault. No other failure is a verdict.
    pub async fn run(
        &self,
        request: &DeleteRequest<purpose::Test>,
        session: &mut Session,
        redactor: &Redactor,
    ) -> Result<Outcome, DeployError> {
        let (release, tests) = (request.release(), self.record.tests()?);
        if tests.is_empty() {
            return Ok(Outcome::Done);
        }
        if self.record.revision.trust != Trust::Vouched {
            let vouched = self.record.listing(&Listing::Shown(self.record.objects().await?)).await?;
            self.cluster.write_record(&vouched).await.map_err(DeployError::during("use Helm's storage"))?;
        }
        let tests = self.cluster.declare(tests, &release.namespace).await;
        let transition = Transition::new(Action::Test, release, Vec::new(), tests, true);
        self.clear_leftovers(&transition, request).await?;
        let mut follower =
            Follower::new(self.cluster, &transition, self.record.revision.number, false, self.rules).await;
        // Helm deletes nothing of the release for a test.
        let (workdir, invocation) = (self.programs.workdir()?, command::test(&request.clear(Vec::new()), self.rollout));
        let run = self.programs.start(&workdir, &invocation, Some(&self.cluster.helm_access())).await?;
        match follower.follow(run, session, redactor, request).await {
            End::Exited(Ok(())) => Ok(Outcome::Done),
            End::Yielded => Ok(Outcome::Stopped),
            End::Exited(Err(error)) => Err(match follower.workload_failure(self.rollout.verify_timeout()).await? {
                Some(message) => DeployError::of_workload(message),
                None => DeployError::from(error).after_hooks(follower.has_run_tasks().await),
            }),
        }
    }

    /// Helm would take the Pod that an earlier run has left for this run's, and fail at once.
    async fn clear_leftovers(
        &self,
        tests: &Transition,
        request: &DeleteRequest<purpose::Test>,
    ) -> Result<(), DeployError> {
        let agent = &self.cluster.as_account(None);
        for Declared { key, body } in tests.after.iter().filter(|each| post_render::is_task(&each.body)) {
            let failed = || DeployError::during(format!("delete the test {key} of an earlier run"));
            let Some(live) = agent.read(key).await.map_err(failed())? else { continue };
            let clearance = request.clear(vec![Candidate { stored: body.clone(), ..Candidate::new(Role::Hook, live) }]);
            for each in clearance.deletions() {
                self.cluster.delete_one(each, false).await.map_err(failed())?;
                let deadline = Instant::now() + DELETION_PATIENCE;
                if !execution::is_gone_by(self.cluster, key, each.uid(), deadline).await.map_err(failed())? {
                    return Err(DeployError::Unmet(format!("the test {key} of an earlier run has not ended")));
                }
            }
        }
        Ok(())
    }
}
