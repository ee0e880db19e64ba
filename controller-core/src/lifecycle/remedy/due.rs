//! Which remedy a release's records call for. It needs no manager, and nothing that a restart loses.

use crate::api::revision::{Phase, TURNED_DOWN};
use crate::detect::release_state::State;
use crate::lifecycle::effect::{Mark, Undo};
use crate::lifecycle::time::Now;
use crate::lifecycle::verify::VerifyMachine;
use crate::lifecycle::view::BundleView;

/// What is to be done about the revision with this number.
#[derive(Clone, Debug, PartialEq)]
pub enum Remedy {
    Mark(u32, Mark),
    Test(u32),
    Undo { revision: u32, how: Undo, cause: String },
}

/// A rollback takes two remedies: the verdict is marked on the record, and a marked record is undone.
pub fn remedy(bundle: &BundleView, verify: &VerifyMachine, now: Now) -> Option<Remedy> {
    let newest = bundle.revisions().last().filter(|_| bundle.is_wanted())?;
    if newest.phase.is_unfinished() {
        // A rollback that has begun is seen through, also if the manager pauses the bundle.
        let may_unlock = bundle.failed_revision().is_some() || !bundle.desired().paused;
        let is_stuck = bundle.release_state(now).state == State::Stuck;
        return (is_stuck && may_unlock).then_some(Remedy::Mark(newest.number, Mark::Interrupted));
    }
    // Numbers begin anew when a release is installed again. A newer version may have arrived while the operator typed.
    let versions = ["", &bundle.desired().deployment_id, newest.stamp().map_or("", |stamp| &stamp.deployment_id)];
    if let Some(request) = bundle.rollback_request(newest.number)
        && versions.contains(&&*request.deployment_id)
        && newest.failure().is_none()
        && bundle.rollback_problem().is_none()
    {
        return Some(Remedy::Mark(newest.number, Mark::TurnedDown(format!("{TURNED_DOWN}: {}", request.reason))));
    }
    if verify.awaits_tests(newest.number) {
        return Some(Remedy::Test(newest.number));
    }
    if let Some(verdict) = verify.verdict_on(newest.number).filter(|verdict| newest.lacks(verdict)) {
        return Some(Remedy::Mark(newest.number, Mark::Verdict(verdict.clone())));
    }
    let failed = bundle.failed_revision().filter(|_| bundle.restored().is_none())?;
    let how = if failed.is_turned_down {
        Undo::Rollback(bundle.requested_target(failed.number)?.ok()?)
    } else {
        bundle.way_back(failed)?
    };
    let undo = Remedy::Undo { revision: failed.number, how, cause: failed.failure()?.into() };
    (newest.phase != Phase::Uninstalled || newest.removing).then_some(undo)
}

/// Whether a deploy must wait for a mark. A rollback that keeps failing must not keep out the version that mends it.
pub fn comes_first(bundle: &BundleView, verify: &VerifyMachine, now: Now) -> bool {
    matches!(remedy(bundle, verify, now), Some(Remedy::Mark(..)))
}

pub fn is_due(bundle: &BundleView, verify: &VerifyMachine, now: Now) -> bool {
    remedy(bundle, verify, now).is_some()
}
