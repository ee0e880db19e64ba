//! What was done to a bundle: as Events, and as the last operations on its DriftMonitor.

use k8s_openapi::jiff::Timestamp;
use strum::{Display, VariantArray};

use crate::api::condition::format_time;
use crate::api::drift_monitor::{DriftMonitorSpec, DriftMonitorStatus, Operation};

const MAX_OPERATIONS: usize = 10;

/// The reason of an Event. Users filter by these names, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Display, VariantArray)]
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
    RemovalHeld,
    Removed,
    RemovalFailed,
    Retained,
}

#[derive(Debug, PartialEq)]
pub(super) struct JournalEntry {
    pub reason: Reason,
    pub message: String,
    pub revision: u32,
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
                    | Self::RemovalHeld
                    | Self::RolledBack
                    | Self::Retained
            )
    }

    fn is_failure(self) -> bool {
        matches!(self, Self::DeployFailed | Self::RollbackFailed | Self::CorrectionFailed | Self::RemovalFailed)
    }

    /// `None` for what is no operation.
    fn action(self) -> Option<&'static str> {
        match self {
            Self::Deployed | Self::DeployFailed => Some("deploy"),
            Self::Recovered => Some("recover"),
            Self::RolledBack | Self::RollbackFailed => Some("rollback"),
            Self::DriftCorrected | Self::CorrectionFailed => Some("correct"),
            Self::Pruned => Some("prune"),
            Self::Removed | Self::RemovalFailed => Some("uninstall"),
            Self::Suspended => Some("suspend"),
            Self::Resumed => Some("resume"),
            Self::Approved => Some("approve"),
            Self::VerificationFailed
            | Self::DriftDetected
            | Self::Fight
            | Self::Held
            | Self::AwaitingApproval
            | Self::RemovalHeld
            | Self::Retained => None,
        }
    }
}

impl JournalEntry {
    /// Adds it to the operations, if it is one. Returns whether it is news: a repeated failure is told only once.
    pub fn add_to(
        &self,
        status: &mut DriftMonitorStatus,
        desired: &DriftMonitorSpec,
        running_commit: &str,
        now: Timestamp,
    ) -> bool {
        let Some(action) = self.reason.action() else { return true };
        let is_deploy = matches!(self.reason, Reason::Deployed | Reason::DeployFailed);
        let operation = Operation {
            time: format_time(now),
            action: action.into(),
            succeeded: !self.reason.is_failure(),
            message: self.message.clone(),
            revision: self.revision,
            commit: if is_deploy { &desired.commit } else { running_commit }.into(),
        };
        if self.reason == Reason::CorrectionFailed && desired.correct_drift.keep_fail_history {
            push(&mut status.failed_corrections, operation.clone());
        }
        let is_repeat =
            self.reason.is_failure() && status.operations.last().is_some_and(|last| last.message == self.message);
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
    use crate::detect::finding::FindingId;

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
