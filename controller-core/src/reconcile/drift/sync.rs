//! An operator's sync: correct now, also where correction is off, after a dry run of everything.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::batch::Batch;
use super::remedy::LocatedFinding;
use super::schedule::{Changes, Pending};
use super::{BATCH, DriftReconciler};
use crate::api::drift_monitor::{SyncReport, SyncRequest, SyncResult};
use crate::bundle::redact::shorten;
use crate::deployer::correct::CorrectionError;
use crate::detect::finding::{Finding, FindingId, Remediation};
use crate::detect::remedies::{Permits, Plan, is_needed_first, plan};
use crate::driftdetect::ObjectEvent;

/// More would not fit into a DriftMonitor.
const MAX_RESULTS: usize = 500;

impl DriftReconciler<'_> {
    pub(super) async fn answer_sync(&mut self) {
        let Some(request) = self.order.sync.take() else { return };
        self.protect_own_deployment().await;
        let (message, mut results) = self.sync(&request).await;
        let succeeded = message.is_empty() && results.iter().all(|each| each.result != "failed");
        results.sort_by_key(|each| each.result != "failed");
        results.truncate(MAX_RESULTS);
        self.pass.sync = Some(SyncReport { id: request.id, succeeded, message, results });
        self.memory.schedule.reconsider(true, true);
    }

    /// Why nothing was done, if so, and the results.
    async fn sync(&mut self, request: &SyncRequest) -> (String, Vec<SyncResult>) {
        let mut results = Vec::new();
        let mut plans = Vec::new();
        for batch in self.drifted_batches().await {
            let findings = self.detect(&batch).findings;
            let unreadable =
                batch.observed.objects.iter().filter_map(|object| Some((&object.key, object.error.clone()?)));
            results.extend(unreadable.map(|(key, message)| SyncResult {
                object: Some(key.clone()),
                action: "read".into(),
                result: "failed".into(),
                message,
            }));
            plans.push((batch, findings));
        }
        let permits = Permits { correct: true, prune: request.prune, ..Permits::default() };
        let mut stages: Vec<(&Batch, Vec<LocatedFinding<'_>>)> = Vec::new();
        for (batch, findings) in &plans {
            let Plan::Objects(steps) = plan(findings, permits) else { continue };
            results.extend(
                findings
                    .iter()
                    .filter(|finding| finding.id.is_out_of_sync() && !steps.contains(finding))
                    .filter_map(skipped),
            );
            let (first, rest) = batch.locate(&steps).into_iter().partition(|(finding, _)| is_needed_first(finding));
            stages.insert(0, (batch, first));
            stages.push((batch, rest));
        }
        let rehearsal = self.run_stages(&stages, true).await;
        if request.dry_run {
            return (String::new(), [rehearsal, results].concat());
        }
        if results.iter().chain(&rehearsal).any(|each| each.result == "failed") {
            return ("the dry run failed, so nothing was changed".into(), [rehearsal, results].concat());
        }
        (String::new(), [self.run_stages(&stages, false).await, results].concat())
    }

    /// Reads every object afresh, and keeps the batches in which something is wrong.
    async fn drifted_batches(&mut self) -> Vec<Batch> {
        let mut changes: Changes = BTreeMap::new();
        for (key, tracked) in &mut self.memory.inventory {
            tracked.seen.iter_mut().for_each(|seen| seen.digest = 0);
            changes.insert(key.clone(), Pending { change: ObjectEvent::Reread, since: Instant::now() });
        }
        self.list_in_bulk(&mut changes).await;
        let (mut changes, mut batches) = (changes.into_iter().peekable(), Vec::new());
        while changes.peek().is_some() {
            let batch = self.observe(changes.by_ref().take(BATCH).collect(), false).await;
            let detection = self.detect(&batch);
            batches.extend(
                (detection.error.is_some() || detection.findings.iter().any(|finding| finding.object.is_some()))
                    .then_some(batch),
            );
        }
        batches
    }

    async fn run_stages(&mut self, stages: &[(&Batch, Vec<LocatedFinding<'_>>)], dry_run: bool) -> Vec<SyncResult> {
        let creates_home = stages
            .iter()
            .flat_map(|(_, steps)| steps)
            .any(|(finding, _)| finding.id == FindingId::ObjectMissing && is_needed_first(finding));
        let mut results = Vec::new();
        for (batch, steps) in stages {
            for (step, result) in self.carry_out(batch, steps.clone(), dry_run).await {
                let failure = match &result {
                    // Its namespace or CRD does not exist until the real run.
                    Err(CorrectionError::Api(error)) if dry_run && creates_home && error.is_absent() => None,
                    Err(error) => Some(shorten(&String::from(batch.wanted.redactor.text(&error.to_string())), 500)),
                    Ok(_) => None,
                };
                results.push(SyncResult {
                    object: step.0.object.clone(),
                    action: step.0.remediation.map_or("", Remediation::name).into(),
                    result: if failure.is_some() {
                        "failed"
                    } else if dry_run {
                        "would do"
                    } else {
                        "done"
                    }
                    .into(),
                    message: failure.unwrap_or_default(),
                });
                if !dry_run {
                    self.conclude(batch, step, result);
                }
            }
        }
        results
    }
}

fn skipped(finding: &Finding) -> Option<SyncResult> {
    let message = match (finding.id, finding.remediation) {
        (_, Some(Remediation::Prune)) => "extra objects are deleted only with --prune",
        (FindingId::ObjectNotOwned | FindingId::ObjectExtra, _) if !finding.details.is_empty() => &finding.details,
        _ => "it is being deleted",
    };
    let action = if finding.id == FindingId::ObjectExtra { "prune" } else { "patch" };
    Some(SyncResult {
        object: Some(finding.object.clone()?),
        action: action.into(),
        result: "skipped".into(),
        message: message.into(),
    })
}
