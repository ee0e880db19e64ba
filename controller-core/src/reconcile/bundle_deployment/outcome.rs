//! What a pass leaves behind: the bundle's outcome, and when the next pass is due.

use std::time::Duration;

use tokio::time::Instant;

use super::BundleDeploymentReconciler;
use crate::api::drift_monitor::{Rejected, SyncReport, SyncResult};
use crate::bundle::redact::{MAX_SHOWN, shorten};
use crate::deployer::deploy::Deployed;
use crate::deployer::error::{DeployError, Sequel};
use crate::monitor::state::{Backoff, BundleState, Outcome};
use crate::reconcile::journal::Reason;
use crate::reconcile::queue::Next;
use crate::reconcile::retry::backoff;

pub enum Ending {
    Halted,
    /// Nothing is to be deployed.
    AsItIs,
    Deployed {
        how: Deployed,
        revision: u32,
        kube_version: String,
    },
    /// For an event that will bring the next pass.
    Waiting(String),
    NotYet(Duration),
}

impl BundleDeploymentReconciler {
    pub(super) fn conclude(&self, result: Result<Ending, DeployError>) -> Next {
        let queues = &self.agent.queues;
        let mut state = self.bundle.state();
        let before = state.outcome.clone();
        let next = match result {
            Ok(Ending::NotYet(wait)) => return Next::After(wait),
            Ok(ending) => {
                self.succeed(&mut state, ending);
                Next::Done
            }
            Err(error) => self.fail(&mut state, &error),
        };
        // The outcome of a deployment that is no longer wanted says nothing about the one that is.
        if state.wish.deployment_id != self.deployment.spec.deployment_id {
            (state.outcome, state.backoff) = (Outcome::Open, None);
        }
        if matches!(state.outcome, Outcome::Done | Outcome::Rejected(_)) && !self.attempt.is_empty() {
            state.copied_generation = Some(self.deployment.spec.downstream_resources_generation);
        }
        let has_answered = answer_sync(&mut state);
        if state.is_release_stale || state.outcome != before {
            queues.drift.add(&self.bundle.name);
        }
        if !state.is_release_stale {
            queues.status.add(&self.bundle.name);
            queues.monitor.add_after(&self.bundle.name, Duration::from_millis(if has_answered { 0 } else { 200 }));
        }
        next
    }

    fn succeed(&self, state: &mut BundleState, ending: Ending) {
        let rejected = state
            .report
            .rejected
            .as_ref()
            .filter(|rejected| rejected.attempt.starts_with(&self.deployment.spec.deployment_id));
        let rejected = rejected.map(|rejected| Outcome::Rejected(rejected.message.clone()));
        state.outcome = match ending {
            Ending::Halted => rejected.unwrap_or(Outcome::Open),
            Ending::AsItIs => {
                // Unless the bundle is rejected, a request came after the decision, and has queued another pass.
                state.requested.take_if(|_| rejected.is_some());
                state.backoff = None;
                rejected.unwrap_or(Outcome::Done)
            }
            Ending::Waiting(reason) => Outcome::Waiting(reason),
            Ending::NotYet(_) => return,
            Ending::Deployed { how, revision, kube_version } => {
                let release = self.deployment.release();
                match how {
                    Deployed::Unchanged => {
                        tracing::info!(bundle = state.name, kube_version, "the chart renders as before");
                    }
                    Deployed::Installed => self.agent.journal.record(
                        state,
                        Reason::Deployed,
                        &format!("installed {}", release.at(revision)),
                        revision,
                    ),
                    Deployed::Upgraded => self.agent.journal.record(
                        state,
                        Reason::Deployed,
                        &format!("upgraded to {}", release.at(revision)),
                        revision,
                    ),
                }
                (state.requested, state.backoff, state.values_outdated, state.report.kube_version) =
                    (None, None, false, kube_version);
                Outcome::Done
            }
        };
    }

    fn fail(&self, state: &mut BundleState, error: &DeployError) -> Next {
        let message = shorten(&String::from(self.redactor.text(&error.to_string())), MAX_SHOWN);
        let sequel = error.sequel();
        if sequel != Sequel::Wait {
            self.agent.journal.record(state, Reason::DeployFailed, &message, 0);
        }
        if sequel == Sequel::Reject {
            // Without resolved inputs, the fault is found again at no cost.
            state.report.rejected = (!self.attempt.is_empty())
                .then(|| Rejected { attempt: self.attempt.clone(), message: message.clone() });
            (state.outcome, state.requested, state.backoff) = (Outcome::Rejected(message), None, None);
            return Next::Done;
        }
        let failures =
            state.backoff.as_ref().filter(|last| last.attempt == self.attempt).map_or(0, |last| last.failures) + 1;
        let wait = backoff(
            Duration::from_secs(1),
            failures,
            Duration::from_secs(if sequel == Sequel::Wait { 15 } else { 120 }),
        );
        state.backoff = Some(Backoff { attempt: self.attempt.clone(), failures, until: Instant::now() + wait });
        state.outcome = if sequel == Sequel::Wait { Outcome::Waiting(message) } else { Outcome::Retrying(message) };
        Next::After(wait)
    }
}

/// Tells an operator's sync how the deploy that it asked for has ended. Returns whether there was one.
fn answer_sync(state: &mut BundleState) -> bool {
    let failure = match &state.outcome {
        Outcome::Done if state.requested.is_some() => return false,
        Outcome::Done => None,
        Outcome::Open if !state.wish.paused => return false,
        Outcome::Open => Some("the bundle is paused".to_owned()),
        Outcome::Waiting(cause) | Outcome::Retrying(cause) | Outcome::Rejected(cause) => Some(cause.clone()),
    };
    let Some(id) = state.syncing.take() else { return false };
    let result = if failure.is_some() { "failed" } else { "done" };
    let step = SyncResult {
        object: None,
        action: "deploy".into(),
        result: result.into(),
        message: failure.clone().unwrap_or_default(),
    };
    state.report.sync =
        Some(SyncReport { id, succeeded: failure.is_none(), message: String::new(), results: vec![step] });
    true
}
