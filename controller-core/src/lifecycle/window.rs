//! Which deploys wait for the bundle's window: those that would bring something new to a release that runs.

use k8s_openapi::jiff::Timestamp;

use super::context::Context;
use super::shared::Shared;
use super::view::BundleView;
use crate::api::revision::Revision;
use crate::api::window::Closed;
use crate::detect::release_state::{State, has_run};

pub(super) fn admit_deploy(bundle: &BundleView, cx: &Context<'_>) -> Result<(), Closed> {
    let desired = bundle.desired();
    // The agent's own bundle brings the windows, so a mistake in them must not keep its remedy out.
    if desired.agent_bundle || is_let_through(bundle) {
        return Ok(());
    }
    match cx.shared.config.windows.admit_deploy(&desired.rollout.window, cx.now.wall) {
        Err(closed) if brings_something_new(bundle, cx) => Err(closed),
        _ => Ok(()),
    }
}

pub(super) fn admit_download(bundle: &BundleView, shared: &Shared, now: Timestamp) -> Result<(), Closed> {
    if bundle.desired().agent_bundle || is_let_through(bundle) {
        Ok(())
    } else {
        shared.config.windows.admit_download(now)
    }
}

/// Whether an operator has asked for the wanted version now.
pub(super) fn is_let_through(bundle: &BundleView) -> bool {
    let newest = bundle.revisions().last();
    let request = bundle.controls().deploy.as_ref();
    request.is_some_and(|request| request.deployment_id == bundle.desired().deployment_id && request.is_open(newest))
}

pub(super) fn brings_something_new(bundle: &BundleView, cx: &Context<'_>) -> bool {
    let state = bundle.release_state(cx.now);
    let last_run = bundle.revisions().iter().rev().find(|revision| has_run(revision));
    // The version that ran is rebuilt in the meantime.
    if bundle.lost_version().is_some() {
        return true;
    }
    // A first install and a rebuild disturb nothing.
    if last_run.is_none() || matches!(state.state, State::Absent | State::Uninstalled) {
        return false;
    }
    let wanted = &bundle.desired().deployment_id;
    let has_same_inputs = |revision: &Revision| {
        revision.stamp().zip(bundle.inputs()).is_none_or(|(stamp, inputs)| stamp.inputs == inputs.hash)
    };
    let holds_version = |revision: &Revision| {
        bundle.has_made(revision) && revision.stamp().is_some_and(|stamp| stamp.deployment_id == *wanted)
    };
    let is_unfinished = matches!(state.state, State::Failed | State::Stuck);
    let has_begun = bundle.revisions().last().is_some_and(|newest| holds_version(newest) && newest.is_original());
    let goes_back = last_run.is_some_and(holds_version);
    let is_correction = state.deployment_id.as_ref().unwrap_or(&bundle.last_deployed().deployment_id) == wanted
        && bundle.revision(state.baseline).is_none_or(has_same_inputs);
    !(is_correction || (is_unfinished && (has_begun || goes_back)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::drift_monitor::DeployRequest;
    use crate::api::revision::Phase;
    use crate::lifecycle::controls::Controls;
    use crate::lifecycle::fixture::{Fixture, revision};
    use crate::lifecycle::view::ResolvedInputs;

    fn by_day(history: &[(&str, Phase)]) -> Fixture {
        let mut fixture = Fixture::listed();
        fixture.close_window();
        let revisions = history
            .iter()
            .zip(1..)
            .map(|((id, phase), number)| Revision { phase: *phase, ..revision(number, id, None) });
        fixture.observe(revisions.collect(), None);
        fixture
    }

    fn waits(fixture: &mut Fixture) -> bool {
        fixture.with(|bundle, cx| admit_deploy(bundle, cx).is_err())
    }

    #[test]
    fn only_what_is_new_to_a_running_release_waits() {
        use Phase::{Deployed, Failed, PendingUpgrade, Superseded, Uninstalled};
        let cases: [(&str, &[_], bool); 10] = [
            ("an upgrade", &[("old", Deployed)], true),
            ("a return to an older version", &[("new", Superseded), ("old", Deployed)], true),
            ("a version after one that has failed", &[("old", Deployed), ("bad", Failed)], true),
            ("a first install", &[], false),
            ("a first install that has failed", &[("old", Failed)], false),
            ("a rebuild", &[("new", Superseded), ("new", Uninstalled)], false),
            ("a correction", &[("new", Deployed)], false),
            ("an interrupted upgrade", &[("old", Deployed), ("new", PendingUpgrade)], false),
            ("a failed upgrade", &[("old", Deployed), ("new", Failed)], false),
            ("the way back from a failed upgrade", &[("new", Deployed), ("bad", Failed)], false),
        ];
        for (name, history, expected) in cases {
            assert_eq!(waits(&mut by_day(history)), expected, "{name}");
        }
    }

    #[test]
    fn new_values_wait_and_the_agents_own_bundle_does_not() {
        let mut fixture = by_day(&[("new", Phase::Deployed)]);
        let inputs =
            ResolvedInputs { hash: "other".into(), attempt: String::new(), are_outdated: false, generation: 0 };
        fixture.bundle.set_inputs(inputs);
        assert!(waits(&mut fixture));
        fixture.desire(|spec| spec.agent_bundle = true);
        assert!(!waits(&mut fixture));
    }

    #[test]
    fn an_operator_lets_one_version_through_once() {
        let cases = [("new", 2, "", false), ("other", 2, "", true), ("new", 1, "", true), ("new", 2, "lost", true)];
        for (id, from, uid, expected) in cases {
            let mut fixture = by_day(&[("new", Phase::Superseded), ("old", Phase::Deployed)]);
            let deploy =
                Some(DeployRequest { deployment_id: id.into(), from, record_uid: uid.into(), reason: String::new() });
            fixture.bundle.set_controls(Controls { deploy, ..Controls::default() });
            assert_eq!(waits(&mut fixture), expected, "{id} from {from}");
        }
    }
}
