//! Asks the manager directly for a bundle that its watch no longer lists. Nothing is removed without that answer.

use std::time::Duration;

use super::admission::{Write, admit};
use super::context::Context;
use super::effect::{Job, JobId};
use super::time::Due;
use super::view::BundleView;

/// A rename, or a bundle that is made anew, arrives as a deletion followed by a creation.
const SETTLE: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(super) struct ProofMachine {
    due: Due,
    job: Option<JobId>,
}

pub(super) enum ProofMessage {
    Advance,
    Unlisted,
    /// The bundle is listed again, or proven gone.
    Resolved,
    /// The request has failed, or has found the bundle, which the watch is then about to tell too.
    Unproven,
}

impl ProofMachine {
    pub fn job(&self) -> Option<&JobId> {
        self.job.as_ref()
    }

    pub fn step(&mut self, message: &ProofMessage, bundle: &BundleView, cx: &mut Context<'_>) {
        match message {
            ProofMessage::Unlisted => self.due.by(cx.now.after(SETTLE)),
            ProofMessage::Resolved => *self = Self::default(),
            ProofMessage::Unproven => {
                self.job = None;
                self.due.failed(cx.now);
            }
            ProofMessage::Advance => {
                if admit(Write::Cleanup, cx).is_ok() && self.due.at.take_if(|at| cx.is_due(*at)).is_some() {
                    self.job = Some(cx.shared.start(bundle.name(), Job::Prove));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lifecycle::fixture::Fixture;
    use crate::lifecycle::shared::LinkState;

    /// Whether the manager is asked, so long after these messages.
    fn asks(fixture: &mut Fixture, messages: &[ProofMessage], after: Duration) -> bool {
        let mut machine = ProofMachine::default();
        for message in messages {
            fixture.with(|bundle, cx| machine.step(message, bundle, cx));
        }
        fixture.pass(after);
        fixture.with(|bundle, cx| machine.step(&ProofMessage::Advance, bundle, cx));
        matches!(fixture.take_job(), Some(Job::Prove))
    }

    #[test]
    fn the_manager_is_asked_once_the_bundle_has_stayed_away_and_only_while_it_is_heard() {
        let fixture = &mut Fixture::listed();
        assert!(asks(fixture, &[ProofMessage::Unlisted], SETTLE));
        assert!(!asks(fixture, &[ProofMessage::Unlisted], SETTLE / 2));
        assert!(!asks(fixture, &[ProofMessage::Unlisted, ProofMessage::Resolved], SETTLE));
        fixture.shared.link = LinkState::Down(None);
        assert!(!asks(fixture, &[ProofMessage::Unlisted], SETTLE));
    }
}
