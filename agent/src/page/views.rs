//! What each page shows.

use std::collections::BTreeMap;

use askama::Template;
use controller_core::api::condition::format_time;
use jiff::Timestamp;
use serde::Deserialize;

use super::next_step::{NextStep, Subject, next_step};
use crate::inspect::{ClusterSummary, Fleet, HubBundle, HubGroup, HubQuery, HubState, Member, Rollout};
use crate::wording::{ago, short_commit};

/// Up to so many cells have room for their names.
const NAMED_CELLS: usize = 48;
const NAMES_OF_A_CAUSE: usize = 12;
const MOST_CAUSES: usize = 40;
/// Fleet makes a bundle for each cluster's agent, which would fill the page.
const AGENTS: &str = "fleet-agent-";
/// In a path, for a bundle that has none.
const NO_WORKSPACE: &str = "-";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// Part of a name or a cause.
    pub q: String,
    pub state: String,
}

impl Filter {
    fn admits(&self, state: HubState, texts: &[&str]) -> bool {
        let wanted = self.q.trim().to_lowercase();
        (self.state.is_empty() || self.is_on(state))
            && (wanted.is_empty() || texts.iter().any(|text| text.to_lowercase().contains(&wanted)))
    }

    fn is_on(&self, state: HubState) -> bool {
        self.state == state.to_string()
    }

    fn choices(&self) -> impl Iterator<Item = (HubState, bool)> {
        HubState::ALL.iter().map(|state| (*state, self.is_on(*state)))
    }
}

pub struct Source<'a> {
    pub fleet: &'a Fleet,
    pub query: &'a HubQuery,
    pub filter: &'a Filter,
    pub now: Timestamp,
}

/// What every page has.
struct Frame<'a> {
    filter: &'a Filter,
    warnings: Vec<String>,
}

/// A state with its look. The mark tells it apart without colour.
#[derive(Clone, Copy)]
struct Badge {
    state: HubState,
    tone: &'static str,
    mark: char,
}

struct Share {
    badge: Badge,
    count: usize,
}

struct Cell {
    name: String,
    link: String,
    badge: Badge,
}

#[derive(Template)]
#[template(path = "overview.html")]
pub struct OverviewPage<'a> {
    frame: Frame<'a>,
    bundles: Vec<BundleRow>,
    cluster_shares: Vec<Share>,
    cells: Vec<Cell>,
}

struct BundleRow {
    name: String,
    workspace: String,
    link: String,
    shares: Vec<Share>,
    ready: usize,
    clusters: usize,
}

#[derive(Template)]
#[template(path = "bundle.html")]
pub struct BundlePage<'a> {
    frame: Frame<'a>,
    summary: HubBundle,
    wanted: String,
    shares: Vec<Share>,
    unsent: usize,
    partitions: Vec<(String, Vec<Cell>)>,
    is_named: bool,
    causes: Vec<Cause>,
    further_causes: usize,
}

struct Cause {
    badge: Badge,
    count: usize,
    runs: String,
    message: String,
    clusters: Vec<Cell>,
    next: Option<NextStep>,
}

#[derive(Template)]
#[template(path = "cluster.html")]
pub struct ClusterPage<'a> {
    frame: Frame<'a>,
    cluster: ClusterSummary,
    check_in: String,
    bundles: Vec<ClusterBundle>,
}

struct ClusterBundle {
    cell: Cell,
    runs: String,
    wanted: String,
    message: String,
    orders: Vec<String>,
    next: Option<NextStep>,
}

#[derive(Template)]
#[template(path = "absent.html")]
pub struct AbsentPage<'a> {
    frame: Frame<'a>,
}

impl<'a> Source<'a> {
    fn frame(&self) -> Frame<'a> {
        Frame { filter: self.filter, warnings: self.fleet.warnings() }
    }

    pub fn absent(&self) -> AbsentPage<'a> {
        AbsentPage { frame: self.frame() }
    }

    pub fn overview(&self) -> OverviewPage<'a> {
        let rollouts = self.fleet.rollouts(self.query, self.now);
        let mut rows = BTreeMap::<(&str, &str), Vec<&Member<'_>>>::new();
        for rollout in &rollouts {
            let admits = |each: &Member<'_>| {
                self.filter.admits(each.verdict.state, &[rollout.name, each.place.name, &each.verdict.message])
            };
            let is_agent = rollout.name.starts_with(AGENTS) && rollout.members.len() == 1 && self.filter.q.is_empty();
            if rollout.members.iter().any(admits) {
                let name = if is_agent { AGENTS } else { rollout.name };
                rows.entry((name, rollout.namespace)).or_default().extend(&rollout.members);
            }
        }
        let row = |((name, workspace), members): ((&str, &str), Vec<&Member<'_>>)| BundleRow {
            name: if name == AGENTS { format!("{AGENTS}*") } else { name.into() },
            workspace: workspace.into(),
            link: if name == AGENTS { format!("/?q={AGENTS}") } else { link("bundles", workspace, name) },
            shares: shares(members.iter().map(|member| member.verdict.state)),
            ready: members.iter().filter(|member| member.is_ready()).count(),
            clusters: members.len(),
        };
        let mut bundles: Vec<BundleRow> = rows.into_iter().map(row).collect();
        bundles.sort_by_key(|row| row.shares.first().map(|worst| worst.badge.state));

        let cell = |cluster: ClusterSummary| {
            let at_rest = if cluster.silent { HubState::Silent } else { HubState::Ready };
            let state = cluster.not_ready.keys().next().copied().unwrap_or(at_rest);
            let mut states = cluster.not_ready.keys().copied().chain([state]);
            states.any(|each| self.filter.admits(each, &[&cluster.name])).then(|| Cell {
                link: link("clusters", &cluster.namespace, &cluster.name),
                name: cluster.name,
                badge: badge(state),
            })
        };
        let cells: Vec<Cell> =
            self.fleet.clusters_in(&rollouts, self.query, self.now).into_iter().filter_map(cell).collect();
        let cluster_shares = shares(cells.iter().map(|cell| cell.badge.state));
        OverviewPage { frame: self.frame(), bundles, cluster_shares, cells }
    }

    pub fn bundle(&self, workspace: &str, name: &str) -> Option<BundlePage<'a>> {
        let query = HubQuery { bundle: Some(name.into()), ..self.query.clone() };
        let mut rollout =
            self.fleet.rollouts(&query, self.now).into_iter().find(|it| is_in(it.namespace, workspace))?;
        let (summary, shares) = (rollout.summary(), shares(rollout.members.iter().map(|each| each.verdict.state)));
        let wanted = rollout.members.first().map(|first| short_commit(first.wanted_commit())).unwrap_or_default();
        rollout
            .members
            .retain(|each| self.filter.admits(each.verdict.state, &[each.place.name, &each.verdict.message]));

        let mut groups = rollout.summary().groups;
        groups.retain(|group| !group.ready || !group.message.is_empty());
        Some(BundlePage {
            frame: self.frame(),
            summary,
            wanted,
            shares,
            unsent: rollout.unsent,
            partitions: partitions(&rollout),
            is_named: rollout.members.len() <= NAMED_CELLS,
            causes: groups.iter().take(MOST_CAUSES).map(|group| cause(&rollout, group)).collect(),
            further_causes: groups.len().saturating_sub(MOST_CAUSES),
        })
    }

    pub fn cluster(&self, workspace: &str, name: &str) -> Option<ClusterPage<'a>> {
        let query = HubQuery { clusters: vec![name.into()], ..self.query.clone() };
        let rollouts = self.fleet.rollouts(&query, self.now);
        let mut clusters = self.fleet.clusters_in(&rollouts, &query, self.now).into_iter();
        let cluster = clusters.find(|each| is_in(&each.namespace, workspace) && self.query.has_cluster(name))?;
        let mut bundles = Vec::new();
        for rollout in &rollouts {
            let is_shown = |member: &&Member<'_>| {
                member.place.namespace == cluster.namespace
                    && self.filter.admits(member.verdict.state, &[rollout.name, &member.verdict.message])
            };
            bundles.extend(rollout.members.iter().filter(is_shown).map(|member| on_cluster(rollout, member)));
        }
        bundles.sort_by_key(|each| each.cell.badge.state);
        let check_in = cluster.last_check_in.as_deref().map_or_else(|| "never".into(), ago);
        Some(ClusterPage { frame: self.frame(), cluster, check_in, bundles })
    }
}

fn partitions(rollout: &Rollout<'_>) -> Vec<(String, Vec<Cell>)> {
    let mut cells = BTreeMap::<usize, Vec<Cell>>::new();
    for Member { place, verdict, partition, .. } in &rollout.members {
        let link = link("clusters", place.namespace, place.name);
        let cell = Cell { name: place.name.into(), link, badge: badge(verdict.state) };
        cells.entry(partition.unwrap_or(usize::MAX)).or_default().push(cell);
    }
    let name = |index: usize| match rollout.partitions.get(index) {
        Some(&"") => format!("Partition {}", index + 1),
        Some(name) => (*name).into(),
        None if rollout.partitions.is_empty() => "All".into(),
        None => "In no known partition".into(),
    };
    cells.into_iter().map(|(index, cells)| (name(index), cells)).collect()
}

fn cause(rollout: &Rollout<'_>, group: &HubGroup) -> Cause {
    let clusters = group.clusters.iter().map(|cluster| &*cluster.name).collect();
    let subject = Subject { bundle: rollout.name, workspace: rollout.namespace, version: &group.version, clusters };
    let named = group.clusters.iter().take(NAMES_OF_A_CAUSE).map(|cluster| Cell {
        name: cluster.name.clone(),
        link: link("clusters", &cluster.namespace, &cluster.name),
        badge: badge(group.state),
    });
    Cause {
        badge: badge(group.state),
        count: group.clusters.len(),
        runs: short_commit(&group.running_commit),
        message: group.message.clone(),
        clusters: named.collect(),
        next: next_step(group.state, &subject),
    }
}

fn on_cluster(rollout: &Rollout<'_>, member: &Member<'_>) -> ClusterBundle {
    let (bundle, workspace, state) = (rollout.name, rollout.namespace, member.verdict.state);
    let subject = Subject { bundle, workspace, version: &member.version_name(), clusters: vec![member.place.name] };
    let orders = member.orders().iter().map(|order| {
        let colon = if order.message.is_empty() { "" } else { ": " };
        format!("{}, {}: {}{colon}{}", order.verb, ago(&format_time(order.time)), order.result, order.message)
    });
    ClusterBundle {
        cell: Cell { name: bundle.into(), link: link("bundles", workspace, bundle), badge: badge(state) },
        runs: short_commit(member.running_commit()),
        wanted: short_commit(member.wanted_commit()),
        message: member.verdict.message.clone(),
        orders: orders.collect(),
        next: next_step(state, &subject),
    }
}

/// The worst first.
fn shares(states: impl Iterator<Item = HubState>) -> Vec<Share> {
    let mut counts = BTreeMap::<HubState, usize>::new();
    states.for_each(|state| *counts.entry(state).or_default() += 1);
    counts.into_iter().map(|(state, count)| Share { badge: badge(state), count }).collect()
}

fn badge(state: HubState) -> Badge {
    let (tone, mark) = match state {
        HubState::RolledBack
        | HubState::Rejected
        | HubState::RehearsalFailed
        | HubState::ErrApplied
        | HubState::NotReady => ("bad", '×'),
        HubState::Silent => ("silent", '?'),
        HubState::Modified | HubState::AwaitingApproval | HubState::Suspended => ("attention", '!'),
        HubState::AwaitingWindow | HubState::Paused | HubState::OutOfSync => ("waiting", '–'),
        HubState::WaitApplied | HubState::Deploying | HubState::Verifying | HubState::Testing | HubState::Soaking => {
            ("busy", '›')
        }
        HubState::Ready => ("good", '✓'),
    };
    Badge { state, tone, mark }
}

/// Kubernetes allows nothing in a name or a label that a path would have to escape.
fn link(kind: &str, workspace: &str, name: &str) -> String {
    format!("/{kind}/{}/{name}", if workspace.is_empty() { NO_WORKSPACE } else { workspace })
}

fn is_in(namespace: &str, workspace: &str) -> bool {
    namespace == workspace || (namespace.is_empty() && workspace == NO_WORKSPACE)
}
