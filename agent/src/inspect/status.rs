//! What the agent last reported, for all bundles or for one.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use tokio::sync::Notify;

use super::agents::{AgentState, Inspector, Monitor};
use super::catalog::Catalog;
use super::error::InspectError;
use super::tree::Node;
use controller_core::api::condition::{
    HEALTHY, PREPARED, REHEARSED, ROLLOUT, SOURCE_ACCESSIBLE, STORED, SYNCED, format_time,
};
use controller_core::api::drift_monitor::{FindingReport, Health, HeldRemoval, SyncState};
use controller_core::cluster::resource::Kind;
use controller_core::cluster::watch::{self, Scope, Task, WatchEvent};
use controller_core::lifecycle::controls::Hold;

/// All bundles of one agent.
#[derive(Debug, Serialize)]
pub struct Overview {
    pub agent: AgentState,
    pub bundles: Vec<Summary>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub name: String,
    pub state: SyncState,
    pub health: Health,
    /// Why it is not in sync.
    pub message: String,
    /// Why it is not healthy.
    pub health_message: String,
    pub commit: String,
    /// What the manager asks for; it differs from `commit` until that is deployed.
    pub wanted_commit: String,
    pub release: String,
    pub correct_drift: bool,
    pub paused: bool,
    pub held_until: Option<String>,
    pub hold_reason: Option<String>,
    pub last_correction: Option<String>,
    /// Present while a version is on its way, held off or undone.
    pub rollout: Option<Step>,
    /// These two are present while a version waits.
    pub rehearsal: Option<Step>,
    pub preparation: Option<Step>,
    /// Present while the store cannot keep the version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub store: Option<Step>,
}

#[derive(Debug, Serialize)]
pub struct Step {
    pub state: String,
    pub message: String,
}

/// One bundle, with its findings and objects.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BundleReport {
    pub agent: AgentState,
    #[serde(flatten)]
    pub summary: Summary,
    pub findings: Vec<FindingReport>,
    pub held_removals: Vec<HeldRemoval>,
    pub objects: Vec<Node>,
    pub warnings: Vec<String>,
}

/// Tells when a status is worth reading again.
pub struct Changes {
    changed: Arc<Notify>,
    _watch: Task,
}

impl Changes {
    /// Returns after a DriftMonitor has changed, and now and then for what does not show in one.
    pub async fn next(&self) {
        let _ = tokio::time::timeout(Duration::from_secs(15), self.changed.notified()).await;
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

impl Summary {
    fn of(monitor: &Monitor) -> Self {
        let (spec, report) = (&monitor.spec, &monitor.report);
        let hold = monitor.controls.hold_at(Timestamp::now());
        let mut corrections = report.operations.iter().filter(|each| ["correct", "prune"].contains(&&*each.action));
        let (synced, of_hold) = (monitor.condition(SYNCED).message, hold.map(Hold::describe).unwrap_or_default());
        let step = |kind| {
            let condition = Some(monitor.condition(kind)).filter(|condition| !condition.reason.is_empty())?;
            Some(Step { state: condition.reason, message: condition.message })
        };
        Self {
            rollout: step(ROLLOUT),
            rehearsal: step(REHEARSED),
            preparation: step(PREPARED),
            store: step(STORED),
            name: monitor.name().into(),
            state: report.state,
            health: report.health,
            // The hold has fields of its own.
            message: synced.replace(&of_hold, "").replace("; ; ", "; ").trim_matches([';', ' ']).into(),
            health_message: monitor.condition(HEALTHY).message,
            commit: report.commit.clone(),
            wanted_commit: spec.commit.clone(),
            release: report.release.clone(),
            correct_drift: spec.correct_drift.enabled,
            paused: spec.paused,
            held_until: hold.map(|hold| format_time(hold.until)),
            hold_reason: hold.map(|hold| hold.reason.clone()),
            last_correction: corrections.rfind(|each| each.succeeded).map(|each| each.time.clone()),
        }
    }
}

impl Inspector {
    /// Reads only DriftMonitors and Leases. Where Fleet's agent runs, it examines each release instead.
    pub async fn overview(&self) -> Result<Overview, InspectError> {
        let Catalog { namespace, mut monitors, is_fleet } = self.catalog().await?;
        self.complete(&mut monitors).await;
        let mut warnings: Vec<String> = monitors.iter().filter_map(|monitor| monitor.caveat.clone()).collect();
        warnings.dedup();
        let agent = AgentState { is_fleet, ..self.agent_state(&namespace).await? };
        Ok(Overview { agent, bundles: monitors.iter().map(Summary::of).collect(), warnings })
    }

    /// Without the right to read Helm's records, it lists only the objects that the agent has reported.
    pub async fn status(&self, bundle: &str) -> Result<BundleReport, InspectError> {
        let mut monitor = self.entry(bundle).await?;
        self.complete(std::slice::from_mut(&mut monitor)).await;
        let source = Some(monitor.condition(SOURCE_ACCESSIBLE)).filter(|source| source.status == "False");
        let mut warnings =
            Vec::from_iter(source.map(|source| format!("the next deploy will fail: {}", source.message)));
        warnings.extend(monitor.caveat.clone());
        Ok(BundleReport {
            agent: AgentState { is_fleet: monitor.is_stand_in, ..self.agent_state(monitor.agent_namespace()).await? },
            summary: Summary::of(&monitor),
            objects: self.tree(&monitor, &mut warnings).await,
            findings: monitor.report.findings,
            held_removals: monitor.report.held_removals,
            warnings,
        })
    }

    /// Follows the agent's DriftMonitors, or one of them.
    pub fn changes(&self, agent: &AgentState, bundle: Option<&str>) -> Changes {
        let all = Scope::new(Kind::drift_monitors(), &agent.namespace);
        let scope = Scope { name: bundle.map(String::from), metadata_only: true, ..all };
        let changed = Arc::new(Notify::new());
        let sender = changed.clone();
        let handle = move |_: WatchEvent<'_>| sender.notify_one();
        Changes { changed, _watch: Task::spawn(watch::watch(self.client.clone(), scope, handle)) }
    }
}
