//! The manager's objects at one moment, and what they say of each bundle on each cluster.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use controller_core::api::marks;
use k8s_openapi::jiff::Timestamp;
use kube::core::SelectorExt;

use super::query::HubQuery;
use super::state::{Reading, Verdict};
use super::turn::{Partitions, Turn};
use super::wire::{Bundle, Cluster, ClusterGroup, Deployment, FleetObject};

const CLUSTER: &str = "fleet.cattle.io/cluster";
const CLUSTER_NAMESPACE: &str = "fleet.cattle.io/cluster-namespace";

/// The objects of one kind.
pub struct Objects<T> {
    /// By namespace and name.
    pub items: BTreeMap<(String, String), T>,
    /// Why they are not known, or may be out of date.
    pub problem: Option<String>,
}

impl<T> Default for Objects<T> {
    fn default() -> Self {
        Self { items: BTreeMap::new(), problem: None }
    }
}

impl<T: FleetObject> Objects<T> {
    pub fn insert(&mut self, object: T) {
        self.items.insert((object.metadata().namespace.clone(), object.metadata().name.clone()), object);
    }

    fn get(&self, namespace: &str, name: &str) -> Option<&T> {
        self.items.get(&(namespace.into(), name.into()))
    }
}

#[derive(Default)]
pub struct Fleet {
    pub(super) deployments: Objects<Deployment>,
    pub(super) clusters: Objects<Cluster>,
    pub(super) groups: Objects<ClusterGroup>,
    pub(super) bundles: Objects<Bundle>,
}

/// One bundle across the clusters that a query selects.
pub struct Rollout<'a> {
    pub name: &'a str,
    /// That of the Bundle.
    pub namespace: &'a str,
    /// By name.
    pub members: Vec<Member<'a>>,
    /// The names of its partitions, in the manager's order.
    pub partitions: Vec<&'a str>,
    /// How many clusters it targets that have no BundleDeployment yet, selected or not.
    pub unsent: usize,
}

/// One bundle on one cluster.
pub struct Member<'a> {
    pub place: Place<'a>,
    pub(super) reading: Reading<'a>,
    pub partition: Option<usize>,
    pub(super) turn: Turn,
    pub verdict: Verdict,
}

/// The cluster that a BundleDeployment is for.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    /// Its cluster namespace, if no Cluster is known for that.
    pub name: &'a str,
    /// That of the Cluster.
    pub namespace: &'a str,
    pub last_check_in: Option<Timestamp>,
    pub(super) cluster: Option<&'a Cluster>,
}

impl<'a> Place<'a> {
    pub(super) fn of(cluster: &'a Cluster) -> Self {
        let last_check_in = cluster.status.agent.as_ref().and_then(|agent| agent.last_seen.as_ref()?.parse().ok());
        Self {
            name: &cluster.metadata.name,
            namespace: &cluster.metadata.namespace,
            last_check_in,
            cluster: Some(cluster),
        }
    }
}

impl Fleet {
    pub fn warnings(&self) -> Vec<String> {
        let problems = [
            ("this may be out of date", &self.deployments.problem),
            ("check-ins are unknown", &self.clusters.problem),
            ("whose turn has come is unknown", &self.bundles.problem),
        ];
        problems.into_iter().filter_map(|(effect, cause)| Some(format!("{effect}: {}", cause.as_ref()?))).collect()
    }

    /// By name and namespace.
    pub fn rollouts(&self, query: &HubQuery, now: Timestamp) -> Vec<Rollout<'_>> {
        let with_home = self.clusters.items.values().filter_map(|each| Some((each.status.namespace.as_deref()?, each)));
        let by_home: HashMap<&str, &Cluster> = with_home.collect();
        let mut bundles = BTreeMap::<(&str, &str), Vec<(Place<'_>, &Deployment)>>::new();
        for deployment in self.deployments.items.values() {
            let (name, namespace) = (&deployment.metadata.name, deployment.metadata.label(marks::BUNDLE_NAMESPACE));
            if query.has_namespace(namespace) && query.bundle.as_ref().is_none_or(|wanted| wanted == name) {
                bundles.entry((name, namespace)).or_default().push((self.place(deployment, &by_home), deployment));
            }
        }
        let rollouts = bundles.into_iter().map(|(key, sent)| self.rollout(key, sent, query, now));
        rollouts.filter(|rollout| !rollout.members.is_empty()).collect()
    }

    fn place<'a>(&'a self, deployment: &'a Deployment, by_home: &HashMap<&str, &'a Cluster>) -> Place<'a> {
        let (metadata, label) = (&deployment.metadata, |key| deployment.metadata.label(key));
        // The labels may have been copied from another cluster's, so the namespace must agree.
        let is_labelled = !label(CLUSTER).is_empty() && metadata.namespace.contains(&format!("-{}-", label(CLUSTER)));
        let by_label = || self.clusters.get(label(CLUSTER_NAMESPACE), label(CLUSTER)).filter(|_| is_labelled);
        by_home.get(&*metadata.namespace).copied().or_else(by_label).map_or_else(
            || {
                let name = if is_labelled { label(CLUSTER) } else { &metadata.namespace };
                let namespace = label(if is_labelled { CLUSTER_NAMESPACE } else { marks::BUNDLE_NAMESPACE });
                Place { name, namespace, last_check_in: None, cluster: None }
            },
            Place::of,
        )
    }

    fn rollout<'a>(
        &'a self,
        (name, namespace): (&'a str, &'a str),
        mut sent: Vec<(Place<'a>, &'a Deployment)>,
        query: &HubQuery,
        now: Timestamp,
    ) -> Rollout<'a> {
        sent.sort_by_key(|(place, _)| place.name);
        let bundle = self.bundles.get(namespace, name);
        let partitions = Partitions::new(bundle, &self.groups, sent.len());
        let unsent = bundle.map_or(0, |bundle| bundle.status.summary.desired_ready.saturating_sub(sent.len()));
        let member = |(rank, (place, deployment)): (usize, (Place<'a>, &'a Deployment))| {
            let reading = Reading::of(deployment, place.cluster);
            let partition = partitions.find(rank, place);
            let turn = partitions.turn(partition, place, &reading);
            let verdict = reading.judge(turn, is_silent(deployment, place, query.silent_after, now));
            Member { place, reading, partition, turn, verdict }
        };
        let selected = sent.into_iter().enumerate().filter(|(_, (place, each))| is_selected(query, *place, each));
        Rollout { name, namespace, members: selected.map(member).collect(), partitions: partitions.names(), unsent }
    }
}

fn is_selected(query: &HubQuery, place: Place<'_>, deployment: &Deployment) -> bool {
    let labels = || {
        let of_cluster = place.cluster.into_iter().flat_map(|cluster| cluster.metadata.labels.clone());
        of_cluster.chain(deployment.metadata.labels.clone()).collect()
    };
    query.has_cluster(place.name) && (query.selector.selects_all() || query.selector.matches(&labels()))
}

/// An agent with no Cluster never checks in, so only one that has also never reported is known to be silent.
fn is_silent(Deployment { status, .. }: &Deployment, place: Place<'_>, limit: Duration, now: Timestamp) -> bool {
    let Some(last_check_in) = place.last_check_in else { return status.is_empty() };
    let reports = status.conditions.iter().filter_map(|each| each.last_update_time.parse().ok());
    is_too_long_ago(reports.fold(last_check_in, Timestamp::max), limit, now)
}

pub(super) fn is_too_long_ago(time: Timestamp, limit: Duration, now: Timestamp) -> bool {
    Duration::try_from(now.duration_since(time)).is_ok_and(|silence| limit < silence)
}

impl<'a> Member<'a> {
    /// The one that the manager is rolling out.
    pub fn wanted_commit(&self) -> &'a str {
        self.reading.deployment.metadata.commit()
    }

    /// The one that brought the version which this cluster was sent, if its agent says so.
    pub fn own_commit(&self) -> Option<&'a str> {
        let own = self.reading.current_report().map(|report| &*report.commit).filter(|commit| !commit.is_empty());
        // An agent that was away when its version came knows it only by a later commit.
        own.filter(|own| self.turn == Turn::Come || *own != self.wanted_commit())
    }

    /// Empty if it is not known.
    pub fn running_commit(&self) -> &'a str {
        let reported = self.reading.report.map_or("", |report| &report.running_commit);
        match self.turn {
            Turn::Come if self.reading.runs_what_was_sent() => self.wanted_commit(),
            Turn::Waits if reported == self.wanted_commit() => "",
            _ => reported,
        }
    }

    /// Whether it runs the manager's newest version, and is ready, for all that is known.
    pub fn is_ready(&self) -> bool {
        self.verdict.is_ready() && self.turn != Turn::Waits
    }

    /// `None` unless a version waits.
    pub fn is_prepared(&self) -> Option<bool> {
        self.reading.is_prepared()
    }

    /// What `approve --commit` takes for the version that this cluster was sent.
    pub fn version_name(&self) -> String {
        let wanted = Some(self.wanted_commit()).filter(|commit| self.turn == Turn::Come && !commit.is_empty());
        let tag = || controller_core::api::names::version_tag(&self.reading.deployment.spec.deployment_id);
        self.own_commit().or(wanted).map_or_else(tag, |commit| format!("{commit:.12}"))
    }

    pub fn orders(&self) -> &'a [controller_core::api::order::OrderOutcome] {
        self.reading.report.map_or(&[], |report| &report.orders)
    }
}
