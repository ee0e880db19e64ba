//! What was done to a bundle: as Events, and as the last operations on its DriftMonitor.

use super::bundle::Bundle;
use super::context::Context;
use super::effect::Effect;
use crate::api::condition::format_time;
use crate::api::drift_monitor::Operation;
use crate::bundle::redact::shorten;

const MAX_OPERATIONS: usize = 10;

/// The reason of an Event.
#[derive(Clone, Copy, Debug, PartialEq)]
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

impl Reason {
    pub const ALL: [Self; 20] = [
        Self::Deployed,
        Self::DeployFailed,
        Self::VerificationFailed,
        Self::Recovered,
        Self::RolledBack,
        Self::RollbackFailed,
        Self::DriftDetected,
        Self::DriftCorrected,
        Self::CorrectionFailed,
        Self::Fight,
        Self::Pruned,
        Self::Held,
        Self::Resumed,
        Self::Suspended,
        Self::AwaitingApproval,
        Self::Approved,
        Self::RemovalHeld,
        Self::Removed,
        Self::RemovalFailed,
        Self::Retained,
    ];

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

impl Bundle {
    /// `message` must be masked. A repeated failure is told once, and keeps one place.
    pub(super) fn record(&mut self, reason: Reason, message: &str, revision: u32, cx: &mut Context<'_>) {
        let message = shorten(message, 1000);
        if let Some(action) = reason.action() {
            let operation = Operation {
                time: format_time(cx.now.wall),
                action: action.into(),
                succeeded: !reason.is_failure(),
                message: message.clone(),
                revision,
                commit: if action == "deploy" { &self.desired.commit } else { &self.report.commit }.clone(),
            };
            if reason == Reason::CorrectionFailed && self.desired.correct_drift.keep_fail_history {
                push(&mut self.report.failed_corrections, operation.clone());
            }
            if reason.is_failure() && self.report.operations.last().is_some_and(|last| last.message == message) {
                return;
            }
            push(&mut self.report.operations, operation);
        }
        cx.emit(Effect::Note(self.name.clone(), reason, message));
    }
}

fn push(operations: &mut Vec<Operation>, operation: Operation) {
    operations.reserve_exact(1);
    operations.push(operation);
    operations.drain(..operations.len().saturating_sub(MAX_OPERATIONS));
}
