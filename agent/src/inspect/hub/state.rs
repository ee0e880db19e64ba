//! Where one bundle stands on one cluster: from Mooring's report, or else from the fields that Fleet's agent writes too.

use controller_core::api::condition::{DEPLOYED, INSTALLED, MONITORED, PREPARED, READY, REHEARSED, ROLLOUT};
use controller_core::api::marks;
use controller_core::api::report::{AgentReport, Drift, HubState};

use super::turn::Turn;
use super::wire::{Cluster, Condition, Deployment};

const DRIFT_IN_MESSAGE: usize = 3;

/// What a state means for the version that the cluster was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Failed,
    Pending,
    Ready,
}

pub struct Verdict {
    pub state: HubState,
    pub(super) outcome: Outcome,
    pub message: String,
    /// A verdict on the version stands all the same, so this does not follow from the state.
    pub(super) is_silent: bool,
}

impl Verdict {
    pub(super) fn is_ready(&self) -> bool {
        self.outcome == Outcome::Ready
    }
}

/// A BundleDeployment, without what an agent that has since been replaced has left in its status.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    pub deployment: &'a Deployment,
    pub report: Option<&'a AgentReport>,
    /// Fleet's agent has written last, to the BundleDeployment or to its Cluster. It leaves Mooring's conditions there.
    pub is_fleets: bool,
}

impl<'a> Reading<'a> {
    pub fn of(deployment: &'a Deployment, cluster: Option<&Cluster>) -> Self {
        let last_write = |manager| {
            let writes =
                deployment.metadata.writes.iter().chain(cluster.into_iter().flat_map(|it| &it.metadata.writes));
            writes.filter(|each| each.manager == manager).map(|each| &each.time).max()
        };
        let is_fleets = last_write(marks::FLEET_MANAGER) > last_write(marks::OWN_MANAGER);
        Self { deployment, report: deployment.status.report.as_deref().filter(|_| !is_fleets), is_fleets }
    }

    /// The report, if it is about the version that the cluster was sent last.
    pub fn current_report(&self) -> Option<&'a AgentReport> {
        self.report.filter(|report| report.deployment_id == self.deployment.spec.deployment_id)
    }

    pub fn runs_what_was_sent(&self) -> bool {
        let by_fields = || self.is_applied() && self.failure(INSTALLED).is_none();
        self.current_report().map_or_else(by_fields, |report| report.runs)
    }

    pub fn is_prepared(&self) -> Option<bool> {
        self.condition(PREPARED).map(|condition| condition.status == "True")
    }

    pub fn judge(&self, turn: Turn, is_silent: bool) -> Verdict {
        let status = &self.deployment.status;
        let (state, message) = self.current_report().map_or_else(|| self.by_fields(), |report| self.by_report(report));
        let is_ready = self.is_applied() && status.ready && status.non_modified;
        let outcome = match state {
            HubState::RolledBack | HubState::Rejected => Outcome::Failed,
            HubState::Ready | HubState::Suspended | HubState::AwaitingWindow if is_ready && !is_silent => {
                Outcome::Ready
            }
            _ => Outcome::Pending,
        };
        let rehearsal = self.failure(REHEARSED).filter(|_| turn == Turn::Waits || !self.is_applied());
        let (state, message) = match state {
            _ if outcome == Outcome::Failed => return Verdict { state, outcome, message, is_silent },
            _ if let Some(why) = rehearsal => (HubState::RehearsalFailed, why.into()),
            HubState::Ready | HubState::Modified | HubState::OutOfSync if turn == Turn::Waits => {
                (HubState::OutOfSync, "its turn has not come".into())
            }
            HubState::Ready if turn == Turn::Unknown => {
                (state, "whether the wanted commit changes it here cannot be told yet".into())
            }
            _ => (state, message),
        };
        let (state, message) = match (is_silent, status.is_empty()) {
            (false, _) => (state, message),
            (true, true) => (HubState::Silent, "it has never reported".into()),
            (true, false) => (HubState::Silent, format!("{state} at its last report")),
        };
        Verdict { state, outcome, message, is_silent }
    }

    fn by_report(&self, report: &AgentReport) -> (HubState, String) {
        match report.state {
            HubState::WaitApplied if report.cause.is_empty() => self.why_unapplied(),
            HubState::Modified => (report.state, describe_drift(&report.drift, &report.cause)),
            state => (state, report.cause.clone()),
        }
    }

    /// For Fleet's agent, for an older Mooring, and until the agent has heard of the version.
    fn by_fields(&self) -> (HubState, String) {
        let (status, is_applied) = (&self.deployment.status, self.is_applied());
        let rollout = self.condition(ROLLOUT).filter(|_| self.report.is_none());
        let rollout = |state: HubState| Some((state, &*rollout.filter(|it| it.reason == state.to_string())?.message));
        // An agent that leaves `atomic` to Helm, as Fleet's does, has only Helm's words for a rollback.
        let is_helms_rollback = |why: &str| why.contains("has been rolled back due to");
        let verdict = self
            .failure(INSTALLED)
            .map(|why| (if is_helms_rollback(why) { HubState::RolledBack } else { HubState::Rejected }, why));
        let under_way = [
            HubState::AwaitingApproval,
            HubState::AwaitingWindow,
            HubState::Verifying,
            HubState::Testing,
            HubState::Soaking,
            HubState::Suspended,
        ];
        let is_halted = self.deployment.spec.paused || self.deployment.spec.off_schedule;
        let deploying = self.condition(DEPLOYED).filter(|each| each.status == "Unknown" && !is_applied && !is_halted);
        let why_not_ready = self.failure(MONITORED).or(self.failure(READY)).unwrap_or_default();
        // A verdict on an earlier version says nothing about this one.
        let found = (rollout(HubState::RolledBack).or(verdict).filter(|_| is_applied))
            .or(self.failure(DEPLOYED).map(|why| (HubState::ErrApplied, why)))
            .or_else(|| under_way.into_iter().find_map(rollout))
            .or(deploying.map(|each| (HubState::Deploying, &*each.message)));
        match found {
            Some((state, message)) => (state, message.into()),
            None if !is_applied => self.why_unapplied(),
            None if !status.ready => (HubState::NotReady, why_not_ready.into()),
            None if status.non_modified => (HubState::Ready, String::new()),
            None if status.modified.is_empty() => (HubState::Modified, why_not_ready.into()),
            None => {
                let drift: Vec<Drift> = status.modified.iter().map(Drift::of).collect();
                (HubState::Modified, describe_drift(&drift, ""))
            }
        }
    }

    fn why_unapplied(&self) -> (HubState, String) {
        let (state, message) = match &self.deployment.spec {
            spec if spec.paused => (HubState::Paused, "the manager has paused it"),
            spec if spec.deployment_id.is_empty() => (HubState::OutOfSync, "its turn has not come"),
            spec if spec.off_schedule => (HubState::Paused, "it is outside its schedule"),
            _ => (HubState::WaitApplied, "the agent has not deployed it yet"),
        };
        (state, message.into())
    }

    fn is_applied(&self) -> bool {
        let Deployment { spec, status, .. } = self.deployment;
        !spec.deployment_id.is_empty() && status.applied_deployment_id == spec.deployment_id
    }

    fn condition(&self, kind: &str) -> Option<&'a Condition> {
        let is_moorings = |each: &Condition| [ROLLOUT, PREPARED, REHEARSED].contains(&kind) || each.status == "Unknown";
        let found = self.deployment.status.conditions.iter().find(|each| each.kind == kind);
        found.filter(|each| !self.is_fleets || !is_moorings(each))
    }

    fn failure(&self, kind: &str) -> Option<&'a str> {
        self.condition(kind).filter(|each| each.status == "False").map(|each| &*each.message)
    }
}

/// `cause` says why it stays.
fn describe_drift(drift: &[Drift], cause: &str) -> String {
    let describe = |Drift { object, change, fields, authors }: &Drift| {
        let slash = if object.namespace.is_empty() { "" } else { "/" };
        let by = if authors.is_empty() { String::new() } else { format!(" by {}", authors.join(", ")) };
        let fields = if fields.is_empty() { String::new() } else { format!(": {}", fields.join(", ")) };
        format!("{} {}{slash}{} is {change}{by}{fields}", object.kind, object.namespace, object.name)
    };
    let more = drift.len().checked_sub(DRIFT_IN_MESSAGE).filter(|more| *more > 0).map(|more| format!("{more} more"));
    let cause = Some(cause.to_owned()).filter(|cause| !cause.is_empty());
    cause
        .into_iter()
        .chain(drift.iter().take(DRIFT_IN_MESSAGE).map(describe))
        .chain(more)
        .collect::<Vec<_>>()
        .join("; ")
}
