//! The gate for a pipeline: enough clusters run the commit, and are ready.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use controller_core::api::names::is_commit;
use controller_core::api::report::HubState;
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use tokio::time::Instant;

use super::fleet::{Fleet, Member};
use super::query::HubQuery;
use super::read::{Freshness, Hub, may_pass};
use super::report::HubBundle;
use super::state::Outcome;
use super::turn::Turn;
use crate::inspect::error::{Cause, InspectError};

/// What ends a wait.
#[derive(Clone, Debug, Default)]
pub struct Goal {
    /// The start of a commit. Empty for whichever the manager is rolling out.
    pub commit: String,
    pub min_ready: MinReady,
    pub ignore_silent: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum MinReady {
    #[default]
    All,
    Percent(f64),
    Count(usize),
}

impl FromStr for MinReady {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = match text.strip_suffix('%') {
            Some(number) => number.trim().parse().ok().filter(|each| *each > 0.0 && *each <= 100.0).map(Self::Percent),
            None => text.parse().ok().filter(|count| *count > 0).map(Self::Count),
        };
        parsed.ok_or("write a share such as 95%, or a number of clusters above zero")
    }
}

impl MinReady {
    #[expect(clippy::cast_precision_loss, reason = "these are numbers of clusters")]
    fn is_met_by(self, ready: usize, total: usize) -> bool {
        ready > 0
            && match self {
                Self::All => ready == total,
                Self::Percent(percent) => ready as f64 * 100.0 >= percent * total as f64,
                Self::Count(count) => ready >= count,
            }
    }
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HubWaited {
    pub ready: bool,
    pub message: String,
    /// Those that count.
    pub clusters: usize,
    pub ready_clusters: usize,
    /// As last seen. Here a group is `ready` only at the commit that was asked for.
    pub bundles: Vec<HubBundle>,
    pub warnings: Vec<String>,
}

impl Hub {
    /// Until the query's bundle, which need not exist yet, has reached the goal.
    ///
    /// It gives up early once too many clusters have rolled the commit back or rejected it. `progress` is told how many
    /// clusters are ready, of how many, and what the others do.
    pub async fn wait(
        &self,
        query: &HubQuery,
        goal: &Goal,
        timeout: Duration,
        mut progress: impl FnMut(usize, usize, &str),
    ) -> Result<HubWaited, InspectError> {
        let (started, mut last) = (Instant::now(), HubWaited::default());
        loop {
            let (began, said) = (Instant::now(), last.message.clone());
            match self.check(query, goal).await {
                Ok((Outcome::Pending, seen)) => last = seen,
                Ok((_, seen)) => return Ok(seen),
                Err(error) if may_pass(&error) => last.message = error.to_string(),
                Err(error) => return Err(error.into()),
            }
            let Some(left) = timeout.checked_sub(started.elapsed()) else {
                if let Some(name) = query.bundle.as_ref().filter(|_| last.message == NOWHERE) {
                    last.message = self.no_bundle(name).await.to_string();
                }
                return Ok(HubWaited { message: format!("timed out: {}", last.message), ..last });
            };
            if last.message != said {
                progress(last.ready_clusters, last.clusters, &last.message);
            }
            _ = tokio::time::timeout(left, Self::rest(began)).await;
        }
    }

    /// The server's caches of two kinds need not agree, so an answer is read again.
    async fn check(&self, query: &HubQuery, goal: &Goal) -> Result<(Outcome, HubWaited), Cause> {
        let cached = judge(&self.read(query, Freshness::Cached).await?, query, goal, Timestamp::now());
        if cached.0 == Outcome::Pending {
            return Ok(cached);
        }
        Ok(judge(&self.read(query, Freshness::Latest).await?, query, goal, Timestamp::now()))
    }
}

const NOWHERE: &str = "no selected cluster has the bundle";

/// How the cluster stands to the commit, and the words for that.
fn outcome_at(member: &Member<'_>, commit: &str) -> (Outcome, String) {
    let state = member.verdict.state;
    if !is_commit(member.wanted_commit(), commit) {
        let has_it = member.own_commit().is_some_and(|own| is_commit(own, commit));
        return if has_it {
            (member.verdict.outcome, state.to_string())
        } else {
            (Outcome::Pending, "at another commit".into())
        };
    }
    match member.turn {
        Turn::Come => (member.verdict.outcome, state.to_string()),
        Turn::Unknown if member.verdict.is_ready() => (Outcome::Pending, "not known to have been sent it".into()),
        Turn::Unknown | Turn::Waits => (Outcome::Pending, state.to_string()),
    }
}

pub(super) fn judge(fleet: &Fleet, query: &HubQuery, goal: &Goal, now: Timestamp) -> (Outcome, HubWaited) {
    let rollouts = fleet.rollouts(query, now);
    let members: Vec<&Member<'_>> = rollouts.iter().flat_map(|rollout| &rollout.members).collect();
    // The manager creates a new bundle's BundleDeployments in batches.
    let unsent = if query.clusters.is_empty() {
        rollouts.iter().map(|rollout| rollout.unsent).sum()
    } else {
        query.clusters.iter().filter(|name| members.iter().all(|member| member.place.name != *name)).count()
    };
    let (silent, counted): (Vec<&Member<'_>>, Vec<_>) =
        members.iter().partition(|member| goal.ignore_silent && member.verdict.state == HubState::Silent);
    let (mut ready, mut failed, mut others) = (0, 0, BTreeMap::<String, usize>::new());
    for (outcome, words) in counted.iter().map(|member| outcome_at(member, &goal.commit)) {
        ready += usize::from(outcome == Outcome::Ready);
        failed += usize::from(outcome == Outcome::Failed);
        if outcome != Outcome::Ready {
            *others.entry(words).or_default() += 1;
        }
    }
    let total = counted.len() + unsent;
    let outcome = match goal.min_ready {
        enough if enough.is_met_by(ready, total) => Outcome::Ready,
        enough if failed > 0 && !enough.is_met_by(total - failed, total) => Outcome::Failed,
        _ => Outcome::Pending,
    };
    let mut parts = vec![format!("{ready} of {total} clusters ready")];
    parts.extend(others.iter().map(|(words, count)| format!("{count} {words}")));
    parts.extend((unsent > 0).then(|| format!("and the manager has yet to send it to {unsent}")));
    parts.extend((!silent.is_empty()).then(|| format!("not counting {} Silent", silent.len())));
    if let MinReady::Count(count) = goal.min_ready {
        parts.extend((count > total).then(|| format!("but --min-ready asks for {count} clusters")));
    }
    let is_ready = |member: &Member<'_>| outcome_at(member, &goal.commit).0 == Outcome::Ready;
    let seen = HubWaited {
        ready: outcome == Outcome::Ready,
        message: if members.is_empty() { NOWHERE.into() } else { parts.join(", ") },
        clusters: total,
        ready_clusters: ready,
        bundles: rollouts.iter().map(|rollout| rollout.summary_by(is_ready)).collect(),
        warnings: fleet.warnings(),
    };
    (outcome, seen)
}
