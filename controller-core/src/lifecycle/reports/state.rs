//! Where a bundle stands, as one typed value. Both statuses are made from it, and each part gets its words from its `Display`.

use std::fmt;

use k8s_openapi::jiff::Timestamp;

use crate::api::condition::{Condition, PREPARED, REHEARSED, ROLLOUT, RolloutReason, STORED, format_time};
use crate::api::order::OrderOutcome;
use crate::api::store::Holding;
use crate::bundle::redact::shorten;
use crate::lifecycle::admission::Wait;
use crate::lifecycle::context::Context;
use crate::lifecycle::controls::Hold;
use crate::lifecycle::deploy::{AttemptStep, DeployMachine, DeployPhase};
use crate::lifecycle::examine::ExamineMachine;
use crate::lifecycle::orders::OrderMachine;
use crate::lifecycle::prepare::PrepareMachine;
use crate::lifecycle::rebuild::RebuildMachine;
use crate::lifecycle::remedy::RemedyMachine;
use crate::lifecycle::removal::RemovalMachine;
use crate::lifecycle::verify::{VerifyMachine, VerifyStage};
use crate::lifecycle::view::BundleView;

/// The machines that the statuses tell of.
#[derive(Clone, Copy)]
pub struct ReportSources<'a> {
    pub deploy: &'a DeployMachine,
    pub verify: &'a VerifyMachine,
    pub remedy: &'a RemedyMachine,
    pub removal: &'a RemovalMachine,
    pub examine: &'a ExamineMachine,
    pub prepare: &'a PrepareMachine,
    pub rebuild: &'a RebuildMachine,
    pub orders: &'a OrderMachine,
}

pub struct BundleState<'a> {
    pub phase: &'a DeployPhase,
    /// What is under way, if it takes long enough to be told of.
    pub activity: Option<Activity<'a>>,
    /// Why the release or its drift is not being put right.
    pub blockers: Vec<String>,
    pub orders: &'a [OrderOutcome],
    /// The version was given up, and the release that the bundle had before runs again.
    has_returned: bool,
    suspension: Option<Wait>,
    rehearsed: Option<Condition>,
    prepared: Option<Condition>,
    stored: Option<Condition>,
}

pub enum Activity<'a> {
    Deploying { since: Timestamp, awaited: &'a str, cause: &'a str },
    Verifying { since: Timestamp, revision: u32, stage: Option<&'a VerifyStage>, soak_seconds: u64, complaint: String },
}

impl<'a> BundleState<'a> {
    pub fn of(bundle: &BundleView, sources: ReportSources<'a>, cx: &Context<'_>) -> Self {
        let hold = bundle.controls().hold_at(cx.now.wall).map(Hold::describe);
        let of_release = sources.remedy.failure().map(|cause| format!("the release cannot be put right: {cause}"));
        let of_objects = bundle.verdicts().into_iter().flat_map(|verdicts| verdicts.blockers.clone());
        Self {
            phase: sources.deploy.phase(),
            activity: Activity::of_deploy(sources.deploy).or_else(|| Activity::of_verification(bundle, sources)),
            blockers: hold
                .into_iter()
                .chain(of_release)
                .chain(sources.rebuild.failure().map(Into::into))
                .chain(of_objects)
                .collect(),
            orders: sources.orders.outcomes(),
            has_returned: sources.deploy.rejected().is_some_and(|rejected| rejected.rolled_back),
            suspension: bundle.controls().suspension_at(cx.now.wall).cloned().map(Wait::Suspended),
            rehearsed: sources.prepare.rehearsed(),
            prepared: sources.prepare.prepared(bundle),
            stored: stored_condition(bundle),
        }
    }

    pub fn is_preparing(&self) -> bool {
        self.prepared.is_some()
    }

    /// Sets or removes the conditions that both statuses have.
    pub fn set_rollout_conditions(&self, conditions: &mut Vec<Condition>, now: Timestamp) {
        for (kind, condition) in [
            (ROLLOUT, self.rollout_condition()),
            (REHEARSED, self.rehearsed.clone()),
            (PREPARED, self.prepared.clone()),
            (STORED, self.stored.clone()),
        ] {
            match condition {
                Some(condition) => condition.set_in(conditions, now),
                None => conditions.retain(|condition| condition.kind != kind),
            }
        }
    }

    fn rollout_condition(&self) -> Option<Condition> {
        let (reason, message) = self.rollout()?;
        let status = matches!(reason, RolloutReason::RolledBack | RolloutReason::Failed).then_some(false);
        Some(Condition::new(ROLLOUT, status, reason.into(), &message))
    }

    pub fn rollout(&self) -> Option<(RolloutReason, String)> {
        let of_wait = |wait: &Wait| Some((wait.rollout_reason()?, wait.to_string()));
        let of_phase = match (self.phase, &self.activity) {
            (DeployPhase::RolledBack(undoing), _) => Some((RolloutReason::RolledBack, undoing.to_string())),
            (DeployPhase::Rejected(cause), _) if self.has_returned => Some((RolloutReason::RolledBack, cause.clone())),
            (_, Some(activity @ Activity::Verifying { stage, .. })) => {
                let reason = match stage {
                    _ if activity.has_failed() => RolloutReason::Failed,
                    Some(VerifyStage::Testing) => RolloutReason::Testing,
                    Some(VerifyStage::Soaking { .. }) => RolloutReason::Soaking,
                    _ => RolloutReason::Verifying,
                };
                Some((reason, activity.to_string()))
            }
            (DeployPhase::Waiting(wait), _) if !matches!(wait, Wait::Suspended(_)) => of_wait(wait),
            _ => None,
        };
        of_phase.or_else(|| of_wait(self.suspension.as_ref()?))
    }
}

/// Present only if the wanted version needs the link.
fn stored_condition(bundle: &BundleView) -> Option<Condition> {
    let id = &bundle.desired().deployment_id;
    // Of a version that does not run yet, its deploy or its preparation says that.
    let fetch_failure = bundle.store().fetch_failure.as_ref().filter(|_| bundle.last_deployed().deployment_id == *id);
    let (reason, problem) = match bundle.holding(id) {
        Holding::Missing => ("FetchFailed", format!("it is not stored, so it needs the link: {}", fetch_failure?)),
        holding @ Holding::TooLarge => ("TooLarge", holding.problem()?),
        holding => ("WriteFailed", holding.problem()?),
    };
    let message = shorten(&format!("{}: {problem}", bundle.describe_version()), 1000);
    Some(Condition::new(STORED, Some(false), reason, &message))
}

impl<'a> Activity<'a> {
    fn of_deploy(deploy: &'a DeployMachine) -> Option<Self> {
        let attempt = deploy.attempt()?;
        let awaited = match &attempt.step {
            AttemptStep::Running(run) if let Some((wait, since)) = &run.waits_for => {
                return Some(Self::Deploying { since: *since, awaited: &wait.what, cause: &wait.cause });
            }
            AttemptStep::Resolving | AttemptStep::Fetching => "its files to be downloaded",
            AttemptStep::Queued | AttemptStep::Claiming(_) => "its turn",
            AttemptStep::Reading | AttemptStep::Rendering => "its files to be rendered",
            AttemptStep::QueuedToCopy | AttemptStep::Copying | AttemptStep::Running(_) => "its objects to be written",
        };
        Some(Self::Deploying { since: attempt.slow_since?, awaited, cause: "" })
    }

    fn of_verification(bundle: &BundleView, sources: ReportSources<'a>) -> Option<Self> {
        let is_latest = sources.deploy.helm_run().is_none() && sources.deploy.phase().allows_redeploy();
        let revision = bundle.unverified().filter(|_| is_latest)?;
        Some(Self::Verifying {
            since: Timestamp::from_second(revision.written_at).unwrap_or_default(),
            revision: revision.number,
            stage: sources.verify.stage(),
            soak_seconds: bundle.desired().rollout.soak_seconds,
            complaint: bundle.complaint().unwrap_or_default(),
        })
    }

    /// Whether the revision has failed its verification, and stays because it cannot be undone.
    pub fn has_failed(&self) -> bool {
        matches!(self, Self::Verifying { stage: Some(VerifyStage::Overdue | VerifyStage::TestFailed(_)), .. })
    }
}

impl fmt::Display for Activity<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (text, cause) = match self {
            Self::Deploying { since, awaited, cause } => {
                (format!("waiting since {} for {awaited}", format_time(*since)), *cause)
            }
            Self::Verifying { since, revision, stage, soak_seconds, complaint } => {
                let waiting = format!("waiting since {} for revision {revision}", format_time(*since));
                match stage {
                    Some(VerifyStage::Testing) => (format!("{waiting} to pass its tests"), ""),
                    Some(VerifyStage::TestFailed(cause)) => {
                        (format!("revision {revision} has failed its tests"), &**cause)
                    }
                    Some(VerifyStage::Soaking { .. }) => {
                        (format!("{waiting} to soak: it must stay healthy for {soak_seconds} s"), "")
                    }
                    Some(VerifyStage::Overdue) => (format!("timed out, and still {waiting} to be ready"), &**complaint),
                    _ => (format!("{waiting} to be ready"), &**complaint),
                }
            }
        };
        if cause.is_empty() { out.write_str(&text) } else { write!(out, "{text}: {cause}") }
    }
}
