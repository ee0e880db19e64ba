//! Removing the releases that a bundle no longer wants: past the brakes, on proof, and under the release's lock.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::brakes::{self, Case, HoldReason};
use super::bundle::Bundle;
use super::context::{Context, Message};
use super::effect::{Job, JobId, Order, Removal, RemovalOrder};
use super::event::{Answer, Report, Survey};
use super::gate::{DeleteRequest, purpose};
use super::intake::Listing;
use super::journal::Reason;
use super::time::Moment;
use crate::api::drift_monitor::{HeldRemoval, RemovalTerms};
use crate::api::keys::ReleaseKey;
use crate::api::retained::RemovalChoice;
use crate::api::revision::{Origin, Phase, Revision, Trust};
use crate::detect::release_state::State;

#[derive(Debug, Default)]
pub(super) struct StaleRelease {
    /// What was last desired of it, if this process or the DriftMonitor saw that.
    pub desired: Option<RemovalTerms>,
    pub held: Option<HeldRemoval>,
    pub is_confirmed: bool,
    /// Only its copies and its namespace are left to remove.
    is_uninstalled: bool,
    failures: u32,
    /// Its delete hooks have run and it has failed, so no event brings the next try before this.
    hooks_wait_until: Moment,
    stage: Stage,
}

#[derive(Debug, Default)]
enum Stage {
    #[default]
    Due,
    /// Until this moment, or an event.
    Held(Option<Moment>),
    Surveying(JobId),
    /// For corrections, a Helm permit, and other releases' work on the same objects.
    Queued(JobId, Box<Survey>),
    Proving(JobId, Box<Survey>),
    Uninstalling {
        job: JobId,
        keeps_objects: bool,
        accounts_without_rights: BTreeSet<String>,
    },
    Tidying(JobId),
}

/// What the survey and the brakes allow.
enum RemovalDecision {
    Proceed,
    Hold(Box<HeldRemoval>),
    /// The release is not this bundle's concern.
    Drop,
    /// The manager or another bundle is to be heard first.
    Later,
}

impl StaleRelease {
    pub fn recalled(held: &HeldRemoval) -> Self {
        Self { held: Some(held.clone()), is_confirmed: held.confirmed, desired: held.terms.clone(), ..Self::default() }
    }

    pub fn job(&self) -> Option<&JobId> {
        match &self.stage {
            Stage::Due | Stage::Held(_) => None,
            Stage::Surveying(job)
            | Stage::Queued(job, _)
            | Stage::Proving(job, _)
            | Stage::Uninstalling { job, .. }
            | Stage::Tidying(job) => Some(job),
        }
    }

    pub fn is_held_for(&self, reason: HoldReason) -> bool {
        self.held.as_ref().is_some_and(|held| reason.is_of(held))
    }
}

impl Bundle {
    /// Makes the release that was desired so far a stale one.
    pub(super) fn give_up_release(&mut self) {
        if !self.desired.deployment_id.is_empty() {
            let desired = &self.desired;
            self.stale.entry(desired.release.clone()).or_default().desired = Some(RemovalTerms {
                cluster_namespace: desired.cluster_namespace.clone(),
                service_account: desired.service_account.clone(),
                keep_resources: desired.keep_resources || desired.agent_bundle,
                delete_namespace: desired.delete_namespace,
                record_uid: self.report.record_uid.clone(),
            });
        }
    }

    /// The manager names the release again, so its removal is off.
    pub(super) fn keep_release(&mut self, cx: &mut Context<'_>) {
        let Some(stale) = self.stale.remove(&self.desired.release) else { return };
        if let Stage::Surveying(job) | Stage::Queued(job, _) | Stage::Proving(job, _) = &stale.stage {
            cx.shared.order(job, Order::Stop);
        }
        self.monitor.due.by(cx.now.moment);
    }

    pub(super) fn reconsider_removals(&mut self) {
        for stale in self.stale.values_mut().filter(|stale| matches!(stale.stage, Stage::Held(_))) {
            stale.stage = Stage::Due;
        }
    }

    /// Whether the release that the bundle names now runs.
    fn has_successor(&self, cx: &Context<'_>) -> bool {
        self.observed.settled().is_some()
            && self.release_state(cx).state == State::Current
            && self.unverified().is_none()
    }

    pub(super) fn advance_removals(&mut self, cx: &mut Context<'_>) {
        for release in self.stale.keys().cloned().collect::<Vec<_>>() {
            let Some(mut stale) = self.stale.remove(&release) else { continue };
            if self.advance_removal(&release, &mut stale, cx) {
                self.stale.insert(release, stale);
            }
        }
    }

    /// Returns whether the release is still this bundle's concern.
    fn advance_removal(&mut self, release: &ReleaseKey, stale: &mut StaleRelease, cx: &mut Context<'_>) -> bool {
        if let Stage::Held(until) = stale.stage {
            let is_lifted = stale.is_held_for(HoldReason::SuccessorNotDeployed) && self.has_successor(cx);
            if until.map_or(is_lifted, |until| cx.is_due(until)) {
                stale.stage = Stage::Due;
            }
        }
        match std::mem::take(&mut stale.stage) {
            Stage::Due
                if (stale.is_confirmed || cx.is_due(stale.hooks_wait_until))
                    && self.may_remove(cx)
                    && cx.shared.arbiter.is_free(release, &self.name) =>
            {
                let accounts = self.neighbours(release, cx).map(|each| each.desired.service_account.clone());
                let accounts = accounts.collect::<BTreeSet<_>>().into_iter().collect();
                let job = cx.shared.start(&self.name, Job::Remove { release: release.clone(), accounts });
                cx.shared.arbiter.lock(release, &job);
                stale.stage = Stage::Surveying(job);
            }
            Stage::Queued(job, survey) => match self.rule(release, stale, &survey, cx) {
                RemovalDecision::Proceed => {
                    let arbiter = &mut cx.shared.arbiter;
                    let is_ready = arbiter.is_calm(release, &self.name)
                        && arbiter.claim(&job, &survey.claim)
                        && arbiter.take_permit(&job);
                    if is_ready {
                        cx.shared.order(&job, Order::Prove);
                    }
                    stale.stage = if is_ready { Stage::Proving(job, survey) } else { Stage::Queued(job, survey) };
                }
                decision => return self.call_off(&job, stale, decision, cx),
            },
            other => stale.stage = other,
        }
        true
    }

    fn may_remove(&self, cx: &mut Context<'_>) -> bool {
        let is_heard = matches!(self.listing, Listing::Listed(_) | Listing::Gone);
        if !is_heard || !cx.is_working() || cx.shared.manager_in_full().is_none() {
            return false;
        }
        // A bundle that is not examined yet may share the release's objects.
        let is_unread = |bundle: &Bundle| {
            let observed = &bundle.observed;
            bundle.deployment().is_some()
                && bundle.is_wanted()
                && observed.verdicts.is_none()
                && observed.error.is_none()
        };
        !(is_unread(self) || cx.others.values().any(|other| is_unread(other))) || cx.shared.arbiter.refuse(&self.name)
    }

    fn rule(
        &self,
        release: &ReleaseKey,
        stale: &StaleRelease,
        survey: &Survey,
        cx: &mut Context<'_>,
    ) -> RemovalDecision {
        let manager = cx.shared.manager_in_full().cloned();
        let Some(manager) = manager.filter(|_| self.may_remove(cx)) else { return RemovalDecision::Later };
        // A bundle has no say over a release that its account may not touch.
        let mut claimants = cx.claimants(release);
        claimants.retain(|other| !survey.accounts_without_rights.contains(&other.desired.service_account));
        if !claimants.is_empty() {
            for other in &claimants {
                cx.tell(&other.name, Message::Retry);
            }
            return RemovalDecision::Drop;
        }
        let (Some(origin), Some(newest)) = (self.origin_of(survey), survey.revisions.last()) else {
            return match (stale.is_uninstalled, self.controls.removal) {
                (false, _) => RemovalDecision::Drop,
                // Its copies and its namespace are still there to be spared.
                (true, Some(RemovalChoice::Cancel)) => {
                    RemovalDecision::Hold(Box::new(brakes::cancelled(release, stale.held.as_ref(), cx.now.wall)))
                }
                (true, _) => RemovalDecision::Proceed,
            };
        };
        if origin.bundle != *self.name {
            cx.tell(&origin.bundle.as_str().into(), Message::Found(release.clone()));
            return RemovalDecision::Drop;
        }
        let stamped_in = origin.stamp.as_ref().map(|stamp| stamp.cluster_namespace.as_str());
        let is_known = survey
            .revisions
            .iter()
            .any(|each| stale.desired.as_ref().is_some_and(|known| each.uid == known.record_uid));
        let case = Case {
            release,
            choice: match self.controls.removal {
                Some(RemovalChoice::Cancel) => Some(RemovalChoice::Cancel),
                _ => stale.is_confirmed.then_some(RemovalChoice::Confirm),
            },
            wanted_in: stale.desired.as_ref().map(|desired| desired.cluster_namespace.as_str()).or(stamped_in),
            cluster_namespace: &manager.cluster_namespace,
            awaits_successor: self.is_wanted() && !self.has_successor(cx),
            is_restored: newest.looks_restored && !is_known,
            is_unvouched: survey.revisions.iter().all(|each| each.origin.is_none()),
            has_delete_hooks: !origin.keep_resources && survey.has_delete_hooks,
            is_remembered: stale.desired.is_some(),
            has_begun: newest.removing && newest.phase != Phase::Deployed,
            earlier: stale.held.as_ref(),
        };
        let shared = &mut *cx.shared;
        shared
            .config
            .brakes
            .apply(&case, &mut shared.recent_removals, cx.now.wall)
            .map_or(RemovalDecision::Proceed, |held| RemovalDecision::Hold(Box::new(held)))
    }

    /// The newest revision that an agent made says whose the release is.
    fn origin_of<'s>(&self, survey: &'s Survey) -> Option<&'s Origin> {
        let revisions = &survey.revisions;
        // A takeover that was rolled back has returned the release to the person who made it.
        let is_returned =
            revisions.last().is_some_and(|newest| newest.origin.is_none() && newest.trust != Trust::Unknown);
        let since_uninstall =
            || revisions.iter().rev().take_while(|each| each.phase != Phase::Uninstalled || each.removing);
        let stated = || since_uninstall().find_map(Revision::stated_origin);
        let origin = since_uninstall().find_map(|each| each.origin.as_ref()).or_else(stated);
        origin.filter(|origin| origin.agent_namespace == self.agent_namespace && !is_returned)
    }

    /// Stops the job. Returns whether the release is still this bundle's concern.
    fn call_off(
        &mut self,
        job: &JobId,
        stale: &mut StaleRelease,
        decision: RemovalDecision,
        cx: &mut Context<'_>,
    ) -> bool {
        cx.shared.order(job, Order::Stop);
        self.monitor.due.by(cx.now.moment);
        stale.stage = Stage::Due;
        let RemovalDecision::Hold(held) = decision else { return !matches!(decision, RemovalDecision::Drop) };
        if stale.held.as_ref().is_none_or(|old| old.reason != held.reason) {
            self.record(Reason::RemovalHeld, &format!("release {}: {}", held.release, held.message), 0, cx);
        }
        // Times are stored in whole seconds.
        let until = held.until.parse::<Timestamp>().ok().map(|until| cx.now.moment_of(until) + Duration::from_secs(1));
        if let Some(until) = until {
            cx.is_due(until);
        }
        (stale.stage, stale.held, stale.failures) = (Stage::Held(until), Some(*held), 0);
        true
    }

    pub(super) fn removal_reported(&mut self, release: &ReleaseKey, job: &JobId, report: Report, cx: &mut Context<'_>) {
        let Some(mut stale) = self.stale.remove(release) else { return };
        let is_open = match (report, std::mem::take(&mut stale.stage)) {
            (Report::Surveyed(mut survey), _) => {
                if stale.deletes_namespace(cx) {
                    survey.claim.add_namespace(&release.namespace);
                }
                stale.stage = Stage::Queued(job.clone(), Box::new(survey));
                true
            }
            (Report::Answered(answer), Stage::Proving(_, survey)) => {
                self.act_on_proof(release, &mut stale, job, (answer, *survey), cx)
            }
            (Report::Uninstalled, Stage::Uninstalling { keeps_objects, accounts_without_rights, .. }) => {
                if !std::mem::replace(&mut stale.is_uninstalled, true) {
                    self.note_removed(release, keeps_objects, cx);
                }
                let order = match cx.shared.manager_in_full() {
                    _ if keeps_objects => Order::Stop,
                    Some(_) if self.controls.removal != Some(RemovalChoice::Cancel) => {
                        Order::Clean(self.request_for_remains(release, &stale, &accounts_without_rights, cx))
                    }
                    _ => return self.call_off_and_keep(release, stale, job, cx),
                };
                cx.shared.order(job, order);
                stale.stage = Stage::Tidying(job.clone());
                true
            }
            (Report::Ended(Ok(_)), last) => !matches!(last, Stage::Tidying(_)),
            (Report::Ended(Err(failure)), _) => {
                let is_costly = failure.is_costly();
                self.record(Reason::RemovalFailed, &format!("release {release}: {}", failure.message), 0, cx);
                let held = HoldReason::Failed.hold(release, failure.message, stale.held.as_ref(), None, cx.now.wall);
                stale.held = Some(held);
                stale.back_off(is_costly, cx);
                true
            }
            (_, unchanged) => {
                stale.stage = unchanged;
                true
            }
        };
        if is_open {
            self.stale.insert(release.clone(), stale);
        }
        self.monitor.due.by(cx.now.moment);
    }

    fn call_off_and_keep(&mut self, release: &ReleaseKey, mut stale: StaleRelease, job: &JobId, cx: &mut Context<'_>) {
        self.call_off(job, &mut stale, RemovalDecision::Later, cx);
        self.stale.insert(release.clone(), stale);
    }

    /// The proof that counts is the one just before the deed, and much can change during the wait for it.
    fn act_on_proof(
        &mut self,
        release: &ReleaseKey,
        stale: &mut StaleRelease,
        job: &JobId,
        (answer, survey): (Answer, Survey),
        cx: &mut Context<'_>,
    ) -> bool {
        let is_as_known = match &answer {
            Answer::ProvenGone => matches!(self.listing, Listing::Gone),
            Answer::Present(found) if found.spec.is_only_staged() => {
                return self.call_off(job, stale, RemovalDecision::Drop, cx);
            }
            Answer::Present(found) => {
                self.is_wanted() && found.release() == self.desired.release && found.release() != *release
            }
        };
        if !is_as_known {
            // The watch is about to tell.
            self.call_off(job, stale, RemovalDecision::Later, cx);
            stale.back_off(false, cx);
            return true;
        }
        match self.rule(release, stale, &survey, cx) {
            RemovalDecision::Proceed => {}
            decision => return self.call_off(job, stale, decision, cx),
        }
        let (origin, desired) = (self.origin_of(&survey).cloned().unwrap_or_default(), stale.desired.as_ref());
        let is_agent = cx.shared.manager().is_some_and(|manager| manager.agent_bundle.as_deref() == Some(&self.name))
            || origin.stamp.is_some_and(|stamp| stamp.agent_bundle);
        let keeps_objects = is_agent || origin.keep_resources || desired.is_some_and(|each| each.keep_resources);
        // The record's account counts only because the ledger confirms it, or a person has.
        let account = desired.map_or(origin.service_account, |desired| desired.service_account.clone());
        let terms = self.retention_terms(&account, cx);
        let removal = if keeps_objects {
            Removal::Forget(DeleteRequest::new(release, purpose::Forget, terms))
        } else {
            let new_owners = self.new_owners(release, survey.claim.deletes(), cx);
            Removal::Uninstall(
                DeleteRequest::new(release, purpose::Uninstall::Unwanted, terms).with_new_owners(new_owners),
            )
        };
        cx.shared.order(job, Order::Remove(Box::new(RemovalOrder { removal, account })));
        stale.stage = Stage::Uninstalling {
            job: job.clone(),
            keeps_objects,
            accounts_without_rights: survey.accounts_without_rights,
        };
        true
    }

    fn note_removed(&mut self, release: &ReleaseKey, keeps_objects: bool, cx: &mut Context<'_>) {
        // To a bundle that returns this moment, the release must not look like one that a person has uninstalled.
        if release.revision_in(&self.report.release).is_some() {
            (self.report.deployment_id, self.report.release) = Default::default();
        }
        cx.retry_failing();
        let (verb, rest) = if keeps_objects { ("forgot", " and kept its objects") } else { ("uninstalled", "") };
        self.record(Reason::Removed, &format!("{verb} the release {release}{rest}"), 0, cx);
    }
}

impl StaleRelease {
    pub fn deletes_namespace(&self, cx: &Context<'_>) -> bool {
        cx.shared.config.delete_namespaces && self.desired.as_ref().is_some_and(|desired| desired.delete_namespace)
    }

    fn back_off(&mut self, is_costly: bool, cx: &Context<'_>) {
        self.failures = self.failures.saturating_add(1);
        let at = if is_costly {
            cx.now.after_hooks(self.failures)
        } else {
            cx.now.after_backoff(Duration::from_millis(250), self.failures, Duration::from_secs(30))
        };
        self.hooks_wait_until = if is_costly { at } else { Moment::ZERO };
        self.stage = Stage::Held(Some(at));
    }
}
