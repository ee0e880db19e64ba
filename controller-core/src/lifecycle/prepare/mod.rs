//! Has the version that waits fetched, stored and rehearsed, and its images pulled. It changes no release.
//!
//! A round by day takes whatever time Helm has left. When the deploy waits for nothing but its images, one more round
//! checks them, since a kubelet may have discarded one. So nothing of this needs to survive a restart.

mod ahead;
mod conditions;
mod image_check;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use self::ahead::FetchAhead;
pub(super) use self::image_check::ImageCheck;
use super::admission::{Wait, Write, admit};
use super::context::{Context, MachineSignal};
use super::deploy::DeployPhase;
use super::effect::{Job, JobId, Order, Preparation};
use super::event::{Failure, Images, Outcome, PrepareReport};
use super::time::Moment;
use super::view::BundleView;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::fingerprint::Fingerprint;
use crate::api::store::Holding;
use crate::change::refusal::Fault;
use crate::retry::Backoff;

const BY_DAY: Backoff = Backoff::seconds(2, 1800);
const WHILE_A_DEPLOY_WAITS: Backoff = Backoff::seconds(2, 120);
const FOR_A_DOWN_NODE: Backoff = Backoff::seconds(60, 3600);

#[derive(Debug, Default)]
pub(super) struct PrepareMachine {
    /// Absent while no version waits.
    version: Option<Box<WaitingVersion>>,
    ahead: FetchAhead,
}

/// When any of this changes, the preparation begins anew.
#[derive(Debug, PartialEq)]
struct Subject {
    id: String,
    is_staged: bool,
    /// The revision that it is tried against.
    newest: u32,
    pulls: bool,
}

#[derive(Debug)]
struct WaitingVersion {
    subject: Subject,
    round: Option<Round>,
    due: Option<Moment>,
    /// How many rounds in a row have left something to do.
    unfinished: u32,
    /// The [`ImageCheck`] that the last round was started for.
    checked_for: Option<Fingerprint>,
    /// These two are absent until their first answer.
    rehearsed: Option<Result<(), String>>,
    images: Option<Images>,
    /// Why its files or images cannot be downloaded now.
    obstacle: Option<Wait>,
}

#[derive(Debug)]
struct Round {
    job: JobId,
    /// The worker waits for a Helm permit.
    is_queued: bool,
}

pub(super) enum PrepareMessage<'a> {
    /// Start a round if one is due, unless the bundle is busy with real work.
    Advance {
        is_busy: bool,
    },
    /// The version may render differently, or what made it fail may have changed.
    InputsChanged,
    Rehearsed(Result<Outcome, Failure>),
    Pulling(Images),
    Worker(&'a JobId, PrepareReport),
}

impl PrepareMachine {
    pub fn has_job(&self, job: &JobId) -> bool {
        self.round_job() == Some(job) || self.ahead.job() == Some(job)
    }

    pub fn is_at_work(&self) -> bool {
        self.round_job().is_some() || self.ahead.job().is_some()
    }

    /// Whether a deploy will follow as soon as the round that runs has found its images.
    pub fn is_checking_images(&self) -> bool {
        self.version
            .as_ref()
            .is_some_and(|version| version.round.is_some() && version.checked_for.is_some() && !version.is_in_trouble())
    }

    fn round_job(&self) -> Option<&JobId> {
        self.version.as_ref()?.round.as_ref().map(|round| &round.job)
    }

    pub fn step(
        &mut self,
        message: PrepareMessage<'_>,
        bundle: &mut BundleView,
        phase: &DeployPhase,
        cx: &mut Context<'_>,
    ) {
        if matches!(message, PrepareMessage::Advance { .. }) {
            bundle.expire_image_check(phase);
            self.follow_waiting_version(bundle, phase, cx);
        }
        match (message, &mut self.version) {
            (PrepareMessage::Advance { is_busy }, version) => {
                if let Some(version) = version {
                    version.advance(bundle, phase, is_busy, cx);
                }
                let prepared = version.as_ref().map(|version| &*version.subject.id);
                self.ahead.advance(bundle, prepared, is_busy, cx);
            }
            (PrepareMessage::Worker(job, _), _) if self.ahead.job() == Some(job) => self.ahead.end(cx),
            (_, None) => {}
            (PrepareMessage::InputsChanged, Some(version)) => version.due = Some(cx.now.moment),
            (PrepareMessage::Rehearsed(result), Some(version)) => {
                version.take_rehearsal(&result, true);
                cx.signal(MachineSignal::Report);
            }
            // What the last round has found stands until this one knows better.
            (PrepareMessage::Pulling(Images::Pulling(_)), Some(version))
                if !matches!(version.images, None | Some(Images::Deferred(_))) => {}
            (PrepareMessage::Pulling(images), Some(version)) => {
                version.images = Some(images);
                version.tell_deploy(false, bundle, cx);
                cx.signal(MachineSignal::Report);
            }
            (PrepareMessage::Worker(_, PrepareReport::Queued), Some(version)) => {
                version.round.iter_mut().for_each(|round| round.is_queued = true);
            }
            (PrepareMessage::Worker(_, PrepareReport::Ended { rehearsed, images }), Some(version)) => {
                version.end_round(&rehearsed, images, bundle, cx);
            }
        }
    }

    fn follow_waiting_version(&mut self, bundle: &BundleView, phase: &DeployPhase, cx: &mut Context<'_>) {
        let subject = Subject::of(bundle, phase, cx);
        if self.version.as_ref().map(|known| &known.subject) == subject.as_ref() {
            return;
        }
        if let Some(job) = self.round_job() {
            cx.shared.order(job, Order::Stop);
        }
        self.version = subject.map(|subject| {
            Box::new(WaitingVersion {
                subject,
                round: None,
                due: Some(cx.now.moment),
                unfinished: 0,
                checked_for: None,
                rehearsed: None,
                images: None,
                obstacle: None,
            })
        });
        cx.signal(MachineSignal::Report);
    }
}

impl Subject {
    /// The wanted version if it waits, since it comes first, and else the one that is staged.
    fn of(bundle: &BundleView, phase: &DeployPhase, cx: &Context<'_>) -> Option<Self> {
        let spec = &bundle.deployment()?.spec;
        let waits = match phase {
            _ if spec.is_only_staged() || spec.waiting_for_values => false,
            // A first install would only be found to lack what its dependency brings.
            DeployPhase::Waiting(Wait::Dependencies(_)) => !bundle.revisions().is_empty(),
            DeployPhase::Waiting(wait) => wait.leaves_time_to_prepare(),
            DeployPhase::Pending if spec.is_halted() && bundle.has_revisions_on_record() => {
                bundle.release_state(cx.now).deployment_id.as_ref() != Some(&spec.deployment_id)
            }
            _ => false,
        };
        let id = if waits {
            &spec.deployment_id
        } else {
            Some(&spec.staged_deployment_id).filter(|_| spec.has_staged_version())?
        };
        let newest = bundle.revisions().last().map_or(0, |newest| newest.number);
        Some(Self { id: id.clone(), is_staged: !waits, newest, pulls: bundle.desired().rollout.pull_ahead })
    }
}

impl WaitingVersion {
    fn advance(&mut self, bundle: &BundleView, phase: &DeployPhase, is_busy: bool, cx: &mut Context<'_>) {
        let check = bundle.open_image_check(phase);
        self.checked_for.take_if(|_| check.is_none());
        // A round by day is left to end first, unless it only waits for a pull that fails.
        let is_outdated = self.checked_for != check && (self.checked_for.is_some() || self.is_in_trouble());
        if let Some(round) = self.round.take_if(|_| is_outdated || !cx.is_working()) {
            cx.shared.order(&round.job, Order::Stop);
        }
        if let Some(round) = &mut self.round {
            if round.is_queued && cx.shared.arbiter.take_permit(&round.job) {
                round.is_queued = false;
                cx.shared.order(&round.job, Order::Read);
            }
            return;
        }
        let Some(deployment) = bundle.deployment() else { return };
        let has_files = bundle.has_files(&self.subject.id);
        let is_deferred = matches!(self.images, Some(Images::Deferred(_)));
        self.follow_download_window(!has_files || is_deferred, bundle, cx);
        let is_stored = matches!(bundle.holding(&self.subject.id), Holding::Whole | Holding::Unindexed);
        if self.due.is_none() && self.rehearsed == Some(Ok(())) && *bundle.holding(&self.subject.id) == Holding::Missing
        {
            self.due = Some(cx.now.retry_at(BY_DAY, self.unfinished));
        }

        let can_load = is_stored || (cx.shared.manager().is_some() && (has_files || self.obstacle.is_none()));
        let is_due = check != self.checked_for
            || (is_deferred && self.obstacle.is_none() && self.due.is_none())
            || self.due.is_some_and(|at| cx.is_due(at));
        if is_due && can_load && !is_busy && cx.is_working() {
            self.begin_round(deployment, check, bundle, cx);
        }
    }

    fn is_in_trouble(&self) -> bool {
        matches!(self.images, Some(Images::Missing(_)))
    }

    fn follow_download_window(&mut self, needs_it: bool, bundle: &BundleView, cx: &mut Context<'_>) {
        let obstacle = needs_it.then(|| admit(Write::Download(bundle), cx).err()).flatten();
        if let Some(wait) = &obstacle {
            wait.set_timer(cx);
        }
        if obstacle != self.obstacle {
            self.obstacle = obstacle;
            cx.signal(MachineSignal::Report);
        }
    }

    fn begin_round(
        &mut self,
        deployment: &Arc<BundleDeployment>,
        check: Option<Fingerprint>,
        bundle: &BundleView,
        cx: &mut Context<'_>,
    ) {
        let is_urgent = check.is_some();
        if !is_urgent && !cx.shared.arbiter.is_idle() {
            return cx.shared.arbiter.wake_when_a_job_ends(bundle.name());
        }
        let Subject { is_staged, pulls, .. } = self.subject;
        let runs_tests = bundle.desired().rollout.test;
        let preparation = Preparation { deployment: deployment.clone(), is_staged, pulls, runs_tests, is_urgent };
        let job = cx.shared.start(bundle.name(), Job::Prepare(preparation));
        if !is_urgent {
            cx.shared.arbiter.begin_rehearsal(&job);
        }
        if check != self.checked_for {
            self.unfinished = 0;
        }
        (self.round, self.due, self.checked_for) = (Some(Round { job, is_queued: false }), None, check);
    }

    fn take_rehearsal(&mut self, result: &Result<Outcome, Failure>, is_second_try: bool) {
        match result {
            Ok(Outcome::Done) => self.rehearsed = Some(Ok(())),
            // One failed request says nothing about the version.
            Err(failure) if failure.fault == Fault::Bundle || is_second_try => {
                self.rehearsed = Some(Err(failure.message.clone()));
            }
            Ok(Outcome::Stopped) | Err(_) => {}
        }
    }

    /// `images` are absent if none were asked for, or the version did not render.
    fn end_round(
        &mut self,
        rehearsed: &Result<Outcome, Failure>,
        images: Option<Images>,
        bundle: &mut BundleView,
        cx: &mut Context<'_>,
    ) {
        self.round = None;
        self.take_rehearsal(rehearsed, self.unfinished > 0);
        let failure = rehearsed.as_ref().err();
        let is_wrong = failure.is_some_and(|failure| failure.fault == Fault::Bundle);
        // The deploy of a version that cannot render touches nothing, and gives the verdict that the manager expects.
        let may_deploy = images.as_ref().map_or(is_wrong, Images::are_present);
        let backoff = match &images {
            _ if self.checked_for.is_some() && !may_deploy && !matches!(images, Some(Images::Deferred(_))) => {
                Some(WHILE_A_DEPLOY_WAITS)
            }
            _ if failure.is_some_and(|failure| !is_wrong || failure.awaits_kinds) => Some(BY_DAY),
            Some(Images::Missing(_)) => Some(BY_DAY),
            Some(Images::PresentWhereUp(_)) => Some(FOR_A_DOWN_NODE),
            _ => None,
        };
        let is_whole = *bundle.holding(&self.subject.id) != Holding::Missing;
        self.unfinished = if backoff.is_none() && is_whole { 0 } else { self.unfinished.saturating_add(1) };
        self.due = self.due.or(backoff.map(|backoff| cx.now.retry_at(backoff, self.unfinished)));
        self.images = images;
        self.tell_deploy(may_deploy, bundle, cx);
    }

    fn tell_deploy(&self, may_deploy: bool, bundle: &mut BundleView, cx: &mut Context<'_>) {
        let Some(subject) = self.checked_for else { return };
        let obstacle = match (&self.images, &self.rehearsed) {
            _ if may_deploy => None,
            (Some(Images::Missing(cause)), _) => Some(cause.clone()),
            (Some(Images::Deferred(which)), _) => Some(format!("{which} wait for the download window")),
            (None, Some(Err(cause))) => Some(format!("they are not known, since it does not render: {cause}")),
            _ => return,
        };
        if bundle.set_image_check(ImageCheck { subject, obstacle }) {
            cx.signal(MachineSignal::ImagesChecked);
        }
    }
}
