//! What was done to the bundles: their journals, and what only a DriftMonitor or Helm's storage knows.

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use super::agents::{Inspector, Monitor};
use super::error::{Cause, InspectError};
use controller_core::api::caller::Caller;
use controller_core::api::condition::format_time;
use controller_core::api::drift_monitor::Operation;
use controller_core::api::journal::{self, BundleJournal, Entry, EntryOutcome};
use controller_core::api::revision::Revision;
use controller_core::cluster::journals::DamagedJournal;
use controller_core::detect::release_state::has_run;

#[derive(Debug, Default, Serialize)]
pub struct History {
    /// Oldest first.
    pub operations: Vec<HistoryLine>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HistoryLine {
    pub bundle: String,
    /// Its time is that of the last occurrence.
    #[serde(flatten)]
    pub operation: Operation,
    pub outcome: EntryOutcome,
    /// That of its Event. Empty for what is not from the journal.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<Caller>,
    pub count: u32,
    pub first_time: String,
}

impl Inspector {
    /// Of one bundle, or of all that have a journal or a DriftMonitor.
    pub async fn history(&self, bundle: Option<&str>, since: Option<Timestamp>) -> Result<History, InspectError> {
        let mut history = match bundle {
            Some(bundle) => self.history_of(bundle).await?,
            None => self.history_of_all().await?,
        };
        let since = since.map(format_time).unwrap_or_default();
        history.operations.retain(|line| line.operation.time >= since);
        history.operations.sort_by(|one, other| one.operation.time.cmp(&other.operation.time));
        Ok(history)
    }

    async fn history_of(&self, bundle: &str) -> Result<History, Cause> {
        let mut history = History::default();
        let monitor = match self.entry(bundle).await {
            Ok(monitor) => monitor,
            // A journal outlives its bundle.
            Err(absent @ Cause::NoBundle { .. }) => {
                let Ok(namespace) = self.agent().await else { return Err(absent) };
                history.add_journal(self.cluster(&namespace).journal(bundle).await.ok().flatten().ok_or(absent)?);
                return Ok(history);
            }
            Err(error) => return Err(error),
        };
        let cluster = self.cluster(monitor.agent_namespace());
        match cluster.journal(bundle).await {
            Ok(found) => found.into_iter().for_each(|journal| history.add_journal(journal)),
            Err(error) => history.warnings.push(format!("the journal is left out: {error}")),
        }
        history.add_monitor(&monitor);
        match cluster.history(&monitor.spec.release).await {
            Ok(stored) => history.add_revisions(bundle, &stored.revisions()),
            Err(error) => history.warnings.push(format!("Helm's revisions are left out: {error}")),
        }
        Ok(history)
    }

    async fn history_of_all(&self) -> Result<History, Cause> {
        let (namespace, mut history) = (self.agent().await?, History::default());
        let read = self.cluster(&namespace).visit_journals(journal::SELECTOR, |each| history.add_journal(each)).await;
        history.warnings.extend(read.err().map(|error| format!("the journals are left out: {error}")));
        self.monitors(&namespace).await?.iter().for_each(|monitor| history.add_monitor(monitor));
        Ok(history)
    }
}

impl History {
    fn add_journal(&mut self, journal: Result<BundleJournal, DamagedJournal>) {
        match journal {
            Ok(BundleJournal { bundle, entries, .. }) => {
                self.operations.extend(entries.into_iter().map(|entry| HistoryLine::of_entry(&bundle, entry)));
            }
            Err(error) => self.warnings.push(error.to_string()),
        }
    }

    /// Its operations may be older than the journal, or a moment newer.
    fn add_monitor(&mut self, monitor: &Monitor) {
        let (bundle, report) = (monitor.name(), &monitor.report);
        let known: Vec<&HistoryLine> = self.operations.iter().filter(|line| line.bundle == bundle).collect();
        let failures = report.failed_corrections.iter().filter(|each| !report.operations.contains(each));
        let untold = failures.chain(&report.operations).filter(|each| !known.iter().any(|line| line.covers(each)));
        let untold: Vec<_> = untold.map(|each| HistoryLine::of_operation(bundle, each.clone())).collect();
        self.operations.extend(untold);
    }

    /// Those that someone else has made, or that a kill has kept out of the journal.
    fn add_revisions(&mut self, bundle: &str, revisions: &[Revision]) {
        let is_told = |revision: &&Revision| {
            self.operations.iter().map(|line| &line.operation).any(|each| match &*each.action {
                "deploy" => revision.is_original() && each.revision == revision.number,
                // It names the revision that was undone.
                "rollback" => revision.rollback && each.revision.checked_add(1) == Some(revision.number),
                _ => false,
            })
        };
        let untold = revisions.iter().filter(|revision| !is_told(revision) && !revision.phase.is_unfinished());
        let untold: Vec<_> = untold.map(|revision| HistoryLine::of_operation(bundle, as_operation(revision))).collect();
        self.operations.extend(untold);
    }
}

impl HistoryLine {
    fn of_entry(bundle: &str, entry: Entry) -> Self {
        let occurrences = entry.occurrences();
        let Entry { time, reason, action, outcome, message, revision, commit, caller, .. } = entry;
        let succeeded = outcome != EntryOutcome::Failed;
        Self {
            bundle: bundle.into(),
            operation: Operation { time: format_time(time), action, succeeded, message, revision, commit },
            outcome,
            reason,
            caller,
            count: occurrences.count,
            first_time: format_time(occurrences.since),
        }
    }

    fn of_operation(bundle: &str, operation: Operation) -> Self {
        Self {
            bundle: bundle.into(),
            outcome: if operation.succeeded { EntryOutcome::Done } else { EntryOutcome::Failed },
            reason: String::new(),
            caller: None,
            count: 1,
            first_time: operation.time.clone(),
            operation,
        }
    }

    fn covers(&self, other: &Operation) -> bool {
        self.operation.message == other.message && (&self.first_time..=&self.operation.time).contains(&&other.time)
    }
}

fn as_operation(revision: &Revision) -> Operation {
    let message = match (&revision.origin, revision.stamp()) {
        _ if revision.rollback => "a rollback",
        _ if revision.failure().is_some() => revision.failure().unwrap_or_default(),
        (None, _) => "made by hand, with helm",
        (_, None) => "made by Fleet's agent",
        _ => "made by this agent",
    };
    Operation {
        time: Timestamp::from_second(revision.written_at).map(format_time).unwrap_or_default(),
        action: "deploy".into(),
        succeeded: has_run(revision),
        message: message.into(),
        revision: revision.number,
        commit: revision.origin.as_ref().map(|origin| origin.commit.clone()).unwrap_or_default(),
    }
}
