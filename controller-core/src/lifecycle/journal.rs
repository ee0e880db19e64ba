//! What was done to a bundle: as entries of its journal, as Events, and as the last operations on its DriftMonitor.

use k8s_openapi::jiff::Timestamp;
use strum::{Display, EnumString, VariantArray};

use super::view::BundleView;
use crate::api::caller::{Caller, Control};
use crate::api::condition::format_time;
use crate::api::drift_monitor::{DriftMonitorSpec, DriftMonitorStatus, Operation};
use crate::api::journal::{Entry, EntryClass, EntryOutcome, MAX_MESSAGE};
use crate::bundle::redact::shorten;

const MAX_OPERATIONS: usize = 10;
/// The actions that the DriftMonitor lists too.
const OPERATIONS: [&str; 9] =
    ["deploy", "rollback", "suspend", "resume", "approve", "correct", "prune", "recover", "uninstall"];

/// The reason of an Event. Users filter by these names, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Display, EnumString, VariantArray)]
pub enum Reason {
    Deployed,
    DeployFailed,
    VerificationFailed,
    Recovered,
    RolledBack,
    RollbackFailed,
    DriftDetected,
    DriftCorrected,
    CorrectionFailed,
    Fight,
    Pruned,
    Held,
    Resumed,
    Suspended,
    AwaitingApproval,
    Approved,
    DeployRequested,
    SyncRequested,
    RetryRequested,
    OrderRefused,
    RemovalHeld,
    RemovalConfirmed,
    RemovalCancelled,
    Removed,
    RemovalFailed,
    Retained,
}

#[derive(Debug, PartialEq)]
pub struct JournalEntry {
    pub time: Timestamp,
    pub reason: Reason,
    pub message: String,
    pub revision: u32,
    pub commit: String,
    pub caller: Option<Caller>,
}

impl Reason {
    pub const ALL: &[Self] = Self::VARIANTS;

    pub fn is_warning(self) -> bool {
        self.is_failure()
            || matches!(
                self,
                Self::VerificationFailed
                    | Self::DriftDetected
                    | Self::Fight
                    | Self::OrderRefused
                    | Self::RemovalHeld
                    | Self::RolledBack
                    | Self::Retained
            )
    }

    fn is_failure(self) -> bool {
        matches!(self, Self::DeployFailed | Self::RollbackFailed | Self::CorrectionFailed | Self::RemovalFailed)
    }

    /// How the journal lists it.
    fn listing(self) -> (&'static str, EntryOutcome, EntryClass) {
        use EntryClass::{Change, Drift, Notice};
        use EntryOutcome::{Done, Failed, Noted};
        match self {
            Self::Deployed => ("deploy", Done, Change),
            Self::DeployFailed => ("deploy", Failed, Notice),
            Self::VerificationFailed => ("verify", Failed, Notice),
            Self::Recovered => ("recover", Done, Notice),
            Self::RolledBack => ("rollback", Done, Change),
            Self::RollbackFailed => ("rollback", Failed, Notice),
            Self::DriftDetected | Self::Fight => ("detect", Noted, Drift),
            Self::DriftCorrected => ("correct", Done, Drift),
            Self::CorrectionFailed => ("correct", Failed, Drift),
            Self::Pruned => ("prune", Done, Drift),
            Self::Held => ("hold", Done, Change),
            Self::Resumed => ("resume", Done, Change),
            Self::Suspended => ("suspend", Done, Change),
            Self::AwaitingApproval | Self::RemovalHeld => ("wait", Noted, Notice),
            Self::Approved => ("approve", Done, Change),
            Self::DeployRequested => ("deploy-now", Done, Change),
            Self::SyncRequested => ("sync", Done, Change),
            Self::RetryRequested => ("retry", Done, Change),
            Self::OrderRefused => ("order", Failed, Change),
            Self::RemovalConfirmed => ("confirm", Done, Change),
            Self::RemovalCancelled => ("cancel", Done, Change),
            Self::Removed => ("uninstall", Done, Change),
            Self::RemovalFailed => ("uninstall", Failed, Notice),
            Self::Retained => ("retain", Done, Change),
        }
    }
}

impl JournalEntry {
    /// `message` must be masked.
    pub fn new(reason: Reason, message: impl Into<String>, time: Timestamp) -> Self {
        let message = shorten(&message.into(), MAX_MESSAGE);
        Self { time, reason, message, revision: 0, commit: String::new(), caller: None }
    }

    pub fn to_stored(&self) -> Entry {
        let (action, outcome, class) = self.reason.listing();
        Entry {
            time: self.time,
            class,
            reason: self.reason.to_string(),
            action: action.into(),
            outcome,
            message: self.message.clone(),
            revision: self.revision,
            commit: self.commit.clone(),
            caller: self.caller.clone(),
            repeats: None,
            unsent: None,
        }
    }

    /// With the commit that it is about, and with who has asked for a rollback.
    pub(super) fn completed_from(mut self, bundle: &BundleView) -> Self {
        let (wanted, running) = (&bundle.desired().commit, &bundle.last_deployed().commit);
        let of_revision = bundle.revision(Some(self.revision)).and_then(|each| each.origin.as_ref());
        let commit = match self.reason {
            _ if !self.commit.is_empty() => return self,
            Reason::Deployed
            | Reason::DeployFailed
            | Reason::AwaitingApproval
            | Reason::Approved
            | Reason::RetryRequested
            | Reason::OrderRefused
            | Reason::DeployRequested => wanted,
            Reason::RolledBack | Reason::RollbackFailed | Reason::VerificationFailed | Reason::Recovered => {
                of_revision.map_or(wanted, |origin| &origin.commit)
            }
            _ if running.is_empty() => wanted,
            _ => running,
        };
        self.commit.clone_from(commit);
        let controls = bundle.controls();
        if matches!(self.reason, Reason::RolledBack | Reason::RollbackFailed)
            && controls.rollback.as_ref().is_some_and(|request| request.from == self.revision)
        {
            self.caller = controls.callers.get(&Control::Rollback).cloned();
        }
        self
    }

    /// Adds it to the operations, if it is one. Returns whether it is news: a repeated failure is told only once.
    pub(super) fn add_to(&self, status: &mut DriftMonitorStatus, desired: &DriftMonitorSpec) -> bool {
        let (action, ..) = self.reason.listing();
        if !OPERATIONS.contains(&action) {
            return true;
        }
        let operation = Operation {
            time: format_time(self.time),
            action: action.into(),
            succeeded: !self.reason.is_failure(),
            message: self.message.clone(),
            revision: self.revision,
            commit: self.commit.clone(),
        };
        if self.reason == Reason::CorrectionFailed && desired.correct_drift.keep_fail_history {
            push(&mut status.failed_corrections, operation.clone());
        }
        let is_repeat = self.reason.is_failure()
            && status.operations.last().is_some_and(|last| last.message == self.message && last.commit == self.commit);
        if !is_repeat {
            push(&mut status.operations, operation);
        }
        !is_repeat
    }
}

fn push(operations: &mut Vec<Operation>, operation: Operation) {
    operations.reserve_exact(1);
    operations.push(operation);
    operations.drain(..operations.len().saturating_sub(MAX_OPERATIONS));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::drift_monitor::ROLLBACK;
    use crate::detect::finding::FindingId;
    use crate::lifecycle::controls::Controls;
    use crate::lifecycle::fixture::{Fixture, revision};

    #[test]
    fn a_rollback_has_the_commit_that_was_undone_and_who_has_asked_for_it() {
        let mut fixture = Fixture::listed();
        let mut bad = revision(2, "bad", None);
        bad.origin.as_mut().unwrap().commit = "bad".into();
        fixture.observe(vec![revision(1, "good", None), bad], None);
        fixture.desire(|spec| spec.commit = "next".into());
        let kim = Caller { user: "kim".into(), ..Caller::default() };
        fixture.bundle.set_controls(Controls::of(&kim.patch(&serde_json::json!({ROLLBACK: r#"{"from": 2}"#}))));
        let told = |reason, revision| {
            let entry = JournalEntry { revision, ..JournalEntry::new(reason, "", fixture.now.wall) };
            let entry = entry.completed_from(&fixture.bundle);
            (entry.commit, entry.caller)
        };
        assert_eq!(told(Reason::RolledBack, 2), ("bad".into(), Some(kim)));
        assert_eq!(told(Reason::RolledBack, 1).1, None);
        assert_eq!(told(Reason::Approved, 0), ("next".into(), None));
    }

    /// Renaming a variant would change what users filter by, and the docs list that.
    #[test]
    fn every_reason_and_finding_has_its_documented_name() {
        let docs = [
            include_str!("../../../docs/rollouts.md"),
            include_str!("../../../docs/observability.md"),
            include_str!("../../../docs/findings.md"),
        ]
        .concat();
        let names = Reason::ALL.iter().map(ToString::to_string).chain(FindingId::ALL.iter().map(|id| id.name().into()));
        assert_eq!(names.filter(|name| !docs.contains(&format!("`{name}`"))).collect::<Vec<_>>(), [""; 0]);
    }
}
