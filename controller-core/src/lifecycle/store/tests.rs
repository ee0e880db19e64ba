use super::*;
use crate::api::revision::{Origin, Phase, Revision, Verdict, Verify};
use crate::api::store::{HeldVersion, Holding};
use crate::lifecycle::admission::{Wait, Write, admit};
use crate::lifecycle::fixture::{Fixture, revision};
use crate::lifecycle::shared::LinkState;
use crate::lifecycle::window;

fn send(machine: &mut StoreMachine, fixture: &mut Fixture, message: StoreMessage) -> Option<Job> {
    for message in [message, StoreMessage::Advance { is_busy: false }] {
        fixture.with(|bundle, cx| machine.step(message, bundle, &DeployMachine::default(), cx));
    }
    fixture.take_job()
}

fn held(fixture: &Fixture, ids: &[&str]) -> StoreMessage {
    let release = fixture.bundle.release();
    let whole = |id: &&str| HeldVersion {
        id: (*id).into(),
        release: release.clone(),
        holding: Holding::Whole,
        ..Default::default()
    };
    StoreMessage::Held(Holdings {
        versions: ids.iter().map(whole).collect(),
        has_index: true,
        is_index_outdated: false,
    })
}

#[test]
fn the_running_version_the_last_and_the_next_stay() {
    let (machine, fixture) = (&mut StoreMachine::default(), &mut Fixture::deployed(None));
    Arc::make_mut(fixture.bundle.deployment_mut().unwrap()).spec.staged_deployment_id = "next".into();
    (fixture.bundle.store_mut().running, fixture.bundle.store_mut().previous) = ("old".into(), "older".into());
    let all = held(fixture, &["older", "old", "new", "next"]);
    let Some(Job::WriteIndex(write)) = send(machine, fixture, all) else { panic!("no index is written") };
    assert_eq!((write.unused, write.spare), (vec!["older".into()], "old".into()));
}

#[test]
fn a_withdrawal_is_written_at_once_and_the_versions_stay_until_it_is_proven() {
    for presence in [Presence::Unlisted, Presence::Gone] {
        let (machine, fixture) = (&mut StoreMachine::default(), &mut Fixture::deployed(None));
        let (is_gone, stored) = (matches!(presence, Presence::Gone), held(fixture, &["new"]));
        fixture.bundle.set_presence(presence);
        let Some(Job::WriteIndex(write)) = send(machine, fixture, stored) else { panic!("no index is written") };
        assert_eq!(write.intent.map(|intent| intent.sent), (!is_gone).then_some(None));
        assert!(write.unused.is_empty());
    }
}

#[test]
fn what_was_sent_does_not_count_once_something_else_has_been_deployed() {
    let by_fleet = Revision {
        origin: revision(2, "", None).origin.map(|it| Origin { stamp: None, ..it }),
        ..revision(2, "", None)
    };
    for (newest, counts) in [
        (revision(1, "old", None), true),
        (revision(2, "new", None), true),
        (revision(2, "newer", None), false),
        (by_fleet, false),
    ] {
        let (machine, fixture) = (&mut StoreMachine::default(), &mut Fixture::listed());
        let (deployment, spec) = (fixture.bundle.deployment().unwrap().clone(), fixture.bundle.desired().clone());
        fixture.bundle.set_presence(Presence::Unknown);
        fixture.bundle.forget_observation();
        let intent =
            Intent { supersedes: Some(DeployMark { revision: 1, version: "old".into() }), ..Intent::default() };
        send(machine, fixture, StoreMessage::Recalled(Box::new(intent)));
        send(machine, fixture, StoreMessage::Remembered(Box::new(Remembered { deployment, spec })));
        assert!(machine.take_remembered(&fixture.bundle).is_none());
        fixture.observe(vec![newest], None);
        assert_eq!(machine.take_remembered(&fixture.bundle).is_some(), counts);
    }
}

#[test]
fn with_no_link_only_a_stored_version_is_deployed_and_only_within_the_limit() {
    let (machine, fixture) = (&mut StoreMachine::default(), &mut Fixture::listed());
    let wait = |fixture: &mut Fixture| fixture.with(|bundle, cx| admit(Write::BeginDeploy(bundle), cx).err());
    (fixture.shared.link, fixture.shared.config.offline_limit) =
        (LinkState::Down(Some(fixture.now.wall)), Duration::from_hours(1));
    assert_eq!(wait(fixture), Some(Wait::NeedsLink));
    let stored = held(fixture, &["new"]);
    send(machine, fixture, stored);
    assert_eq!(wait(fixture), None);
    fixture.desire(|spec| spec.agent_bundle = true);
    assert_eq!(wait(fixture), Some(Wait::NeedsLink));
    fixture.pass(Duration::from_hours(2));
    assert_eq!(wait(fixture), Some(Wait::OfflineTooLong));
}

#[test]
fn the_loss_of_a_release_does_not_let_the_next_version_past_its_window() {
    let (machine, fixture) = (&mut StoreMachine::default(), &mut Fixture::listed());
    fixture.close_window();
    let older = Revision { phase: Phase::Superseded, ..revision(9, "older", None) };
    // The records of a namespace go in the order of their names.
    for revisions in [vec![older.clone(), revision(10, "old", None)], vec![older], Vec::new()] {
        assert_eq!(fixture.bundle.lost_version(), None);
        fixture.observe(revisions, None);
        let stored = held(fixture, &["older", "old", "new"]);
        send(machine, fixture, stored);
    }
    assert_eq!(fixture.bundle.lost_version(), Some("old"));
    assert!(fixture.with(|bundle, cx| window::admit_deploy(bundle, cx).is_err()));
}

#[test]
fn the_version_to_go_back_to_stays_through_each_step_of_a_rollback() {
    let (machine, fixture) = (&mut StoreMachine::default(), &mut Fixture::listed());
    let (old, bad) =
        (revision(1, "old", None), revision(2, "new", Some(Verify { fallback: Some(1), ..Verify::default() })));
    let superseded = Revision { phase: Phase::Superseded, ..old.clone() };
    let failed = Revision { phase: Phase::Failed, verdict: Some(Verdict::Failed("crashes".into())), ..bad.clone() };
    let restored = Revision { number: 3, rollback: true, ..old.clone() };
    for revisions in [
        vec![old],
        vec![superseded.clone(), bad],
        vec![superseded.clone(), failed.clone()],
        vec![superseded, failed, restored],
    ] {
        fixture.observe(revisions, None);
        let stored = held(fixture, &["old", "new"]);
        send(machine, fixture, stored);
        assert!(fixture.bundle.unused_versions().is_empty());
    }
    fixture.observe(Vec::new(), None);
    assert_eq!(fixture.bundle.lost_version(), Some("old"));
}
