//! Gathers BundleDeployments by bundle, and a bundle's clusters by cause.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::jiff::Timestamp;
use kube::core::{Selector, SelectorExt};
use serde::Serialize;

use super::query::HubQuery;
use super::state::{HubState, Outcome, Verdict, drop_stale_conditions, judge};
use super::wire::{Cluster, Deployment, Metadata};
use controller_core::api::condition::format_time;
use controller_core::api::marks;
use controller_core::bundle::redact::shorten;

const CLUSTER: &str = "fleet.cattle.io/cluster";
const CLUSTER_NAMESPACE: &str = "fleet.cattle.io/cluster-namespace";
const LONGEST_MESSAGE: usize = 1000;

#[derive(Debug, Serialize)]
pub struct HubStatus {
    pub bundles: Vec<HubBundle>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct HubBundle {
    pub name: String,
    /// That of the Bundle.
    pub namespace: String,
    pub clusters: usize,
    pub ready: usize,
    /// The worst state first, and then the largest group.
    pub groups: Vec<HubGroup>,
}

/// Clusters with the same state, commit and cause.
#[derive(Debug, Serialize)]
pub struct HubGroup {
    pub state: HubState,
    /// What the manager has sent. The clusters run it if they are `ready`.
    pub commit: String,
    pub ready: bool,
    /// That of one cluster. The others' may differ in names and numbers.
    pub message: String,
    pub clusters: Vec<HubCluster>,
    #[serde(skip)]
    pub(super) outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HubCluster {
    /// Its cluster namespace, if no Cluster is known for that.
    pub name: String,
    pub last_check_in: Option<String>,
}

struct KnownCluster {
    metadata: Metadata,
    last_check_in: Option<Timestamp>,
}

/// State, outcome, commit and cause.
type GroupKey = (HubState, Outcome, String, String);

pub(super) struct Tally<'a> {
    query: &'a HubQuery,
    selector: Selector,
    now: Timestamp,
    /// By cluster namespace; one that has none yet, by `namespace/name`.
    clusters: HashMap<String, KnownCluster>,
    /// By name and namespace.
    bundles: BTreeMap<(String, String), BTreeMap<GroupKey, HubGroup>>,
    /// Those that the selector leaves out count too.
    pub sent: usize,
    warnings: Vec<String>,
}

impl<'a> Tally<'a> {
    pub fn new(query: &'a HubQuery, selector: Selector, now: Timestamp) -> Self {
        Self { query, selector, now, clusters: HashMap::new(), bundles: BTreeMap::new(), sent: 0, warnings: Vec::new() }
    }

    pub fn warn(&mut self, warning: String) {
        self.warnings.push(warning);
    }

    pub fn add_cluster(&mut self, Cluster { metadata, status }: Cluster) {
        let status = status.unwrap_or_default();
        let key = status.namespace.unwrap_or_else(|| format!("{}/{}", metadata.namespace, metadata.name));
        let last_check_in = status.agent.and_then(|agent| agent.last_seen?.parse().ok());
        self.clusters.insert(key, KnownCluster { metadata, last_check_in });
    }

    /// After all clusters.
    pub fn add_deployment(&mut self, mut deployment: Deployment) {
        let cluster = self.clusters.get(&deployment.metadata.namespace);
        drop_stale_conditions(&mut deployment, cluster.map(|cluster| &cluster.metadata));
        let metadata = &deployment.metadata;
        let label = |key| metadata.labels.get(key).map_or("", String::as_str);
        let namespace = label(marks::BUNDLE_NAMESPACE);
        if self.query.namespace.as_ref().is_some_and(|wanted| wanted != namespace) {
            return;
        }
        self.sent += 1;
        // The labels may have been copied from another cluster's, so the namespace must agree.
        let is_labelled = !label(CLUSTER).is_empty() && metadata.namespace.contains(&format!("-{}-", label(CLUSTER)));
        let by_label = || self.clusters.get(&format!("{}/{}", label(CLUSTER_NAMESPACE), label(CLUSTER)));
        let cluster = self.clusters.get(&metadata.namespace).or_else(|| by_label().filter(|_| is_labelled));
        if !self.selector.selects_all() {
            let mut labels = cluster.map(|cluster| cluster.metadata.labels.clone()).unwrap_or_default();
            labels.extend(metadata.labels.clone());
            if !self.selector.matches(&labels) {
                return;
            }
        }
        let name = match cluster {
            Some(cluster) => &cluster.metadata.name,
            None if is_labelled => label(CLUSTER),
            None => &metadata.namespace,
        };
        let last_check_in = cluster.and_then(|cluster| cluster.last_check_in);
        let Verdict { state, outcome, message } = judge(&deployment, self.is_silent(&deployment, last_check_in));
        let (commit, message) = (label(marks::COMMIT).to_owned(), shorten(&message, LONGEST_MESSAGE));
        let key = (state, outcome, commit.clone(), cause(&message, name));
        let member = HubCluster { name: name.into(), last_check_in: last_check_in.map(format_time) };
        let (ready, clusters, namespace) = (outcome == Outcome::Ready, Vec::new(), namespace.to_owned());
        let groups = self.bundles.entry((deployment.metadata.name, namespace)).or_default();
        groups
            .entry(key)
            .or_insert(HubGroup { state, commit, ready, message, clusters, outcome })
            .clusters
            .push(member);
    }

    /// An agent with no Cluster never checks in, so only one that has also never reported is known to be silent.
    fn is_silent(&self, Deployment { status, .. }: &Deployment, last_check_in: Option<Timestamp>) -> bool {
        let Some(last_check_in) = last_check_in else {
            return status.conditions.is_empty() && status.applied_deployment_id.is_empty();
        };
        let reports = status.conditions.iter().filter_map(|each| each.last_update_time.parse().ok());
        let last_heard = reports.fold(last_check_in, Timestamp::max);
        std::time::Duration::try_from(self.now.duration_since(last_heard))
            .is_ok_and(|silence| self.query.silent_after < silence)
    }

    pub fn finish(self) -> HubStatus {
        let bundle = |((name, namespace), groups): ((String, String), BTreeMap<GroupKey, HubGroup>)| {
            let mut groups: Vec<HubGroup> = groups.into_values().collect();
            groups.sort_by_key(|group| (group.state, std::cmp::Reverse(group.clusters.len())));
            for group in &mut groups {
                group.clusters.sort();
            }
            let clusters = groups.iter().map(|group| group.clusters.len()).sum();
            let ready = groups.iter().filter(|group| group.ready).map(|group| group.clusters.len()).sum();
            HubBundle { name, namespace, clusters, ready, groups }
        };
        HubStatus { bundles: self.bundles.into_iter().map(bundle).collect(), warnings: self.warnings }
    }
}

/// The message without what differs between clusters that share a fault: their names, numbers, and the random parts
/// of Pods' names, which have no vowel.
fn cause(message: &str, cluster: &str) -> String {
    let is_incidental = |word: &str| {
        word.contains(|each: char| each.is_ascii_digit())
            || (word.len() >= 5 && !word.contains(['a', 'e', 'i', 'o', 'u']))
    };
    let own: Vec<&str> = cluster.split(['-', '.']).collect();
    let words = message.split(|each: char| !each.is_alphanumeric());
    words.filter(|word| !word.is_empty() && !is_incidental(word) && !own.contains(word)).collect::<Vec<_>>().join(" ")
}
