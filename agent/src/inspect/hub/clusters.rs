//! Each cluster across its bundles.

use std::collections::BTreeMap;

use controller_core::api::condition::format_time;
use controller_core::api::marks;
use controller_core::api::report::{HubState, REPORT};
use k8s_openapi::jiff::Timestamp;
use kube::core::SelectorExt;
use serde::Serialize;

use super::fleet::{Fleet, Member, Place, Rollout, is_too_long_ago};
use super::query::HubQuery;

#[derive(Debug, Serialize)]
pub struct HubClusters {
    pub clusters: Vec<ClusterSummary>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterSummary {
    pub name: String,
    pub namespace: String,
    /// `mooring`, `fleet`, or empty if none has been heard from.
    pub agent: &'static str,
    /// Only Mooring reports the two versions.
    pub agent_version: String,
    pub kubernetes_version: String,
    pub last_check_in: Option<String>,
    pub silent: bool,
    pub bundles: usize,
    pub ready: usize,
    /// How many of the others are in each state.
    pub not_ready: BTreeMap<HubState, usize>,
}

impl Fleet {
    /// By namespace and name.
    pub fn clusters(&self, query: &HubQuery, now: Timestamp) -> Vec<ClusterSummary> {
        self.clusters_in(&self.rollouts(query, now), query, now)
    }

    /// The same, with the query's rollouts at hand.
    pub fn clusters_in(&self, rollouts: &[Rollout<'_>], query: &HubQuery, now: Timestamp) -> Vec<ClusterSummary> {
        let mut all = BTreeMap::<(&str, &str), (Place<'_>, Vec<&Member<'_>>)>::new();
        for cluster in self.clusters.items.values().filter(|each| query.selector.matches(&each.metadata.labels)) {
            let place = Place::of(cluster);
            if query.has_namespace(place.namespace) && query.has_cluster(place.name) {
                all.insert((place.namespace, place.name), (place, Vec::new()));
            }
        }
        for member in rollouts.iter().flat_map(|rollout| &rollout.members) {
            all.entry((member.place.namespace, member.place.name)).or_insert((member.place, Vec::new())).1.push(member);
        }
        all.into_values().map(|(place, members)| summarise(place, &members, query, now)).collect()
    }
}

fn summarise(place: Place<'_>, members: &[&Member<'_>], query: &HubQuery, now: Timestamp) -> ClusterSummary {
    let deployments = members.iter().map(|member| member.reading.deployment);
    let objects = place.cluster.map(|cluster| &cluster.metadata).into_iter().chain(deployments.map(|it| &it.metadata));
    let agents = objects.flat_map(|metadata| &metadata.writes).filter_map(|write| match &*write.manager {
        marks::FLEET_MANAGER => Some((&write.time, "fleet")),
        marks::OWN_MANAGER => Some((&write.time, "mooring")),
        _ => None,
    });
    let reports = members.iter().filter_map(|member| {
        let condition = member.reading.deployment.status.conditions.iter().find(|each| each.kind == REPORT)?;
        Some((&condition.last_update_time, member.reading.report?))
    });
    let report = reports.max_by_key(|(time, _)| *time).map(|(_, report)| report);
    let mut not_ready = BTreeMap::new();
    for member in members.iter().filter(|member| !member.is_ready()) {
        *not_ready.entry(member.verdict.state).or_default() += 1;
    }
    let is_heard = members.iter().any(|member| !member.verdict.is_silent);
    let has_checked_in = place.last_check_in.is_some_and(|time| !is_too_long_ago(time, query.silent_after, now));
    ClusterSummary {
        name: place.name.into(),
        namespace: place.namespace.into(),
        agent: agents.max().map_or("", |(_, agent)| agent),
        agent_version: report.map(|report| report.agent.clone()).unwrap_or_default(),
        kubernetes_version: report.map(|report| report.kubernetes.clone()).unwrap_or_default(),
        last_check_in: place.last_check_in.map(format_time),
        silent: !is_heard && !has_checked_in,
        bundles: members.len(),
        ready: members.len() - not_ready.values().sum::<usize>(),
        not_ready,
    }
}
