//! Whether a cluster has been sent the manager's newest version. The labels of a BundleDeployment do not say, since the
//! manager moves them on every cluster at once, and stages nothing beyond the first partition that is not available.

use controller_core::api::bundle_deployment::content_of;
use controller_core::api::marks;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};

use super::fleet::{Objects, Place};
use super::state::Reading;
use super::wire::{Bundle, BundleStatus, Cluster, ClusterGroup, Metadata, Partition, PartitionStatus, Summary};

/// Rancher's name for a cluster, which `clusterName` matches too.
const DISPLAY_NAME: &str = "management.cattle.io/cluster-display-name";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Turn {
    /// What it was sent is what the commit in its label asks for.
    Come,
    Waits,
    Unknown,
}

/// How the manager divides one bundle's clusters.
pub struct Partitions<'a> {
    bundle: Option<&'a Bundle>,
    groups: &'a Objects<ClusterGroup>,
    /// How many BundleDeployments there are.
    sent: usize,
    /// How many partitions the manager has staged the version in.
    reached: usize,
}

impl<'a> Partitions<'a> {
    pub fn new(bundle: Option<&'a Bundle>, groups: &'a Objects<ClusterGroup>, sent: usize) -> Self {
        Self { bundle, groups, sent, reached: bundle.map_or(0, |bundle| reached(&bundle.status)) }
    }

    fn statuses(&self) -> &'a [PartitionStatus] {
        self.bundle.map_or(&[], |bundle| &bundle.status.partitions)
    }

    fn declared(&self) -> &'a [Partition] {
        self.bundle.and_then(|bundle| bundle.spec.rollout_strategy.as_ref()).map_or(&[], |it| &it.partitions)
    }

    pub fn names(&self) -> Vec<&'a str> {
        self.statuses().iter().map(|partition| &*partition.name).collect()
    }

    /// The first partition with the cluster, which is at `rank` among the bundle's by name.
    pub fn find(&self, rank: usize, place: Place<'_>) -> Option<usize> {
        let (declared, statuses) = (self.declared(), self.statuses());
        if !declared.is_empty() {
            let cluster = place.cluster.filter(|_| declared.len() == statuses.len())?;
            return declared.iter().position(|partition| self.has(partition, cluster));
        }
        // The manager cuts the clusters' list, by name. One that has no BundleDeployment yet would shift the rest.
        let is_whole = statuses.len() == 1 || statuses.iter().map(|each| each.count).sum::<usize>() == self.sent;
        let mut end = 0;
        let holds_rank = |partition: &PartitionStatus| {
            end += partition.count;
            rank < end
        };
        statuses.iter().position(holds_rank).filter(|_| is_whole)
    }

    fn has(&self, partition: &Partition, Cluster { metadata, .. }: &Cluster) -> bool {
        let Partition { cluster_name, cluster_group, cluster_selector, cluster_group_selector } = partition;
        let is_its_group = |group: &ClusterGroup| {
            group.metadata.namespace == metadata.namespace
                && ["", &group.metadata.name].contains(&&**cluster_group)
                && cluster_group_selector.as_ref().is_none_or(|selector| selects(selector, &group.metadata))
                && group.spec.selector.as_ref().is_some_and(|selector| selects(selector, metadata))
        };
        let criteria = [
            (!cluster_name.is_empty())
                .then(|| [&metadata.name, metadata.label(DISPLAY_NAME)].contains(&&**cluster_name)),
            cluster_selector.as_ref().map(|selector| selects(selector, metadata)),
            (!cluster_group.is_empty() || cluster_group_selector.is_some())
                .then(|| self.groups.items.values().any(is_its_group)),
        ];
        criteria.contains(&Some(true)) && !criteria.contains(&Some(false))
    }

    pub fn turn(&self, partition: Option<usize>, place: Place<'_>, reading: &Reading<'_>) -> Turn {
        let (metadata, spec) = (&reading.deployment.metadata, &reading.deployment.spec);
        if spec.deployment_id.is_empty()
            || !["", &spec.deployment_id].contains(&&*spec.staged_deployment_id)
            || !["", content_of(&spec.deployment_id)].contains(&metadata.label(marks::CONTENT_NAME))
        {
            return Turn::Waits;
        }
        let came_with_it = reading.current_report().is_some_and(|report| report.commit == metadata.commit());
        let by_agent = if came_with_it { Turn::Come } else { Turn::Unknown };
        let Some(bundle) = self.bundle else {
            // Without Fleet's manager, nothing holds a version back.
            return if marks::is_of_manager(|key| metadata.label(key)) { by_agent } else { Turn::Come };
        };
        if !["", metadata.commit()].contains(&bundle.metadata.commit()) {
            return by_agent;
        }
        if bundle.status.observed_generation != bundle.metadata.generation {
            return Turn::Unknown;
        }
        if partition.is_some_and(|index| index < self.reached) || self.has_reached_all(bundle) {
            return Turn::Come;
        }
        let summary = partition.map_or(&bundle.status.summary, |index| &self.statuses()[index].summary);
        match summary.behind() {
            0 if self.reached == self.statuses().len() => Turn::Come,
            // Before 0.16, the manager counts a cluster that it has not reached as if it had the newest version.
            0 => by_agent,
            // The count may be down to this cluster's own deploy.
            _ if reading.deployment.status.applied_deployment_id != spec.deployment_id => Turn::Unknown,
            behind if behind >= summary.desired_ready || summary.names(place) => Turn::Waits,
            _ => Turn::Unknown,
        }
    }

    /// Declared partitions may leave a cluster out, which then never gets a version.
    fn has_reached_all(&self, bundle: &Bundle) -> bool {
        self.declared().is_empty() && self.reached > 0 && self.reached == bundle.status.partitions.len()
    }
}

/// The manager says whether it has stopped, but not where. A partition's own `unavailable` is of no use for that, since
/// it leaves out the clusters that have yet to be sent the version.
fn reached(status: &BundleStatus) -> usize {
    if status.unavailable_partitions <= status.max_unavailable_partitions {
        return status.partitions.len();
    }
    let is_unavailable = |(partition, _): &(&PartitionStatus, usize)| {
        partition.count.saturating_sub(partition.summary.ready + partition.summary.modified) > partition.max_unavailable
    };
    let last = status.partitions.iter().zip(1..).filter(is_unavailable).nth(status.max_unavailable_partitions);
    last.map_or(status.partitions.len().min(1), |(_, count)| count)
}

fn selects(selector: &LabelSelector, object: &Metadata) -> bool {
    Selector::try_from(selector.clone()).is_ok_and(|selector| selector.matches(&object.labels))
}

impl Summary {
    /// How many clusters have not applied the version that they should have.
    fn behind(&self) -> usize {
        self.pending + self.wait_applied + self.err_applied + self.out_of_sync
    }

    fn names(&self, place: Place<'_>) -> bool {
        let name = format!("{}/{}", place.namespace, place.name);
        let is_behind = |state: &str| ["WaitApplied", "ErrApplied", "OutOfSync"].contains(&state);
        self.non_ready_resources.iter().any(|each| each.name == name && is_behind(&each.bundle_state))
    }
}
