//! Whether the version that the manager has staged would deploy here. It writes nothing, and delays nothing.

use std::time::Duration;

use super::bundle::Bundle;
use super::context::Context;
use super::effect::{Job, JobId, Order};
use super::event::Report;
use super::time::Moment;
use crate::api::condition::{Condition, REHEARSED};
use crate::change::refusal::Fault;

#[derive(Debug)]
pub(super) struct Rehearsal {
    /// The staged deployment ID, and the newest revision that it is tried against.
    subject: (String, u32),
    job: Option<JobId>,
    /// Absent until the first answer.
    result: Option<Result<(), String>>,
    failures: u32,
    due: Option<Moment>,
}

impl Rehearsal {
    pub fn job(&self) -> Option<&JobId> {
        self.job.as_ref()
    }

    pub fn condition(&self) -> Condition {
        let version = format!("the staged version {:.14}", self.subject.0);
        match &self.result {
            None => Condition::new(REHEARSED, None, "Pending", &format!("{version} has not been tried yet")),
            Some(Ok(())) => Condition::new(REHEARSED, Some(true), "WouldDeploy", &format!("{version} would deploy")),
            // With the reason `Error`, Rancher would show the bundle as broken.
            Some(Err(cause)) => {
                Condition::new(REHEARSED, Some(false), "WouldFail", &format!("{version} would not deploy: {cause}"))
            }
        }
    }
}

impl Bundle {
    pub(super) fn advance_rehearsal(&mut self, cx: &mut Context<'_>) {
        let staged = self.deployment().filter(|each| each.spec.has_staged_version()).cloned();
        let subject = staged.as_ref().map(|each| {
            (each.spec.staged_deployment_id.clone(), self.revisions().last().map_or(0, |newest| newest.number))
        });
        if self.rehearsal.as_ref().map(|rehearsal| &rehearsal.subject) != subject.as_ref() {
            self.rehearsal.iter().filter_map(|old| old.job()).for_each(|job| cx.shared.order(job, Order::Stop));
            self.rehearsal = subject.map(|subject| {
                Box::new(Rehearsal { subject, job: None, result: None, failures: 0, due: Some(cx.now.moment) })
            });
            self.report_soon(cx);
        }
        let is_busy = self.phase.attempt().is_some() || self.remediation.job().is_some();
        let (Some(rehearsal), Some(deployment)) = (&mut self.rehearsal, staged) else { return };
        let is_due = rehearsal.due.is_some_and(|at| cx.is_due(at)) && cx.is_working() && cx.shared.manager().is_some();
        if is_due && !is_busy && cx.shared.arbiter.is_idle(&self.name) {
            let job = cx.shared.start(&self.name, Job::Rehearse(deployment));
            cx.shared.arbiter.begin_rehearsal(&job);
            (rehearsal.job, rehearsal.due) = (Some(job), None);
        }
    }

    pub(super) fn rehearsal_reported(&mut self, report: Report, cx: &Context<'_>) {
        let (Some(rehearsal), Report::Ended(result)) = (&mut self.rehearsal, report) else { return };
        rehearsal.job = None;
        let Err(failure) = result else { return rehearsal.result = Some(Ok(())) };
        rehearsal.failures += 1;
        // One failed request says nothing about the version.
        if failure.fault == Fault::Bundle || rehearsal.failures > 1 {
            rehearsal.result = Some(Err(failure.message));
        }
        if failure.fault != Fault::Bundle || failure.awaits_kinds {
            rehearsal.due =
                Some(cx.now.after_backoff(Duration::from_secs(2), rehearsal.failures, Duration::from_mins(30)));
        }
    }
}
