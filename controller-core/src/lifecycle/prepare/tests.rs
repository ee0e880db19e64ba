use std::sync::Arc;
use std::time::Duration;

use super::*;
use crate::api::marks;
use crate::api::store::HeldVersion;
use crate::lifecycle::fixture::{Fixture, revision};
use crate::lifecycle::shared::LinkState;
use crate::lifecycle::view::ResolvedInputs;

/// The version `old` runs, and the manager wants `new`.
struct Site {
    machine: PrepareMachine,
    fixture: Fixture,
    phase: DeployPhase,
}

fn unapproved() -> DeployPhase {
    DeployPhase::Waiting(Wait::Approval { bundle: String::new(), version: String::new(), tag: String::new() })
}

fn awaiting_images() -> DeployPhase {
    DeployPhase::Waiting(Wait::Images { version: String::new(), cause: String::new() })
}

const PRESENT: Option<Images> = Some(Images::Present(String::new()));

impl Site {
    fn new(phase: DeployPhase, pulls: bool) -> Self {
        let mut fixture = Fixture::listed();
        fixture.observe(vec![revision(1, "old", None)], None);
        fixture.desire(|spec| spec.rollout.pull_ahead = pulls);
        Self { machine: PrepareMachine::default(), fixture, phase }
    }

    fn sent(&mut self) -> &mut BundleDeployment {
        Arc::make_mut(self.fixture.bundle.deployment_mut().unwrap())
    }

    fn hold(&mut self, id: &str, holding: Holding) {
        self.fixture.bundle.store_mut().versions =
            vec![HeldVersion { id: id.into(), holding, ..HeldVersion::default() }];
    }

    /// It opens in an hour.
    fn close_download_window(&mut self) {
        self.fixture.close_window();
        let windows = &mut self.fixture.shared.config.windows;
        windows.download = std::mem::take(&mut windows.default);
    }

    fn advance(&mut self) -> Option<Job> {
        let message = PrepareMessage::Advance { is_busy: false };
        self.fixture.with(|bundle, cx| self.machine.step(message, bundle, &self.phase, cx));
        self.fixture.take_job()
    }

    fn end(&mut self, rehearsed: Result<Outcome, Failure>, images: Option<Images>) {
        let job = self.machine.round_job().unwrap().clone();
        self.fixture.shared.arbiter.end(&job);
        let message = PrepareMessage::Worker(&job, PrepareReport::Ended { rehearsed, images });
        self.fixture.with(|bundle, cx| self.machine.step(message, bundle, &self.phase, cx));
    }

    #[track_caller]
    fn round(&mut self, images: Option<Images>) {
        assert!(matches!(self.advance(), Some(Job::Prepare(_))));
        self.end(Ok(Outcome::Done), images);
    }

    fn reason(&self) -> String {
        self.machine.prepared(&self.fixture.bundle).unwrap().reason
    }

    fn may_deploy(&mut self) -> bool {
        self.fixture.with(|bundle, cx| admit(Write::Replace(bundle), cx).is_ok())
    }
}

#[test]
fn the_wanted_version_is_prepared_while_it_waits_and_else_the_staged_one() {
    for (phase, is_off_schedule, is_staged) in
        [(unapproved(), false, false), (DeployPhase::Pending, true, false), (DeployPhase::Pending, false, true)]
    {
        let mut site = Site::new(phase, false);
        (site.sent().spec.off_schedule, site.sent().spec.staged_deployment_id) = (is_off_schedule, "next".into());
        assert!(matches!(site.advance(), Some(Job::Prepare(order)) if order.is_staged == is_staged));
    }
    assert!(Site::new(DeployPhase::Pending, false).advance().is_none());
}

#[test]
fn a_wrong_bundle_would_fail_at_once_and_a_lost_request_only_the_second_time() {
    for (fault, reasons) in [(Fault::Bundle, &["WouldFail"][..]), (Fault::Transient, &["Pending", "WouldFail"])] {
        let mut site = Site::new(unapproved(), false);
        for reason in reasons {
            assert!(site.advance().is_some());
            site.end(Err(Failure::new(fault, "no")), None);
            assert_eq!(site.machine.rehearsed().unwrap().reason, *reason);
            site.fixture.pass(Duration::from_mins(1));
        }
        assert_eq!(site.advance().is_some(), fault == Fault::Transient);
    }
}

#[test]
fn a_version_is_prepared_only_when_it_is_stored_and_rehearsed_and_has_its_images() {
    let mut site = Site::new(unapproved(), true);
    site.hold("new", Holding::Whole);
    site.round(Some(Images::Missing("no such tag".into())));
    assert_eq!((site.reason().as_str(), site.advance().is_some()), ("ImagesMissing", false));
    site.fixture.pass(Duration::from_mins(1));
    site.round(PRESENT);
    for (holding, reason) in
        [(Holding::TooLarge, "NotStored"), (Holding::Unindexed, "Pending"), (Holding::Whole, "Prepared")]
    {
        site.hold("new", holding);
        assert_eq!(site.reason(), reason);
    }
    site.fixture.pass(Duration::from_hours(9));
    assert!(site.advance().is_none());
}

#[test]
fn images_are_checked_again_before_the_deploy_also_offline_and_for_other_values() {
    let mut site = Site::new(unapproved(), true);
    site.hold("new", Holding::Whole);
    site.round(PRESENT);
    site.fixture.shared.link = LinkState::Down(Some(site.fixture.now.wall));
    site.close_download_window();
    site.phase = awaiting_images();
    assert!(!site.may_deploy());
    site.round(PRESENT);
    assert!(site.may_deploy() && site.advance().is_none());

    let inputs = ResolvedInputs { hash: "other".into(), attempt: String::new(), are_outdated: false, generation: 0 };
    site.fixture.bundle.set_inputs(inputs);
    assert!(!site.may_deploy());
    site.round(PRESENT);
    assert!(site.may_deploy());
    site.phase = unapproved();
    site.advance();
    assert!(!site.may_deploy());
}

#[test]
fn only_a_version_that_provably_cannot_render_goes_on_without_its_images() {
    for fault in [Fault::Bundle, Fault::Transient] {
        let mut site = Site::new(awaiting_images(), true);
        site.advance();
        site.end(Err(Failure::new(fault, "no")), None);
        assert_eq!(site.may_deploy(), fault == Fault::Bundle);
    }
}

#[test]
fn files_and_images_wait_for_the_download_window() {
    for has_files in [false, true] {
        let mut site = Site::new(unapproved(), true);
        site.close_download_window();
        if has_files {
            site.hold("new", Holding::Whole);
            site.round(Some(Images::Deferred(String::new())));
        }
        assert!(site.advance().is_none());
        assert_eq!(site.reason(), "AwaitingDownloadWindow");
        assert_eq!(site.fixture.with(|bundle, cx| admit(Write::Fetch(bundle), cx).is_ok()), has_files);
        site.fixture.pass(Duration::from_hours(1));
        assert!(site.advance().is_some());
    }
}

#[test]
fn the_content_of_the_label_is_fetched_unless_it_is_there() {
    for (content, is_fetched) in [("next", true), ("new", false), ("held", false)] {
        let mut site = Site::new(DeployPhase::Deployed, false);
        site.hold("held", Holding::Whole);
        site.sent().metadata.labels = Some([(marks::CONTENT_NAME.into(), content.into())].into());
        assert_eq!(matches!(site.advance(), Some(Job::FetchAhead(name)) if name == content), is_fetched);
    }
}
