//! The agent's verdict on a bundle, reached by the command itself where no agent has reported one.

use futures::{StreamExt, stream};
use serde_json::Value;

use super::agents::{Inspector, Monitor};
use super::error::Cause;
use super::observe::Release;
use controller_core::api::condition::{Condition, HEALTHY, SYNCED};
use controller_core::api::drift_monitor::{DriftMonitorSpec, Health, SyncState, UnhealthyObject};
use controller_core::api::keys::ObjectKey;
use controller_core::cluster::downstream::Downstream;
use controller_core::detect::finding::{Finding, FindingId};
use controller_core::detect::{Detection, default_detectors, detect_all};
use controller_core::health::{HealthRules, HealthVerdict, Readiness};
use controller_core::monitor::examine;

/// Each has several requests under way.
pub(super) const PARALLEL_BUNDLES: usize = 4;

pub(super) struct Survey {
    pub release: Release,
    pub detection: Detection,
    pub judged: Vec<Judged>,
}

/// The health of one live object of the bundle.
pub(super) struct Judged {
    pub object: ObjectKey,
    /// Its messages are masked.
    pub verdict: HealthVerdict,
    pub is_ready_for_fleet: bool,
}

impl Survey {
    pub async fn take(cluster: &Downstream, monitor: &Monitor) -> Result<Self, Cause> {
        let mut release = Release::read(cluster, monitor).await?;
        release.examine(cluster, monitor).await;
        let mut detection = detect_all(&default_detectors(), &release.wanted, &release.observed);
        detection.findings.sort_by_key(|finding| finding.id);
        let mut judged = Vec::new();
        for object in release.observed.objects.iter().filter(|object| !object.extra) {
            let Some(live) = &object.live else { continue };
            let (mut verdict, is_ready_for_fleet) = judge(cluster, live, &monitor.spec).await;
            for message in &mut verdict.summary.message {
                *message = release.wanted.redactor.text(message).into();
            }
            judged.push(Judged { object: object.key.clone(), verdict, is_ready_for_fleet });
        }
        Ok(Self { release, detection, judged })
    }

    /// The worst first.
    fn unhealthy(&self) -> Vec<UnhealthyObject> {
        let is_lost = |each: &&Finding| matches!(each.id, FindingId::ObjectMissing | FindingId::ObjectNotOwned);
        let lost = self.detection.findings.iter().filter(is_lost).filter_map(|finding| finding.object.clone());
        let lost = lost.map(|object| UnhealthyObject {
            object,
            health: Health::Missing,
            message: "missing".into(),
            ready: None,
        });
        let ailing =
            self.judged.iter().filter(|each| each.verdict.health != Health::Healthy).map(|each| UnhealthyObject {
                object: each.object.clone(),
                health: each.verdict.health,
                message: each.verdict.describe(),
                ready: Some(each.verdict.is_ready()),
            });
        let mut all: Vec<UnhealthyObject> = lost.chain(ailing).collect();
        all.sort_by_key(|each| std::cmp::Reverse(each.health));
        all
    }

    fn report_in(&self, monitor: &mut Monitor) {
        let (report, Detection { findings, error }) = (&mut monitor.report, &self.detection);
        let drift = findings.iter().find(|finding| finding.id.is_out_of_sync());
        report.state = match drift.map(|finding| finding.id) {
            Some(FindingId::ReleaseFailed | FindingId::ReleaseStuck) => SyncState::Failed,
            Some(_) => SyncState::OutOfSync,
            None if error.is_some() => SyncState::Unknown,
            None => SyncState::Synced,
        };
        (report.findings, report.unhealthy) = (findings.iter().map(Finding::report).collect(), self.unhealthy());
        let worst = report.unhealthy.first();
        report.health = match self.release.baseline() {
            None => Health::Missing,
            Some(_) if error.is_some() => Health::Unknown,
            Some(_) => worst.map_or(Health::Healthy, |worst| worst.health),
        };
        let ailment = worst.map(|worst| format!("{} {}", worst.object, worst.message));
        report.conditions = vec![
            Condition::from_failure(SYNCED, drift.map(|finding| finding.title.as_str()).or(error.as_deref())),
            Condition::from_failure(HEALTHY, ailment.as_deref()),
        ];
    }
}

async fn judge(cluster: &Downstream, live: &Value, spec: &DriftMonitorSpec) -> (HealthVerdict, bool) {
    let by = async |readiness| {
        let mut rules = HealthRules::default();
        rules.readiness = readiness;
        examine::assess(cluster, live, spec, &rules).await
    };
    (by(Readiness::Health).await, by(Readiness::Fleet).await.is_ready())
}

impl Inspector {
    /// Gives each stand-in the report that no agent has written.
    pub(super) async fn complete(&self, monitors: &mut [Monitor]) {
        let Some(cluster) = &monitors.first().map(|first| self.cluster(first.agent_namespace())) else { return };
        let stand_ins = stream::iter(monitors.iter_mut().filter(|monitor| monitor.is_stand_in));
        let all = stand_ins.for_each_concurrent(PARALLEL_BUNDLES, |monitor| async move {
            match Survey::take(cluster, monitor).await {
                Ok(survey) => survey.report_in(monitor),
                Err(error) => {
                    monitor.report.conditions = vec![Condition::from_failure(SYNCED, Some(&error.to_string()))];
                }
            }
        });
        all.await;
    }
}
