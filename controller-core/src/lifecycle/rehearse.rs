//! Whether the version that the manager has staged would deploy here. It writes nothing, and delays nothing.

use super::context::{Context, MachineSignal};
use super::effect::{Job, JobId, Order};
use super::event::{Failure, Outcome};
use super::time::Moment;
use super::view::BundleView;
use crate::api::condition::{Condition, REHEARSED};
use crate::change::refusal::Fault;
use crate::retry::Backoff;

/// Empty while no version is staged.
#[derive(Debug, Default)]
pub(super) struct RehearsalMachine(Option<Box<StagedVersion>>);

#[derive(Debug)]
struct StagedVersion {
    /// The staged deployment ID, and the newest revision that it is tried against.
    subject: (String, u32),
    job: Option<JobId>,
    /// Absent until the first answer.
    result: Option<Result<(), String>>,
    failures: u32,
    due: Option<Moment>,
}

pub(super) enum RehearsalMessage {
    /// Start a rehearsal if one is due, unless the bundle is busy with real work.
    Advance {
        is_busy: bool,
    },
    Ended(Result<Outcome, Failure>),
}

impl RehearsalMachine {
    pub fn job(&self) -> Option<&JobId> {
        self.0.as_ref()?.job.as_ref()
    }

    pub fn condition(&self) -> Option<Condition> {
        let staged = self.0.as_ref()?;
        let version = format!("the staged version {:.14}", staged.subject.0);
        Some(match &staged.result {
            None => Condition::new(REHEARSED, None, "Pending", &format!("{version} has not been tried yet")),
            Some(Ok(())) => Condition::new(REHEARSED, Some(true), "WouldDeploy", &format!("{version} would deploy")),
            // With the reason `Error`, Rancher would show the bundle as broken.
            Some(Err(cause)) => {
                Condition::new(REHEARSED, Some(false), "WouldFail", &format!("{version} would not deploy: {cause}"))
            }
        })
    }

    pub fn step(&mut self, message: RehearsalMessage, bundle: &BundleView, cx: &mut Context<'_>) {
        if matches!(message, RehearsalMessage::Advance { .. }) {
            self.follow_staged_version(bundle, cx);
        }
        let (Some(staged), Some(deployment)) = (&mut self.0, bundle.deployment()) else { return };
        match message {
            RehearsalMessage::Advance { is_busy } => {
                let is_due = staged.due.is_some_and(|at| cx.is_due(at));
                if !is_due || is_busy || !cx.is_working() || cx.shared.manager().is_none() {
                    return;
                }
                if !cx.shared.arbiter.is_idle() {
                    return cx.shared.arbiter.wake_when_a_job_ends(bundle.name());
                }
                let job = cx.shared.start(bundle.name(), Job::Rehearse(deployment.clone()));
                cx.shared.arbiter.begin_rehearsal(&job);
                (staged.job, staged.due) = (Some(job), None);
            }
            RehearsalMessage::Ended(Ok(_)) => (staged.job, staged.result) = (None, Some(Ok(()))),
            RehearsalMessage::Ended(Err(failure)) => {
                staged.job = None;
                staged.failures += 1;
                if failure.fault != Fault::Bundle || failure.awaits_kinds {
                    staged.due = Some(cx.now.retry_at(Backoff::seconds(2, 1800), staged.failures));
                }
                // One failed request says nothing about the version.
                if failure.fault == Fault::Bundle || staged.failures > 1 {
                    staged.result = Some(Err(failure.message));
                }
            }
        }
    }

    fn follow_staged_version(&mut self, bundle: &BundleView, cx: &mut Context<'_>) {
        let staged = bundle.deployment().filter(|each| each.spec.has_staged_version());
        let newest = bundle.revisions().last().map_or(0, |newest| newest.number);
        let subject = staged.map(|each| (each.spec.staged_deployment_id.clone(), newest));
        if self.0.as_ref().map(|known| &known.subject) == subject.as_ref() {
            return;
        }
        if let Some(job) = self.job() {
            cx.shared.order(job, Order::Stop);
        }
        let due = Some(cx.now.moment);
        self.0 = subject.map(|subject| Box::new(StagedVersion { subject, job: None, result: None, failures: 0, due }));
        cx.signal(MachineSignal::Report);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::lifecycle::fixture::Fixture;

    #[test]
    fn a_wrong_bundle_would_fail_at_once_and_a_lost_request_only_the_second_time() {
        for (fault, reasons) in [(Fault::Bundle, ["WouldFail"; 2]), (Fault::Transient, ["Pending", "WouldFail"])] {
            let (mut machine, mut fixture) = (RehearsalMachine::default(), Fixture::listed());
            Arc::make_mut(fixture.bundle.deployment_mut().unwrap()).spec.staged_deployment_id = "next".into();
            fixture.with(|bundle, cx| machine.step(RehearsalMessage::Advance { is_busy: true }, bundle, cx));
            assert!(fixture.take_job().is_none());
            fixture.with(|bundle, cx| machine.step(RehearsalMessage::Advance { is_busy: false }, bundle, cx));
            assert!(matches!(fixture.take_job(), Some(Job::Rehearse(_))));
            for reason in reasons {
                let failed = RehearsalMessage::Ended(Err(Failure::new(fault, "no")));
                fixture.with(|bundle, cx| machine.step(failed, bundle, cx));
                assert_eq!(machine.condition().unwrap().reason, reason);
            }
        }
    }
}
