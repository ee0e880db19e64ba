//! Whether a write may happen now. Every deploy, copy, correction, rollback and removal asks [`admit`] first.
//!
//! A new reason to defer is a variant of [`Wait`], its words, one check below, and its end in
//! [`Wait::is_outdated`]. The statuses and the commands follow from those.

use std::fmt;

use super::context::Context;
use super::controls::{Hold, Suspension};
use super::dependencies;
use super::shared::LinkState;
use super::time::Moment;
use super::view::{BundleView, Presence};
use super::window;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::condition::RolloutReason;
use crate::api::names::version_tag;
use crate::api::window::Closed;

#[derive(Clone, Copy)]
pub(super) enum Write<'a> {
    /// A run of Helm for the wanted version, with the copies, the namespace and the CRDs that belong to it.
    Deploy(&'a BundleView),
    /// Any work on the wanted version, which needs either the manager or the store.
    BeginDeploy(&'a BundleView),
    /// Downloading a version's files or images ahead of its deploy.
    Download(&'a BundleView),
    /// The download that an admitted deploy begins with.
    Fetch(&'a BundleView),
    /// Letting an admitted deploy touch what runs. It is asked once the inputs are known, since they may name images.
    Replace(&'a BundleView),
    /// Installing the version that ran, after its release was lost.
    Rebuild(&'a BundleView),
    /// The rest of a deploy that was admitted, or the repair of the copies of one that is in place.
    FinishDeploy(&'a BundleView),
    /// Putting drifted objects back.
    Correction(&'a BundleView),
    /// Deleting the Pods that keep a StatefulSet from the revision that was deployed.
    PodRestart(&'a BundleView),
    /// Unlocking a release, storing a verdict, running tests, or undoing a failed revision.
    Remedy,
    /// Uninstalling a release that the bundle no longer wants. Its brakes apply afterwards.
    Removal(&'a BundleView),
    /// Deleting an orphan, or data whose retention has ended.
    Cleanup,
}

/// Why a write waits.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Wait {
    Stopping,
    Paused,
    Suspended(Suspension),
    Approval {
        bundle: String,
        version: String,
        /// What `--commit` takes for it.
        tag: String,
    },
    /// An operator has rolled the version back before it was deployed.
    HeldOff {
        version: String,
        reason: String,
    },
    IncomingOrder,
    Window {
        version: String,
        closed: Box<Closed>,
    },
    DownloadWindow(Box<Closed>),
    Images {
        version: String,
        /// Empty unless a pull is in trouble.
        cause: String,
    },
    /// In Fleet's words, which users' alerts match.
    Dependencies(String),
    /// The bundle has been deployed very often, and may go on at this moment.
    Pace(Moment),
    ForeignHelm,
    OtherAgent {
        namespace: String,
    },
    OtherBundle {
        name: String,
    },
    Held(Hold),
    OfflineTooLong,
    NeedsLink,
    ManagerUnheard,
    /// A bundle whose objects are not known yet may share some with the release.
    UnexaminedBundle,
}

pub(super) fn admit(write: Write<'_>, cx: &Context<'_>) -> Result<(), Wait> {
    match write {
        Write::Deploy(bundle) => {
            admit(Write::FinishDeploy(bundle), cx)?;
            bundle.held_off().map_or(Ok(()), Err)?;
            is_approved(bundle, cx)?;
            is_in_its_window(bundle, cx)?;
            has_its_dependencies(bundle, cx)
        }
        Write::BeginDeploy(bundle) => {
            unless(bundle.deployment().is_none(), Wait::ManagerUnheard)?;
            if cx.shared.manager().is_some() {
                return Ok(());
            }
            unless(!cx.shared.is_offline(), Wait::ManagerUnheard)?;
            unless(is_offline_too_long(cx), Wait::OfflineTooLong)?;
            // An agent that replaces itself with no link could leave the site with none that runs.
            unless(!bundle.is_stored() || bundle.desired().agent_bundle, Wait::NeedsLink)
        }
        Write::Download(bundle) => {
            window::admit_download(bundle, cx.shared, cx.now.wall).map_err(|closed| Wait::DownloadWindow(closed.into()))
        }
        Write::Fetch(bundle) if bundle.has_files(&bundle.desired().deployment_id) => Ok(()),
        Write::Fetch(bundle) if window::brings_something_new(bundle, cx) => admit(Write::Download(bundle), cx),
        Write::Replace(bundle) if bundle.desired().rollout.pull_ahead && window::brings_something_new(bundle, cx) => {
            bundle.has_images().map_err(|cause| Wait::Images { version: describe_change(bundle), cause })
        }
        Write::Fetch(_) | Write::Replace(_) => Ok(()),
        Write::Rebuild(bundle) => {
            unless(bundle.deployment().is_none() || bundle.desired().agent_bundle, Wait::ManagerUnheard)?;
            admit(Write::FinishDeploy(bundle), cx)?;
            admit(Write::Correction(bundle), cx)
        }
        Write::FinishDeploy(bundle) => {
            unless(!cx.is_working(), Wait::Stopping)?;
            unless(bundle.desired().paused, Wait::Paused)?;
            bundle.controls().suspension_at(cx.now.wall).cloned().map(Wait::Suspended).map_or(Ok(()), Err)?;
            unless(bundle.incoming_orders().stops_deploys, Wait::IncomingOrder)
        }
        Write::Correction(bundle) => {
            unless(bundle.desired().paused, Wait::Paused)?;
            is_not_held(bundle, cx)?;
            unless(is_offline_too_long(cx), Wait::OfflineTooLong)
        }
        Write::PodRestart(bundle) => is_not_held(bundle, cx),
        Write::Remedy => unless(!cx.is_working(), Wait::Stopping),
        Write::Removal(bundle) => {
            admit(Write::Cleanup, cx)?;
            unless(
                matches!(bundle.presence(), Presence::Unknown | Presence::Remembered(_) | Presence::Unlisted),
                Wait::ManagerUnheard,
            )?;
            let is_unexamined = |each: &BundleView| each.has_deployment() && each.is_wanted() && !each.is_examined();
            unless(
                is_unexamined(bundle) || cx.others.values().any(|other| is_unexamined(other)),
                Wait::UnexaminedBundle,
            )
        }
        Write::Cleanup => {
            unless(!cx.is_working(), Wait::Stopping)?;
            unless(cx.shared.manager_in_full().is_none(), Wait::ManagerUnheard)
        }
    }
}

fn unless(applies: bool, wait: Wait) -> Result<(), Wait> {
    if applies { Err(wait) } else { Ok(()) }
}

fn is_not_held(bundle: &BundleView, cx: &Context<'_>) -> Result<(), Wait> {
    bundle.controls().hold_at(cx.now.wall).cloned().map(Wait::Held).map_or(Ok(()), Err)?;
    unless(bundle.incoming_orders().stops_corrections, Wait::IncomingOrder)
}

impl BundleView {
    pub fn held_off(&self) -> Option<Wait> {
        let request = self.rollback_request(0).filter(|each| each.deployment_id == self.desired().deployment_id)?;
        Some(Wait::HeldOff { version: self.describe_version(), reason: request.reason.clone() })
    }
}

fn is_approved(bundle: &BundleView, cx: &Context<'_>) -> Result<(), Wait> {
    let desired = bundle.desired();
    // The agent's own bundle is the way back to Fleet's agent, which must not need a person at every site.
    if !desired.rollout.approval || desired.agent_bundle || bundle.controls().approved == desired.deployment_id {
        return Ok(());
    }
    // What has been deployed before was approved then, or needed no approval.
    let was_deployed = bundle.release_state(cx.now).deployment_id.as_ref() == Some(&desired.deployment_id);
    let tag = if desired.commit.is_empty() { version_tag(&desired.deployment_id) } else { desired.commit.clone() };
    unless(!was_deployed, Wait::Approval { bundle: bundle.name().to_string(), version: bundle.describe_version(), tag })
}

fn is_in_its_window(bundle: &BundleView, cx: &Context<'_>) -> Result<(), Wait> {
    window::admit_deploy(bundle, cx)
        .map_err(|closed| Wait::Window { version: describe_change(bundle), closed: Box::new(closed) })
}

fn describe_change(bundle: &BundleView) -> String {
    let is_running = bundle.last_deployed().deployment_id == bundle.desired().deployment_id;
    if is_running { "a change of its values or copies".into() } else { bundle.describe_version() }
}

fn has_its_dependencies(bundle: &BundleView, cx: &Context<'_>) -> Result<(), Wait> {
    let Some(deployment) = bundle.deployment().filter(|each| !each.spec.depends_on.is_empty()) else { return Ok(()) };
    let all: Vec<_> = cx.others.values().filter_map(|other| other.deployment()).chain([deployment]).cloned().collect();
    // A version that has run beside a dependency does not need the next version of that, which may wait for days.
    let has_run = bundle.store().running == deployment.spec.deployment_id;
    let state_of = |each: &BundleDeployment| {
        let other = cx.others.get(each.name());
        let has_older = other.is_some_and(|other| !other.store().running.is_empty());
        match other.and_then(|other| other.unreported_state()).unwrap_or_else(|| each.state()) {
            "WaitApplied" | "ErrApplied" | "OutOfSync" if has_run && has_older => "Ready",
            state => state,
        }
    };
    dependencies::obstacle(deployment, &all, &state_of).map(Wait::Dependencies).map_or(Ok(()), Err)
}

fn is_offline_too_long(cx: &Context<'_>) -> bool {
    let LinkState::Down(Some(since)) = &cx.shared.link else { return false };
    let limit = cx.shared.config.offline_limit;
    !limit.is_zero() && since.checked_add(limit).is_ok_and(|end| end < cx.now.wall)
}

impl Wait {
    /// Whether time alone has ended or changed the wait. If it may yet, the bundle gets a timer.
    pub fn is_outdated(&self, bundle: &BundleView, cx: &mut Context<'_>) -> bool {
        self.set_timer(cx);
        match self {
            Self::Pace(at) => cx.is_due(*at),
            Self::Window { .. } => is_in_its_window(bundle, cx).err().as_ref() != Some(self),
            Self::DownloadWindow(_) => admit(Write::Fetch(bundle), cx).err().as_ref() != Some(self),
            // The end of a suspension or a hold has its own timer, since the status changes even if no deploy waits.
            Self::Suspended(_)
            | Self::Held(_)
            | Self::Stopping
            | Self::Paused
            | Self::Approval { .. }
            | Self::HeldOff { .. }
            | Self::IncomingOrder
            | Self::Images { .. }
            | Self::Dependencies(_)
            | Self::ForeignHelm
            | Self::OtherAgent { .. }
            | Self::OtherBundle { .. }
            | Self::OfflineTooLong
            | Self::NeedsLink
            | Self::ManagerUnheard
            | Self::UnexaminedBundle => false,
        }
    }

    /// Has the bundle woken when a window may have opened.
    pub fn set_timer(&self, cx: &mut Context<'_>) {
        if let Self::Window { closed, .. } | Self::DownloadWindow(closed) = self
            && let Some(wait) = closed.ask_again_in(cx.now.wall)
        {
            cx.wake_at(cx.now.after(wait));
        }
    }

    /// Whether the wanted version is to be deployed later, and may wait for long.
    pub fn leaves_time_to_prepare(&self) -> bool {
        matches!(
            self,
            Self::Suspended(_)
                | Self::Approval { .. }
                | Self::HeldOff { .. }
                | Self::Window { .. }
                | Self::DownloadWindow(_)
                | Self::Images { .. }
                | Self::Dependencies(_)
                | Self::NeedsLink
        )
    }

    /// Whether the manager is to show the wait as an error, as it does under Fleet's agent.
    pub fn is_error(&self) -> bool {
        matches!(self, Self::Dependencies(_) | Self::ForeignHelm | Self::OtherAgent { .. } | Self::OtherBundle { .. })
            || matches!(self, Self::Window { closed, .. } | Self::DownloadWindow(closed) if closed.is_mistake())
    }

    /// The reason of the conditions `Rollout` and `Synced`, for a wait that has one of its own.
    pub fn rollout_reason(&self) -> Option<RolloutReason> {
        match self {
            Self::Suspended(_) | Self::HeldOff { .. } => Some(RolloutReason::Suspended),
            Self::Approval { .. } => Some(RolloutReason::AwaitingApproval),
            Self::Window { .. } | Self::DownloadWindow(_) => Some(RolloutReason::AwaitingWindow),
            _ => None,
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stopping => write!(out, "the agent is stopping"),
            Self::Paused => write!(out, "the manager has paused the bundle"),
            Self::Suspended(suspension) => write!(out, "{}", suspension.describe()),
            Self::Approval { bundle, version, tag } => {
                write!(out, "{version} waits for approval: run `mooring approve {bundle} --commit {tag:.12}`")
            }
            Self::HeldOff { version, reason } => write!(out, "{version} is kept out by a rollback: {reason}"),
            Self::IncomingOrder => write!(out, "an order from the hub comes first"),
            Self::Window { version, closed } => write!(out, "{version} waits for {closed}"),
            Self::DownloadWindow(closed) => write!(out, "downloads wait for {closed}"),
            Self::Images { version, cause } if cause.is_empty() => write!(out, "{version} waits for its images"),
            Self::Images { version, cause } => write!(out, "{version} waits for its images: {cause}"),
            Self::Dependencies(text) => write!(out, "{text}"),
            Self::Pace(_) => write!(out, "it has been deployed many times in a row, so the next deploy waits a moment"),
            Self::ForeignHelm => write!(out, "another helm operation is in progress on the release"),
            Self::OtherAgent { namespace } => {
                write!(out, "the release belongs to the agent in {namespace}; choose another release name")
            }
            Self::OtherBundle { name } => write!(out, "the release is claimed by the bundle {name}"),
            Self::Held(hold) => write!(out, "{}", hold.describe()),
            Self::OfflineTooLong => write!(out, "the manager has been away for longer than --offline-limit"),
            Self::NeedsLink => write!(out, "the version needs the link to the manager, which is down"),
            Self::ManagerUnheard => write!(out, "the manager has not confirmed it"),
            Self::UnexaminedBundle => write!(out, "the objects of some bundle are not known yet"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use k8s_openapi::jiff::Timestamp;

    use super::*;
    use crate::lifecycle::controls::Controls;
    use crate::lifecycle::fixture::Fixture;

    /// Whether a deploy, a copy, a correction, a rollback and a removal are admitted.
    fn admitted(fixture: &mut Fixture) -> [bool; 5] {
        fixture.with(|bundle, cx| {
            [
                Write::Deploy(bundle),
                Write::FinishDeploy(bundle),
                Write::Correction(bundle),
                Write::Remedy,
                Write::Removal(bundle),
            ]
            .map(|write| admit(write, cx).is_ok())
        })
    }

    #[test]
    fn each_wait_defers_its_own_writes_and_no_others() {
        let suspension = Some(Suspension { until: None, reason: String::new() });
        let hold = Some(Hold { until: Timestamp::MAX, reason: String::new() });
        let mut fixture = Fixture::deployed(None);
        assert_eq!(admitted(&mut fixture), [true; 5]);
        fixture.bundle.set_controls(Controls { suspension, ..Controls::default() });
        assert_eq!(admitted(&mut fixture), [false, false, true, true, true]);
        fixture.bundle.set_controls(Controls { hold, ..Controls::default() });
        assert_eq!(admitted(&mut fixture), [true, true, false, true, true]);

        let mut fixture = Fixture::deployed(None);
        fixture.shared.link = LinkState::Down(Some(fixture.now.wall));
        fixture.shared.config.offline_limit = Duration::from_hours(1);
        assert_eq!(admitted(&mut fixture)[2..], [true, true, false]);
        fixture.pass(Duration::from_hours(2));
        assert_eq!(admitted(&mut fixture)[2..], [false, true, false]);
    }

    #[test]
    fn a_new_version_waits_for_approval_unless_it_is_the_agents_own() {
        for is_own in [false, true] {
            let mut fixture = Fixture::listed();
            fixture.desire(|spec| (spec.rollout.approval, spec.agent_bundle) = (true, is_own));
            assert_eq!(admitted(&mut fixture)[0], is_own);
        }
    }
}
