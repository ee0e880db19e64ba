//! Groups a bundle's clusters by cause.

use std::collections::BTreeMap;

use controller_core::api::condition::format_time;
use controller_core::api::report::HubState;
use controller_core::bundle::redact::shorten;
use serde::Serialize;

use super::fleet::{Member, Rollout};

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
    /// How many have a version that waits, and how many of those could deploy it with no link.
    pub waiting: usize,
    pub prepared: usize,
    /// The worst state first, and then the largest group.
    pub groups: Vec<HubGroup>,
}

/// Clusters with the same state, commits and cause.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HubGroup {
    pub state: HubState,
    /// The one that the manager is rolling out.
    pub commit: String,
    /// Empty if it is not known.
    pub running_commit: String,
    pub ready: bool,
    /// That of one cluster. The others' may differ in names and numbers.
    pub message: String,
    pub clusters: Vec<HubCluster>,
    /// What `approve --commit` takes for the version that the clusters were sent.
    #[serde(skip)]
    pub version: String,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HubCluster {
    /// Its cluster namespace, if no Cluster is known for that.
    pub name: String,
    pub last_check_in: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// Absent unless a version waits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prepared: Option<bool>,
    /// That of the Cluster.
    #[serde(skip)]
    pub namespace: String,
}

impl<'a> Rollout<'a> {
    pub fn summary(&self) -> HubBundle {
        self.summary_by(Member::is_ready)
    }

    pub(super) fn summary_by(&self, is_ready: impl Fn(&Member<'a>) -> bool) -> HubBundle {
        let mut groups = BTreeMap::new();
        for member in &self.members {
            let (state, ready, place) = (member.verdict.state, is_ready(member), member.place);
            let (commit, running) = (member.wanted_commit(), member.running_commit());
            let message = shorten(&member.verdict.message, LONGEST_MESSAGE);
            let version = if state == HubState::AwaitingApproval { member.version_name() } else { String::new() };
            let key = (state, ready, commit, running, version.clone(), cause(&message, place.name));
            let group = groups.entry(key).or_insert_with(|| HubGroup {
                state,
                commit: commit.into(),
                running_commit: running.into(),
                ready,
                message: message.clone(),
                clusters: Vec::new(),
                version,
            });
            group.clusters.push(HubCluster {
                name: place.name.into(),
                last_check_in: place.last_check_in.map(format_time),
                message,
                prepared: member.is_prepared(),
                namespace: place.namespace.into(),
            });
        }
        let mut groups: Vec<HubGroup> = groups.into_values().collect();
        groups.sort_by_key(|group| (group.state, std::cmp::Reverse(group.clusters.len())));
        let prepared = || self.members.iter().filter_map(Member::is_prepared);
        HubBundle {
            name: self.name.into(),
            namespace: self.namespace.into(),
            clusters: self.members.len(),
            ready: groups.iter().filter(|group| group.ready).map(|group| group.clusters.len()).sum(),
            waiting: prepared().count(),
            prepared: prepared().filter(|is_prepared| *is_prepared).count(),
            groups,
        }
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
