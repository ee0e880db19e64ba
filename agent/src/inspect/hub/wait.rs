//! The gate for a pipeline: every cluster runs the commit, and is ready.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use tokio::time::{Instant, timeout_at};

use super::query::HubQuery;
use super::state::Outcome;
use super::{Hub, HubBundle, HubGroup, HubStatus, fleet_kind, named, wire};
use crate::inspect::error::{Cause, InspectError};

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HubWaited {
    pub ready: bool,
    pub message: String,
    pub clusters: usize,
    pub ready_clusters: usize,
    /// As last seen. Here a group is `ready` only at the commit that was asked for.
    pub bundles: Vec<HubBundle>,
    pub warnings: Vec<String>,
}

impl Hub {
    /// Until every cluster of the query's bundle is ready, at a commit that starts with `commit`.
    ///
    /// The bundle need not exist yet. It gives up early if a cluster rolls that commit back or rejects it. `progress`
    /// is told how many clusters are ready, of how many, and what the others do.
    pub async fn wait(
        &self,
        query: &HubQuery,
        commit: Option<&str>,
        timeout: Duration,
        mut progress: impl FnMut(usize, usize, &str),
    ) -> Result<HubWaited, InspectError> {
        let (started, mut last) = (Instant::now(), HubWaited::default());
        let deadline = started.checked_add(timeout);
        loop {
            let (began, said) = (Instant::now(), last.message.clone());
            match self.check(query, commit.unwrap_or_default()).await {
                Ok((Outcome::Pending, seen)) => last = seen,
                Ok((_, seen)) => return Ok(seen),
                Err(error) if error.is_transient() || is_expired(&error) => last.message = error.to_string(),
                Err(error) => return Err(error.into()),
            }
            if started.elapsed() >= timeout {
                return Ok(HubWaited { message: format!("timed out: {}", last.message), ..last });
            }
            if last.message != said {
                progress(last.ready_clusters, last.clusters, &last.message);
            }
            match deadline {
                Some(deadline) => _ = timeout_at(deadline, Self::rest(began)).await,
                None => Self::rest(began).await,
            }
        }
    }

    async fn check(&self, query: &HubQuery, commit: &str) -> Result<(Outcome, HubWaited), Cause> {
        let tally = self.tally(query).await?;
        let sent = tally.sent;
        let (outcome, mut seen) = judge(tally.finish(), commit);
        let targets = if outcome == Outcome::Ready { self.targets(query, &mut seen.warnings).await? } else { 0 };
        let unsent = targets.saturating_sub(sent);
        if unsent > 0 {
            let message = format!("{}, and the manager has yet to send it to {unsent} more", seen.message);
            return Ok((
                Outcome::Pending,
                HubWaited { ready: false, message, clusters: seen.clusters + unsent, ..seen },
            ));
        }
        Ok((outcome, seen))
    }

    /// The manager creates a new bundle's BundleDeployments in batches, so only the Bundle knows how many are to come.
    async fn targets(&self, query: &HubQuery, warnings: &mut Vec<String>) -> Result<usize, Cause> {
        let mut targets = 0;
        let add = |wire::Bundle { metadata, status }| {
            if query.namespace.as_ref().is_none_or(|wanted| *wanted == metadata.namespace) {
                targets += status.and_then(|status| status.summary?.desired_ready).unwrap_or(0);
            }
        };
        match self.each(named(&fleet_kind("Bundle", "bundles"), query), add).await {
            // Without Fleet's manager there are no Bundles.
            Err(error) if error.code() == 404 => Ok(0),
            Err(error) if error.code() == 403 => {
                warnings.push(format!("clusters that have not been sent the bundle yet are not counted: {error}"));
                Ok(0)
            }
            listed => listed.map(|()| targets).map_err(Cause::during("list Bundles")),
        }
    }
}

/// The server has forgotten the list between two pages.
fn is_expired(error: &Cause) -> bool {
    matches!(error, Cause::Cluster { error, .. } if error.code() == 410)
}

pub(super) fn judge(HubStatus { mut bundles, warnings }: HubStatus, commit: &str) -> (Outcome, HubWaited) {
    let is_it = |group: &HubGroup| group.commit.to_ascii_lowercase().starts_with(&commit.to_ascii_lowercase());
    let (mut outcome, mut others) = (None, BTreeMap::<String, usize>::new());
    for bundle in &mut bundles {
        for group in &mut bundle.groups {
            let own = if is_it(group) { group.outcome } else { Outcome::Pending };
            outcome = Some(outcome.map_or(own, |worst: Outcome| worst.min(own)));
            if own != Outcome::Ready {
                let what = if is_it(group) { group.state.to_string() } else { "at another commit".into() };
                *others.entry(what).or_default() += group.clusters.len();
                bundle.ready -= if std::mem::take(&mut group.ready) { group.clusters.len() } else { 0 };
            }
        }
    }
    let clusters = bundles.iter().map(|bundle| bundle.clusters).sum();
    let ready_clusters = bundles.iter().map(|bundle| bundle.ready).sum();
    let mut parts = vec![format!("{ready_clusters} of {clusters} clusters ready")];
    parts.extend(others.iter().map(|(what, count)| format!("{count} {what}")));
    let message = if outcome.is_some() { parts.join(", ") } else { "no selected cluster has the bundle".into() };
    let ready = outcome == Some(Outcome::Ready);
    (outcome.unwrap_or(Outcome::Pending), HubWaited { ready, message, clusters, ready_clusters, bundles, warnings })
}
