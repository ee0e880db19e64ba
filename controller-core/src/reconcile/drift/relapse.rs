//! Looks for crashes in a revision that has been healthy and is still on trial, which its workloads may not show.

use std::time::Duration;

use super::DriftReconciler;
use crate::bundle::redact::MAX_SHOWN;
use crate::deployer::pods;
use crate::health::evidence::Evidence;
use crate::health::restarts::Restarts;
use crate::lifecycle::time::Moment;
use crate::monitor::inventory::Tracked;

const INTERVAL: Duration = Duration::from_secs(5);
/// Long enough for a verdict. A revision that cannot be undone may pass after that.
const CRASH_COUNTS_FOR: Duration = Duration::from_secs(30);

pub(super) struct Trial {
    restarts: Restarts,
    due: Moment,
    /// What it was, and until when it counts.
    crash: Option<(String, Moment)>,
}

impl DriftReconciler<'_> {
    pub(super) async fn look_for_relapse(&mut self) {
        let (now, verdicts) = (self.order.now, &mut self.pass.verdicts);
        // A Job is allowed its retries, and the Pods of a workload that was edited are not the revision's.
        let is_judged = |tracked: &Tracked| tracked.has_pods() && tracked.drift().is_none();
        let workloads = self.memory.inventory.iter().filter(|(key, tracked)| key.kind != "Job" && is_judged(tracked));
        let workloads: Vec<_> = workloads.map(|(key, _)| key).collect();
        if !self.order.is_on_trial || workloads.is_empty() {
            return self.memory.trial = None;
        }
        if self.memory.trial.is_none() && verdicts.ailment.is_some() {
            return;
        }
        let begin = || Box::new(Trial { restarts: Restarts::default(), due: now, crash: None });
        let trial = self.memory.trial.get_or_insert_with(begin);
        trial.crash.take_if(|(_, until)| *until <= now);
        if trial.due <= now {
            // Many workloads are looked at less often, so that this stays within a few requests a second.
            trial.due = now + INTERVAL.max(Duration::from_secs(workloads.len() as u64));
            for key in workloads {
                // A look that fails is made up for by the next.
                if let Ok(Some(cause)) = pods::relapse(&self.agent.cluster, key, &mut trial.restarts).await {
                    let cause = String::from(self.redactor.text(&cause).shorten(MAX_SHOWN));
                    trial.crash = Some((format!("{key} {cause}"), now + CRASH_COUNTS_FOR));
                }
            }
        }
        self.pass.again_at = self.pass.again_at.into_iter().chain([trial.due]).min();
        if let Some((crash, _)) = trial.crash.as_ref().filter(|_| verdicts.evidence < Evidence::Crashes) {
            (verdicts.complaint, verdicts.evidence) = (Some(crash.clone()), Evidence::Crashes);
        }
    }
}
