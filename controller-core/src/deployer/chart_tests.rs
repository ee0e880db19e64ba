//! Runs a chart's own tests. The caller holds the release's lock.

use super::error::DeployError;
use super::progress::{End, Follower};
use super::session::Session;
use super::transition::Transition;
use crate::api::rollout::Rollout;
use crate::bundle::redact::Redactor;
use crate::cluster::downstream::Downstream;
use crate::health::HealthRules;
use crate::helm::command;
use crate::helm::programs::Programs;
use crate::helm::record::Record;
use crate::lifecycle::event::Outcome;
use crate::lifecycle::gate::{self, Warrant};

pub struct ChartTests<'a> {
    /// Acts as the bundle's account.
    pub cluster: &'a Downstream,
    pub programs: &'a Programs,
    pub record: &'a Record,
    pub rollout: &'a Rollout,
    pub rules: &'a HealthRules,
}

impl ChartTests<'_> {
    /// A test that ran and failed, or never ended, is [`Fault::Workload`]. No other failure is a verdict.
    pub async fn run(
        &self,
        warrant: &Warrant,
        session: &mut Session,
        redactor: &mut Redactor,
    ) -> Result<Outcome, DeployError> {
        let (release, tests) = (warrant.release(), self.record.tests()?);
        if tests.is_empty() {
            return Ok(Outcome::Done);
        }
        redactor.learn_objects(&tests);
        let transition = Transition::new(self.cluster, release, "test", (Vec::new(), true), tests).await;
        let mut follower = Follower::new(
            (self.cluster, release),
            ("test", self.record.revision.number),
            &transition,
            false,
            self.rules,
        )
        .await;
        // Helm deletes nothing of the release for a test.
        let (workdir, invocation) =
            (self.programs.workdir()?, command::test(&gate::clear(warrant, Vec::new()), self.rollout));
        let run = self.programs.start(&workdir, &invocation, Some(&self.cluster.helm_access()))?;
        match follower.follow(run, session, redactor, warrant).await {
            End::Exited(Ok(())) => Ok(Outcome::Done),
            End::Yielded => Ok(Outcome::Stopped),
            End::Exited(Err(error)) => Err(match follower.workload_failure(self.rollout.verify_timeout()).await? {
                Some(message) => DeployError::of_workload(message),
                None => error.into(),
            }),
        }
    }
}
