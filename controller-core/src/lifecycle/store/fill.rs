//! Fetches the wanted version when no deploy will: it was taken over, waits, was damaged, or did not fit before.

use std::time::Duration;

use crate::api::fingerprint::Fingerprint;
use crate::api::store::Holding;
use crate::change::refusal::Fault;
use crate::lifecycle::admission::{Write, admit};
use crate::lifecycle::context::Context;
use crate::lifecycle::deploy::DeployPhase;
use crate::lifecycle::effect::{Job, JobId, Order};
use crate::lifecycle::event::{Failure, Outcome};
use crate::lifecycle::time::Moment;
use crate::lifecycle::view::BundleView;
use crate::retry::Backoff;

/// A deploy that fails is soon tried again, and fetches the version itself if it gets that far.
const BEHIND_RETRIES: Duration = Duration::from_secs(20);

#[derive(Debug, Default)]
pub struct Fill {
    job: Option<JobId>,
    /// Absent while the store lacks nothing.
    lack: Option<Box<Lack>>,
}

#[derive(Debug)]
struct Lack {
    /// Of the deployment ID and the generation of its copies.
    subject: Fingerprint,
    tries: u32,
    failure: Option<String>,
    /// Absent once the version has proved to be wrong.
    due: Option<Moment>,
}

impl Fill {
    pub fn job(&self) -> Option<&JobId> {
        self.job.as_ref()
    }

    pub fn advance(&mut self, bundle: &BundleView, phase: &DeployPhase, is_busy: bool, cx: &mut Context<'_>) {
        let lacking = bundle.listed().filter(|each| {
            let is_lacking = matches!(bundle.holding(&each.spec.deployment_id), Holding::Missing | Holding::Refused(_));
            is_lacking && !each.spec.is_only_staged() && !each.spec.waiting_for_values && !bundle.desired().agent_bundle
        });
        let subject =
            lacking.map(|each| Fingerprint::of(&(&each.spec.deployment_id, each.spec.downstream_resources_generation)));
        if subject != self.lack.as_ref().map(|lack| lack.subject) {
            self.lack =
                subject.map(|subject| Box::new(Lack { subject, tries: 0, failure: None, due: Some(cx.now.moment) }));
            if let Some(job) = &self.job {
                cx.shared.order(job, Order::Stop);
            }
        }
        let (Some(deployment), Some(due)) = (lacking, self.lack.as_ref().and_then(|lack| lack.due)) else { return };
        let due = match phase {
            DeployPhase::Deployed | DeployPhase::Waiting(_) => due,
            DeployPhase::Pending if deployment.spec.is_halted() => due,
            DeployPhase::Retrying(_) => due + BEHIND_RETRIES,
            _ => return,
        };
        if self.job.is_some() || is_busy || !cx.is_working() || cx.shared.manager().is_none() || !cx.is_due(due) {
            return;
        }
        if !bundle.has_files(&deployment.spec.deployment_id)
            && let Err(wait) = admit(Write::Download(bundle), cx)
        {
            return wait.set_timer(cx);
        }
        if !cx.shared.arbiter.is_idle() {
            return cx.shared.arbiter.wake_when_a_job_ends(bundle.name());
        }
        let job = cx.shared.start(bundle.name(), Job::FillStore(deployment.clone()));
        cx.shared.arbiter.begin_rehearsal(&job);
        self.job = Some(job);
    }

    /// One failed request says nothing yet.
    pub fn failure(&self) -> Option<&String> {
        self.lack.as_ref().filter(|lack| lack.tries > 1 || lack.due.is_none())?.failure.as_ref()
    }

    /// A job that has ended well counts as a try too, since the cluster may have refused what it brought.
    pub fn end(&mut self, result: &Result<Outcome, Failure>, cx: &Context<'_>) {
        self.job = None;
        if let Some(lack) = self.lack.as_mut().filter(|_| !matches!(result, Ok(Outcome::Stopped))) {
            lack.tries = lack.tries.saturating_add(1);
            lack.failure = result.as_ref().err().map(|failure| failure.message.clone());
            let is_wrong = result.as_ref().is_err_and(|failure| failure.fault == Fault::Bundle);
            lack.due = (!is_wrong).then(|| cx.now.retry_at(Backoff::seconds(2, 900), lack.tries));
        }
    }
}
