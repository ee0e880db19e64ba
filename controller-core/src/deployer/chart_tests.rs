//! Runs a chart's own tests. The caller holds the release's lock.

use super::error::DeployError;
use super::progress::{End, Follower};
use super::session::Session;
use crate::api::revision::Trust;
use crate::api::rollout::Rollout;
use crate::bundle::redact::Redactor;
use crate::change::steps::Listing;
use crate::change::transition::{Action, Transition};
use crate::cluster::downstream::Downstream;
use crate::health::HealthRules;
use crate::helm::command;
use crate::helm::programs::Programs;
use crate::helm::record::Record;
use crate::lifecycle::event::Outcome;
use crate::lifecycle::gate::{DeleteRequest, purpose};

pub struct ChartTests<'a> {
    /// Acts as the bundle's account.
    pub cluster: &'a Downstream,
    pub programs: &'a Programs,
    pub record: &'a Record,
    pub rollout: &'a Rollout,
    pub rules: &'a HealthRules,
}

impl ChartTests<'_> {
    /// A test that ran and failed, or never ended, is the workload's fault. No other failure is a verdict.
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
}
