//! Whether a release that a bundle no longer names is the bundle's to remove, and whether that may happen now.

use super::former::FormerRelease;
use crate::api::drift_monitor::HeldRemoval;
use crate::api::keys::ReleaseKey;
use crate::api::retained::RemovalChoice;
use crate::api::revision::{Origin, Phase, Revision, Trust};
use crate::detect::release_state::State;
use crate::lifecycle::admission::{Wait, Write, admit};
use crate::lifecycle::brakes::{self, RemovalFacts};
use crate::lifecycle::context::Context;
use crate::lifecycle::event::RemovalSurvey;
use crate::lifecycle::shared::BundleMessage;
use crate::lifecycle::view::BundleView;

pub enum RemovalDecision {
    Proceed,
    Hold(Box<HeldRemoval>),
    /// The release is not this bundle's concern.
    Drop,
    /// The manager or another bundle is to be heard first.
    Later,
}

/// Whether a removal is admitted. If it waits for a bundle to be examined, this one is woken when a job ends.
pub fn ask_for_admission(bundle: &BundleView, cx: &mut Context<'_>) -> bool {
    let answer = admit(Write::Removal(bundle), cx);
    if answer == Err(Wait::UnexaminedBundle) {
        cx.shared.arbiter.wake_when_a_job_ends(bundle.name());
    }
    answer.is_ok()
}

/// Whether the release that the bundle names now runs.
pub fn has_successor(bundle: &BundleView, cx: &Context<'_>) -> bool {
    bundle.settled().is_some() && bundle.release_state(cx.now).state == State::Current && bundle.is_final(cx.now)
}

/// The newest revision that an agent made says whose the release is.
pub fn origin_of<'s>(survey: &'s RemovalSurvey, bundle: &BundleView) -> Option<&'s Origin> {
    let revisions = &survey.revisions;
    // A takeover that was rolled back has returned the release to the person who made it.
    let is_returned = revisions.last().is_some_and(|newest| newest.origin.is_none() && newest.trust != Trust::Unknown);
    let since_uninstall =
        || revisions.iter().rev().take_while(|each| each.phase != Phase::Uninstalled || each.removing);
    let stated = || since_uninstall().find_map(Revision::stated_origin);
    let origin = since_uninstall().find_map(|each| each.origin.as_ref()).or_else(stated);
    origin.filter(|origin| origin.agent_namespace == bundle.agent_namespace() && !is_returned)
}

pub fn decide(
    release: &ReleaseKey,
    former: &FormerRelease,
    survey: &RemovalSurvey,
    bundle: &BundleView,
    cx: &mut Context<'_>,
) -> RemovalDecision {
    let manager = cx.shared.manager_in_full().cloned();
    let Some(manager) = manager.filter(|_| ask_for_admission(bundle, cx)) else { return RemovalDecision::Later };
    // A bundle has no say over a release that its account may not touch.
    let mut claimants = cx.claimants(release);
    claimants.retain(|other| !survey.accounts_without_rights.contains(other.account_for(release)));
    if !claimants.is_empty() {
        for other in &claimants {
            cx.tell(other.name(), BundleMessage::Retry);
        }
        return RemovalDecision::Drop;
    }
    let is_cancelled = bundle.controls().removal == Some(RemovalChoice::Cancel);
    let (Some(origin), Some(newest)) = (origin_of(survey, bundle), survey.revisions.last()) else {
        return match (former.is_uninstalled, is_cancelled) {
            (false, _) => RemovalDecision::Drop,
            // Its copies and its namespace are still there to be kept.
            (true, true) => {
                RemovalDecision::Hold(Box::new(brakes::cancelled(release, former.held.as_ref(), cx.now.wall)))
            }
            (true, false) => RemovalDecision::Proceed,
        };
    };
    if origin.bundle != **bundle.name() {
        cx.tell(&origin.bundle.as_str().into(), BundleMessage::Found(release.clone()));
        return RemovalDecision::Drop;
    }
    let terms = former.terms.as_ref();
    let stamped_in = origin.stamp.as_ref().map(|stamp| stamp.cluster_namespace.as_str());
    let is_known = survey.revisions.iter().any(|each| terms.is_some_and(|known| each.uid == known.record_uid));
    let facts = RemovalFacts {
        release,
        choice: is_cancelled.then_some(RemovalChoice::Cancel).or(former.is_confirmed.then_some(RemovalChoice::Confirm)),
        wanted_in: terms.map(|terms| terms.cluster_namespace.as_str()).or(stamped_in),
        cluster_namespace: &manager.cluster_namespace,
        awaits_successor: bundle.is_wanted() && !has_successor(bundle, cx),
        is_restored: newest.looks_restored && !is_known,
        is_unvouched: survey.revisions.iter().all(|each| each.origin.is_none()),
        has_delete_hooks: !origin.keep_resources && survey.has_delete_hooks,
        is_remembered: terms.is_some(),
        has_begun: newest.removing && newest.phase != Phase::Deployed,
        earlier: former.held.as_ref(),
    };
    let shared = &mut *cx.shared;
    let held = shared.config.brakes.apply(&facts, &mut shared.recent_removals, cx.now.wall);
    held.map_or(RemovalDecision::Proceed, |held| RemovalDecision::Hold(Box::new(held)))
}
