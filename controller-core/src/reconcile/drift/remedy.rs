//! Carrying out a plan: corrections under `DefaultRetry` and the limit on fights, and requests for a deploy.

use std::collections::HashMap;

use futures::{StreamExt, stream};
use serde_json::Value;

use super::DriftReconciler;
use super::batch::Batch;
use crate::api::keys::ObjectKey;
use crate::bundle::redact::shorten;
use crate::deployer::PARALLEL_REQUESTS;
use crate::deployer::correct::{Corrected, CorrectionError};
use crate::detect::finding::{Finding, Remediation};
use crate::detect::remedies::is_needed_first;
use crate::lifecycle::journal::Reason;
use crate::metrics::METRICS;
use crate::monitor::inventory::Blocker;
use crate::retry::Backoff;

/// `DefaultRetry` for a correction that fails: five attempts, five seconds apart.
const ATTEMPTS: u32 = 5;
const BETWEEN_ATTEMPTS: Backoff = Backoff::seconds(5, 5);

/// A finding, and the place of its object in the batch.
pub type LocatedFinding<'a> = (&'a Finding, usize);

impl Batch {
    pub(super) fn locate<'a>(&self, findings: &[&'a Finding]) -> Vec<LocatedFinding<'a>> {
        let places: HashMap<&ObjectKey, usize> =
            self.observed.objects.iter().enumerate().map(|(index, object)| (&object.key, index)).collect();
        findings.iter().filter_map(|finding| Some((*finding, *places.get(finding.object.as_ref()?)?))).collect()
    }
}

impl DriftReconciler<'_> {
    /// Asks the lifecycle for a deploy, and withdraws the permit for the rest of this pass.
    pub(super) fn request_deploy(&mut self, remediation: Remediation) {
        let permits = &mut self.order.permits;
        if remediation == Remediation::Rerender {
            permits.rerender = false;
            self.pass.request.get_or_insert(remediation);
            return;
        }
        (permits.restore, permits.redeploy, permits.correct_by_deploy) = (false, false, false);
        if !self.order.is_requested
            && let Err(at) = self.agent.fights.count_redeploy(&self.memory.release, self.order.now)
        {
            self.wake_at = Some(at);
            return;
        }
        self.pass.request = Some(remediation);
        // Helm is about to write every object.
        (permits.correct, permits.complete, permits.prune) = (false, false, false);
    }

    /// Leaves in `batch` each object as it is afterwards.
    pub(super) async fn correct_all(&mut self, batch: &mut Batch, findings: &[&Finding]) {
        let admitted = batch.locate(findings).into_iter().filter(|(finding, _)| self.is_due(finding));
        let (first, rest): (Vec<LocatedFinding<'_>>, Vec<LocatedFinding<'_>>) =
            admitted.partition(|(finding, _)| is_needed_first(finding));
        for stage in [first, rest] {
            for ((finding, index), result) in self.carry_out(batch, stage, false).await {
                if let Some(corrected) = self.conclude(batch, (finding, index), result) {
                    let object = &mut batch.observed.objects[index];
                    // The write's answer is the server's word on whatever still differs.
                    object.answer = corrected.live.clone().filter(|_| corrected.is_answer);
                    object.live = corrected.live;
                }
            }
        }
    }

    pub(super) async fn carry_out<'a>(
        &self,
        batch: &Batch,
        steps: Vec<LocatedFinding<'a>>,
        dry_run: bool,
    ) -> Vec<(LocatedFinding<'a>, Result<Corrected, CorrectionError>)> {
        let one = |step: LocatedFinding<'a>| async move {
            let (object, note) = (&batch.observed.objects[step.1], &batch.notes[step.1]);
            let desired = note.desired.and_then(|index| batch.wanted.objects.get(index)).unwrap_or(&Value::Null);
            let correction = self.examiner(&batch.wanted).correction(desired, object, dry_run);
            let result = match &object.live {
                None => correction.create().await,
                Some(_) if let Some((_, reason)) = self.protected.as_ref().filter(|(key, _)| *key == object.key) => {
                    Err(CorrectionError::Withheld(reason.clone()))
                }
                Some(live) if object.extra => correction.prune(live, &self.order.request).await,
                Some(live) => correction.patch(live, &self.order.request).await,
            };
            (step, result)
        };
        let work: Vec<_> = steps.into_iter().map(one).collect();
        stream::iter(work).buffered(PARALLEL_REQUESTS).collect().await
    }

    /// Whether the object may be corrected now.
    fn is_due(&mut self, finding: &Finding) -> bool {
        let Some((key, tracked)) =
            finding.object.as_ref().and_then(|key| Some((key, self.memory.inventory.get_mut(key)?)))
        else {
            return false;
        };
        let is_same_drift =
            tracked.drift().is_some_and(|before| before.id == finding.id && before.changed_by == finding.changed_by);
        match tracked.blocker.as_deref() {
            Some(Blocker::Failed { retry_at, .. }) if is_same_drift => {
                return retry_at.is_some_and(|due| due <= self.order.now);
            }
            Some(Blocker::Fight { retry_at }) if *retry_at > self.order.now => return false,
            _ => tracked.blocker = None,
        }
        let Err(retry_at) = self.agent.fights.count_correction(key, self.order.now) else { return true };
        tracked.blocker = Some(Box::new(Blocker::Fight { retry_at }));
        METRICS.correction("slowed");
        let rival = finding.authors().unwrap_or_else(|| "something".into());
        self.pass.notes.push((Reason::Fight, format!("{rival} keeps undoing the correction of {key}")));
        false
    }

    /// Keeps the account of one correction.
    pub(super) fn conclude(
        &mut self,
        batch: &Batch,
        (finding, index): LocatedFinding<'_>,
        result: Result<Corrected, CorrectionError>,
    ) -> Option<Corrected> {
        let object = &batch.observed.objects[index];
        let tracked = self.memory.inventory.get_mut(&object.key)?;
        let was_reported = tracked.drift().is_some();
        let earlier = tracked.blocker.take();
        let corrected = match result {
            Ok(corrected) => corrected,
            Err(error) => {
                let message = shorten(&String::from(batch.wanted.redactor.text(&error.to_string())), 1000);
                let attempts =
                    if let Some(Blocker::Failed { attempts, .. }) = earlier.as_deref() { attempts + 1 } else { 1 };
                let told = format!("{}: {message}", finding.title);
                let retry_at = (attempts < ATTEMPTS).then(|| self.order.now + BETWEEN_ATTEMPTS.delay(attempts));
                tracked.blocker = Some(Box::new(Blocker::Failed { message, attempts, retry_at }));
                METRICS.correction("failed");
                self.pass.notes.push((Reason::CorrectionFailed, told));
                return None;
            }
        };
        let by = finding.authors().map(|authors| format!(" by {authors}")).unwrap_or_default();
        let (reason, what) = match (&object.live, &corrected.undone) {
            _ if object.extra => (Reason::Pruned, "had left the bundle, and was deleted".to_owned()),
            (None, _) => (Reason::DriftCorrected, "was missing, and was created again".to_owned()),
            (Some(_), Some(_)) => (Reason::DriftCorrected, format!("was changed{by}, and was put back")),
            (Some(_), None) => return Some(corrected),
        };
        METRICS.correction("ok");
        if !was_reported {
            METRICS.correction_seconds.observe(batch.notes[index].since.elapsed().as_secs_f64());
        }
        self.pass.notes.push((reason, format!("{} {what}", object.key)));
        Some(corrected)
    }
}
