//! The steps of one release's removal: past the brakes, on proof, and under the release's lock.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::decision::{RemovalDecision, ask_for_admission, decide, has_successor, origin_of};
use super::former::FormerRelease;
use crate::api::drift_monitor::HoldReason;
use crate::api::keys::ReleaseKey;
use crate::api::retained::RemovalChoice;
use crate::lifecycle::arbiter::Needs;
use crate::lifecycle::context::{Context, MachineSignal};
use crate::lifecycle::effect::{Job, JobId, Order, Removal, RemovalOrder};
use crate::lifecycle::event::{Answer, RemovalReport, RemovalSurvey};
use crate::lifecycle::gate::{DeleteRequest, purpose};
use crate::lifecycle::journal::Reason;
use crate::lifecycle::new_owners::{neighbours, new_owners, remains_to_delete};
use crate::lifecycle::time::Moment;
use crate::lifecycle::view::BundleView;
use crate::retry::Backoff;

#[derive(Debug, Default)]
pub enum RemovalStep {
    #[default]
    Due,
    /// It waits for this moment, or for an event.
    Held(Option<Moment>),
    Surveying(JobId),
    /// It waits for corrections, a Helm permit, and other releases' work on the same objects.
    Queued(JobId, Box<RemovalSurvey>),
    Proving(JobId, Box<RemovalSurvey>),
    Uninstalling {
        job: JobId,
        keeps_objects: bool,
        accounts_without_rights: BTreeSet<String>,
    },
    /// The copies and the namespace are being deleted.
    Tidying(JobId),
    /// The release is gone, or is not this bundle's concern.
    Over,
}

impl RemovalStep {
    pub fn job(&self) -> Option<&JobId> {
        match self {
            Self::Due | Self::Held(_) | Self::Over => None,
            Self::Surveying(job)
            | Self::Queued(job, _)
            | Self::Proving(job, _)
            | Self::Uninstalling { job, .. }
            | Self::Tidying(job) => Some(job),
        }
    }
}

/// One removal, for the length of one step.
pub struct Remover<'a, 'c> {
    pub release: &'a ReleaseKey,
    pub former: &'a mut FormerRelease,
    pub bundle: &'a mut BundleView,
    pub cx: &'a mut Context<'c>,
}

impl Remover<'_, '_> {
    /// The step after `step`, on a worker's report or, without one, on the passing of time.
    pub fn next(&mut self, step: RemovalStep, report: Option<RemovalReport>) -> RemovalStep {
        use RemovalStep::{Due, Held, Over, Proving, Queued, Surveying, Tidying, Uninstalling};

        match (step, report) {
            (Held(until), None) if self.has_hold_ended(until) => self.next(Due, None),
            (Due, None) => self.start().map_or(Due, Surveying),
            (Surveying(job), Some(RemovalReport::Surveyed(mut survey))) => {
                if self.former.deletes_namespace(self.cx) {
                    survey.claim.add_namespace(&self.release.namespace);
                }
                Queued(job, Box::new(survey))
            }
            (Queued(job, survey), None) => match decide(self.release, self.former, &survey, self.bundle, self.cx) {
                RemovalDecision::Proceed => {
                    if !self.cx.shared.arbiter.acquire(&job, self.release, Needs::HELM.and(&survey.claim)) {
                        return Queued(job, survey);
                    }
                    self.cx.shared.order(&job, Order::Prove);
                    Proving(job, survey)
                }
                decision => self.call_off(&job, decision),
            },
            (Proving(job, survey), Some(RemovalReport::Answered(answer))) => self.act_on_proof(job, &answer, *survey),
            (Uninstalling { job, keeps_objects, accounts_without_rights }, Some(RemovalReport::Uninstalled)) => {
                self.tidy(job, keeps_objects, &accounts_without_rights)
            }
            (Tidying(_), Some(RemovalReport::Ended(Ok(_)))) => Over,
            (_, Some(RemovalReport::Ended(Ok(_)))) => Due,
            (_, Some(RemovalReport::Ended(Err(failure)))) => {
                let (release, is_costly) = (self.release, failure.is_costly());
                self.cx.record(Reason::RemovalFailed, format!("release {release}: {}", failure.message), 0);
                let earlier = self.former.held.as_ref();
                self.former.held =
                    Some(HoldReason::Failed.hold(release, failure.message, earlier, None, self.cx.now.wall));
                self.back_off(is_costly)
            }
            (step, report) => {
                if let (Some(job), Some(_)) = (step.job(), report) {
                    self.cx.shared.reject_report(job);
                }
                step
            }
        }
    }

    fn has_hold_ended(&mut self, until: Option<Moment>) -> bool {
        let is_lifted =
            self.former.is_held_for(HoldReason::SuccessorNotDeployed) && has_successor(self.bundle, self.cx);
        until.map_or(is_lifted, |until| self.cx.is_due(until))
    }

    fn start(&mut self) -> Option<JobId> {
        let may_try = self.former.is_confirmed || self.cx.is_due(self.former.hooks_wait_until);
        if !may_try || !ask_for_admission(self.bundle, self.cx) {
            return None;
        }
        let accounts =
            neighbours(self.bundle, self.release, self.cx).map(|each| each.account_for(self.release).to_owned());
        let accounts = accounts.collect::<BTreeSet<_>>().into_iter().collect();
        self.cx.shared.start_locked(
            self.bundle.name(),
            self.release,
            Job::Remove { release: self.release.clone(), accounts },
        )
    }

    fn call_off(&mut self, job: &JobId, decision: RemovalDecision) -> RemovalStep {
        self.cx.shared.order(job, Order::Stop);
        self.cx.signal(MachineSignal::Remember(Duration::ZERO));
        let held = match decision {
            RemovalDecision::Hold(held) => *held,
            RemovalDecision::Drop => return RemovalStep::Over,
            RemovalDecision::Proceed | RemovalDecision::Later => return RemovalStep::Due,
        };
        if !self.former.is_held_for(held.reason) {
            self.cx.record(Reason::RemovalHeld, format!("release {}: {}", held.release, held.message), 0);
        }
        // Times are stored in whole seconds.
        let until =
            held.until.parse::<Timestamp>().ok().map(|until| self.cx.now.moment_of(until) + Duration::from_secs(1));
        if let Some(until) = until {
            self.cx.wake_at(until);
        }
        (self.former.held, self.former.failures) = (Some(held), 0);
        RemovalStep::Held(until)
    }

    /// The proof that counts is the one just before the uninstall, and much can change during the wait for it.
    fn act_on_proof(&mut self, job: JobId, answer: &Answer, survey: RemovalSurvey) -> RemovalStep {
        let (release, bundle) = (self.release, &*self.bundle);
        let is_as_known = match answer {
            Answer::ProvenGone => bundle.is_gone(),
            Answer::Present(found) if found.spec.is_only_staged() => return self.call_off(&job, RemovalDecision::Drop),
            Answer::Present(found) => {
                bundle.is_wanted() && found.release() == *bundle.named_release() && found.release() != *release
            }
        };
        if !is_as_known {
            // The watch is about to tell what has changed.
            self.call_off(&job, RemovalDecision::Later);
            return self.back_off(false);
        }
        match decide(release, self.former, &survey, bundle, self.cx) {
            RemovalDecision::Proceed => {}
            decision => return self.call_off(&job, decision),
        }
        let (origin, terms) = (origin_of(&survey, bundle).cloned().unwrap_or_default(), self.former.terms.as_ref());
        let agent_bundle = self.cx.shared.manager().and_then(|manager| manager.agent_bundle.as_deref());
        let is_agent = agent_bundle == Some(bundle.name()) || origin.stamp.is_some_and(|stamp| stamp.agent_bundle);
        let keeps_objects = is_agent || origin.keep_resources || terms.is_some_and(|each| each.keep_resources);
        // The record's account counts only because the ledger confirms it, or a person has.
        let account = terms.map_or(origin.service_account, |terms| terms.service_account.clone());
        let retention = self.cx.retention_terms(bundle, &account);
        let removal = if keeps_objects {
            Removal::Forget(DeleteRequest::new(release, purpose::Forget, retention))
        } else {
            let request = DeleteRequest::new(release, purpose::Uninstall::Unwanted, retention);
            Removal::Uninstall(request.with_new_owners(new_owners(bundle, release, survey.claim.deletes(), self.cx)))
        };
        self.cx.shared.order(&job, Order::Remove(Box::new(RemovalOrder { removal, account })));
        RemovalStep::Uninstalling { job, keeps_objects, accounts_without_rights: survey.accounts_without_rights }
    }

    fn tidy(&mut self, job: JobId, keeps_objects: bool, accounts_without_rights: &BTreeSet<String>) -> RemovalStep {
        let release = self.release;
        if !std::mem::replace(&mut self.former.is_uninstalled, true) {
            self.bundle.note_removal(release);
            self.cx.retry_failing();
            let (verb, rest) = if keeps_objects { ("forgot", " and kept its objects") } else { ("uninstalled", "") };
            self.cx.record(Reason::Removed, format!("{verb} the release {release}{rest}"), 0);
        }
        let is_cancelled = self.bundle.controls().removal == Some(RemovalChoice::Cancel);
        let order = if keeps_objects {
            Order::Stop
        } else if is_cancelled || self.cx.shared.manager_in_full().is_none() {
            return self.call_off(&job, RemovalDecision::Later);
        } else {
            let with_namespace = self.former.deletes_namespace(self.cx);
            let remains = remains_to_delete(self.bundle, release, with_namespace, accounts_without_rights, self.cx);
            let account = self.former.terms.as_ref().map_or("", |terms| &terms.service_account);
            Order::Clean(DeleteRequest::new(release, remains, self.cx.retention_terms(self.bundle, account)))
        };
        self.cx.shared.order(&job, order);
        RemovalStep::Tidying(job)
    }

    fn back_off(&mut self, is_costly: bool) -> RemovalStep {
        self.former.failures = self.former.failures.saturating_add(1);
        let at = self.cx.now.retry_at(if is_costly { Backoff::HOOKS } else { Backoff::REQUEST }, self.former.failures);
        self.former.hooks_wait_until = if is_costly { at } else { Moment::ZERO };
        RemovalStep::Held(Some(at))
    }
}
