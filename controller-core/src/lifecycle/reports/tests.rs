use super::*;
use crate::api::condition::{DEPLOYED, INSTALLED, MONITORED};
use crate::api::revision::Verify;
use crate::lifecycle::controls::Suspension;
use crate::lifecycle::deploy::{DeployMachine, DeployMessage};
use crate::lifecycle::examine::ExamineMachine;
use crate::lifecycle::fixture::Fixture;
use crate::lifecycle::orders::OrderMachine;
use crate::lifecycle::prepare::PrepareMachine;
use crate::lifecycle::rebuild::RebuildMachine;
use crate::lifecycle::remedy::RemedyMachine;
use crate::lifecycle::removal::RemovalMachine;
use crate::lifecycle::verify::{VerifyMachine, VerifyMessage};

/// The status that is written once these two machines have got as far as they do without a worker.
fn written(fixture: &mut Fixture) -> BundleStatus {
    let (mut machine, mut deploy, mut verify) =
        (ReportMachine::default(), DeployMachine::default(), VerifyMachine::default());
    fixture.with(|bundle, cx| {
        verify.step(VerifyMessage::Advance { is_helm_running: false }, bundle, cx);
        deploy.step(DeployMessage::Recheck, bundle, &verify, cx);
        deploy.step(DeployMessage::Advance, bundle, &verify, cx);
        cx.shared.effects.clear();
        let sources = ReportSources {
            deploy: &deploy,
            verify: &verify,
            remedy: &RemedyMachine::default(),
            removal: &RemovalMachine::default(),
            examine: &ExamineMachine::default(),
            prepare: &PrepareMachine::default(),
            rebuild: &RebuildMachine::default(),
            orders: &OrderMachine::default(),
        };
        machine.step(ReportMessage::Outdated, bundle, sources, cx);
        machine.step(ReportMessage::Advance, bundle, sources, cx);
    });
    let Some(Job::WriteStatus { status, .. }) = fixture.take_job() else { panic!("no status is written") };
    status
}

/// What Fleet's summary shows.
fn summary(status: &BundleStatus) -> &str {
    let message = |kind| status.conditions.iter().find(|each| each.kind == kind && !each.message.is_empty());
    [DEPLOYED, INSTALLED, MONITORED].into_iter().find_map(message).map_or("", |each| &each.message)
}

#[test]
fn the_manager_is_told_of_a_soak_and_sees_no_error_in_it() {
    let mut fixture = Fixture::deployed(Some(Verify::default()));
    fixture.desire(|spec| spec.rollout.soak_seconds = 600);
    let status = written(&mut fixture);
    assert!(!status.ready && summary(&status).ends_with("to soak: it must stay healthy for 600 s"), "{status:?}");
    assert_eq!([DEPLOYED, INSTALLED, MONITORED].map(|kind| status.failure(kind)), [None; 3]);
}

#[test]
fn the_manager_is_told_of_a_suspension_and_of_nothing_when_all_is_well() {
    let mut fixture = Fixture::listed();
    let suspension = Some(Suspension { until: None, reason: "stock taking".into() });
    fixture.bundle.set_controls(Controls { suspension, ..Controls::default() });
    assert_eq!(summary(&written(&mut fixture)), "deploys are suspended: stock taking");

    let status = written(&mut Fixture::deployed(None));
    assert_eq!((status.ready, summary(&status)), (true, ""));
}
