use super::*;
use crate::api::revision::Phase::{Deployed, Failed, PendingRollback, PendingUpgrade, Superseded, Uninstalling};
use crate::api::revision::{Origin, Stamp};

fn manual(number: u32, phase: Phase) -> Revision {
    Revision { number, phase, written_at: 1000, ..Revision::default() }
}

fn fleet(number: u32, phase: Phase) -> Revision {
    let origin = Origin { bundle: "shop".into(), agent_namespace: "agent".into(), ..Origin::default() };
    Revision { origin: Some(origin), ..manual(number, phase) }
}

fn ours(number: u32, phase: Phase, id: &str) -> Revision {
    let stamp = Stamp { revision: number, deployment_id: id.into(), inputs: "in".into(), ..Stamp::default() };
    edited(fleet(number, phase), |origin| origin.stamp = Some(stamp))
}

fn edited(mut revision: Revision, edit: impl FnOnce(&mut Origin)) -> Revision {
    edit(revision.origin.as_mut().unwrap());
    revision
}

fn rollback(number: u32, phase: Phase, to: Revision) -> Revision {
    Revision { number, phase, rollback: true, ..to }
}

fn known(revision: u32, seen_here: bool) -> Known {
    Known { deployment_id: "new".into(), revision, seen_here }
}

fn state_of(history: &[Revision], known: Option<&Known>) -> (State, Option<u32>) {
    let expectation =
        Expectation { bundle: "shop", agent_namespace: "agent", deployment_id: "new", inputs: Some("in"), known };
    let found = expectation.release_state(history, 1010);
    (found.state, found.baseline)
}

#[test]
fn the_stamp_alone_says_whether_a_release_is_current() {
    assert_eq!(state_of(&[ours(1, Deployed, "new")], None), (State::Current, Some(1)));
    assert_eq!(state_of(&[ours(1, Deployed, "old")], Some(&known(1, true))), (State::Outdated, Some(1)));
    let other_inputs = edited(ours(1, Deployed, "new"), |origin| origin.stamp.as_mut().unwrap().inputs = "x".into());
    assert_eq!(state_of(&[other_inputs], None), (State::Outdated, Some(1)));
}

#[test]
fn an_absent_release_was_uninstalled_only_if_it_was_seen_here() {
    assert_eq!(state_of(&[], Some(&known(1, false))).0, State::Absent);
    assert_eq!(state_of(&[], Some(&known(1, true))).0, State::Uninstalled);
}

#[test]
fn manual_upgrades_and_rollbacks_are_foreign() {
    let wanted = ours(2, Superseded, "new");
    assert_eq!(state_of(&[wanted.clone(), manual(3, Deployed)], None), (State::Foreign, Some(2)));
    assert_eq!(state_of(&[wanted, rollback(3, Deployed, ours(1, Deployed, "old"))], None), (State::Foreign, Some(2)));
    assert_eq!(state_of(&[ours(2, Superseded, "old"), manual(3, Deployed)], None), (State::Outdated, Some(2)));
}

#[test]
fn a_rollback_to_the_wanted_deployment_is_current() {
    let back = rollback(4, Deployed, ours(2, Deployed, "new"));
    assert_eq!(state_of(&[manual(3, Superseded), back], None), (State::Current, Some(4)));
}

#[test]
fn an_atomic_rollback_is_not_foreign() {
    let history = [ours(2, Failed, "new"), rollback(3, Deployed, ours(1, Deployed, "old"))];
    assert_eq!(state_of(&history, Some(&known(1, true))), (State::Outdated, Some(3)));
    let history = [ours(2, Failed, "new"), rollback(3, PendingRollback, ours(1, Deployed, "old"))];
    assert_eq!(state_of(&history, None).0, State::Stuck);
}

#[test]
fn our_unfinished_revision_is_stuck_at_once_and_a_persons_after_a_while() {
    assert_eq!(state_of(&[ours(1, Deployed, "old"), ours(2, PendingUpgrade, "new")], None), (State::Stuck, Some(1)));
    assert_eq!(state_of(&[manual(2, PendingUpgrade)], None).0, State::Busy { until: 1300 });
    let uninstalling = [ours(1, Superseded, "old"), ours(2, Uninstalling, "new")];
    assert_eq!(state_of(&uninstalling, None), (State::Busy { until: 1300 }, Some(2)));
    assert_eq!(state_of(&[Revision { removing: true, ..ours(1, Uninstalling, "new") }], None).0, State::Stuck);
    assert_eq!(state_of(&[Revision { written_at: 1, ..manual(2, PendingUpgrade) }], None).0, State::Stuck);
}

#[test]
fn nothing_is_put_back_to_the_revision_before_an_interrupted_uninstall() {
    for (phase, state) in [(Deployed, State::Failed), (Uninstalling, State::Stuck), (Failed, State::Failed)] {
        let history = [ours(1, Superseded, "old"), Revision { removing: true, ..ours(2, phase, "new") }];
        assert_eq!(state_of(&history, None), (state, None));
    }
}

#[test]
fn a_failed_deploy_leaves_the_last_good_revision_as_the_baseline() {
    assert_eq!(state_of(&[ours(1, Deployed, "old"), ours(2, Failed, "new")], None), (State::Failed, Some(1)));
}

#[test]
fn a_failed_upgrade_that_has_written_its_objects_is_the_baseline_and_a_failed_install_is_not() {
    let written = Revision { reached_objects: true, ..ours(2, Failed, "new") };
    assert_eq!(state_of(&[ours(1, Deployed, "old"), written.clone()], None), (State::Failed, Some(2)));
    assert_eq!(state_of(&[written], None), (State::Failed, None));
}

#[test]
fn an_inherited_release_is_current_as_reported_and_through_fleets_rollbacks() {
    assert_eq!(state_of(&[fleet(4, Deployed)], Some(&known(4, false))), (State::Current, Some(4)));
    assert_eq!(state_of(&[fleet(4, Deployed)], None), (State::Outdated, Some(4)));
    assert_eq!(state_of(&[fleet(5, Deployed)], Some(&known(4, false))).0, State::Outdated);
    let rolled = [rollback(7, Superseded, fleet(4, Deployed)), rollback(8, Deployed, fleet(4, Deployed))];
    assert_eq!(state_of(&rolled, Some(&known(4, false))), (State::Current, Some(8)));
    let older = Revision { manifest_hash: "older".into(), ..rollback(5, Deployed, fleet(3, Deployed)) };
    assert_eq!(state_of(&[fleet(4, Superseded), older], Some(&known(4, true))), (State::Foreign, Some(4)));
}

#[test]
fn releases_of_other_bundles_and_agents_are_told_apart() {
    let theirs = edited(ours(2, Deployed, "x"), |origin| origin.bundle = "other".into());
    let claimed = |was_ours| State::Claimed { by: "other".into(), was_ours };
    assert_eq!(state_of(std::slice::from_ref(&theirs), None).0, claimed(false));
    assert_eq!(state_of(&[ours(1, Superseded, "new"), theirs], None).0, claimed(true));
    let elsewhere = edited(ours(1, Deployed, "new"), |origin| origin.agent_namespace = "local".into());
    assert_eq!(state_of(&[elsewhere], None), (State::OtherAgent { namespace: "local".into() }, None));
}
