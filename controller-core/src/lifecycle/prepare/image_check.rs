//! What a deploy knows of its images.

use crate::api::fingerprint::Fingerprint;
use crate::lifecycle::admission::Wait;
use crate::lifecycle::deploy::DeployPhase;
use crate::lifecycle::view::BundleView;

/// The answer of a round that began while the deploy waited for nothing else.
#[derive(Debug, PartialEq)]
pub struct ImageCheck {
    /// Of the version and its inputs, since `valuesFrom` may name an image too.
    pub subject: Fingerprint,
    /// Absent if the deploy may go ahead.
    pub obstacle: Option<String>,
}

impl BundleView {
    fn image_subject(&self) -> Fingerprint {
        Fingerprint::of(&(&self.desired().deployment_id, self.inputs().map(|inputs| &inputs.hash)))
    }

    /// The error is the cause, or empty while none is known.
    pub fn has_images(&self) -> Result<(), String> {
        let check = self.image_check().filter(|check| check.subject == self.image_subject());
        check.map_or(Some(String::new()), |check| check.obstacle.clone()).map_or(Ok(()), Err)
    }

    /// The subject of the check that the deploy waits for, if it does.
    pub(super) fn open_image_check(&self, phase: &DeployPhase) -> Option<Fingerprint> {
        let is_open = matches!(phase, DeployPhase::Waiting(Wait::Images { .. })) && self.has_images().is_err();
        is_open.then(|| self.image_subject())
    }

    /// A check holds only for the deploy that follows it at once, and for that deploy's retries.
    pub(super) fn expire_image_check(&mut self, phase: &DeployPhase) {
        let is_underway = matches!(
            phase,
            DeployPhase::Pending | DeployPhase::Retrying(_) | DeployPhase::Waiting(Wait::Images { .. } | Wait::Pace(_))
        );
        if !is_underway || self.desired().paused {
            self.forget_image_check();
        }
    }
}
