//! `hub status`, `hub clusters` and `hub wait`

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use crate::cli::outcome::{Answer, Outcome};
use crate::cli::terminal::{self, Progress, Terminal};
use crate::cli::text::{BAD, BOLD, Cell, FAINT, GOOD, Text, plain, styled};
use crate::cli::words::{some_of, state};
use crate::inspect::{ClusterSummary, Goal, Hub, HubBundle, HubCluster, HubGroup, HubQuery, HubState, HubStatus};
use crate::wording::{ago, short_commit};

/// What fits one screen. JSON has everything.
const GROUPS_OF_ONE_BUNDLE: usize = 12;
const GROUPS_IN_OVERVIEW: usize = 2;
const NAMES_IN_STATUS: usize = 3;
const NAMES_AFTER_WAIT: usize = 20;
const LONGEST_CAUSE: usize = 300;

pub async fn status(hub: &Hub, query: &HubQuery, watch: bool, terminal: &Terminal) -> Outcome {
    let describe = if query.bundle.is_some() { detail } else { overview };
    let mut last = None;
    loop {
        let began = Instant::now();
        match hub.status(query).await {
            Ok(report) => {
                let data = watch.then(|| serde_json::to_string(&report).unwrap_or_default());
                // A screen is also drawn for the ages on it.
                let is_drawn = watch && terminal.is_screen();
                if last.is_none() || data != last || is_drawn {
                    terminal.write(if last.is_some() || is_drawn { terminal.between_frames() } else { "" })?;
                    terminal.show(&report, |text| describe(text, &report))?;
                    terminal::warn(&report.warnings);
                }
                last = data;
            }
            Err(error) if last.is_none() => return Err(error.into()),
            Err(error) if last != Some(error.to_string()) => terminal::warn([&*last.insert(error.to_string())]),
            Err(_) => {}
        }
        if !watch || terminal.is_closed() {
            return Ok(Answer::Yes);
        }
        Hub::rest(began).await;
    }
}

pub async fn clusters(hub: &Hub, query: &HubQuery, terminal: &Terminal) -> Outcome {
    let report = hub.clusters(query).await?;
    let row = |cluster: &ClusterSummary| {
        let check_in = cluster.last_check_in.as_deref().map_or_else(|| "never".into(), ago);
        [
            plain(&cluster.namespace),
            plain(&cluster.name),
            plain(or_dash(format!("{} {}", cluster.agent, cluster.agent_version).trim())),
            plain(or_dash(&cluster.kubernetes_version)),
            if cluster.silent { styled(check_in, BAD) } else { plain(check_in) },
            share(cluster.ready, cluster.bundles),
            counts(&cluster.not_ready),
        ]
    };
    terminal.show(&report, |text| {
        if report.clusters.is_empty() {
            return text.say("No cluster is selected.");
        }
        let headings = ["NAMESPACE", "CLUSTER", "AGENT", "KUBERNETES", "CHECK-IN", "READY", "NOT READY"];
        text.table(headings, report.clusters.iter().map(row));
    })?;
    terminal::warn(&report.warnings);
    Ok(Answer::Yes)
}

pub async fn wait(hub: &Hub, query: &HubQuery, goal: &Goal, timeout: Duration, terminal: &Terminal) -> Outcome {
    let progress = Progress::bar();
    let tell = |ready, total, message: &str| {
        progress.count(ready, total);
        progress.tell(message);
    };
    let report = hub.wait(query, goal, timeout, tell).await?;
    drop(progress);
    let (verdict, style) = if report.ready { ("is ready", GOOD) } else { ("is not ready", BAD) };
    terminal.show(&report, |text| {
        let bundle = query.bundle.as_deref().unwrap_or_default();
        text.line([styled(format!("{bundle} {verdict}: "), style), plain(&report.message)]);
        let late: Vec<_> = report.bundles.iter().flat_map(|each| &each.groups).filter(|each| !each.ready).collect();
        groups(text, &late, NAMES_AFTER_WAIT);
    })?;
    terminal::warn(&report.warnings);
    Ok(report.ready.into())
}

fn overview(text: &mut Text, report: &HubStatus) {
    if report.bundles.is_empty() {
        return text.say("No cluster has a bundle that is selected.");
    }
    // Fleet makes a bundle for each cluster's agent, which would fill the screen.
    let is_agent = |bundle: &&HubBundle| bundle.name.starts_with("fleet-agent-") && bundle.clusters == 1;
    let (agents, bundles): (Vec<_>, Vec<_>) = report.bundles.iter().partition(is_agent);
    let mut rows: Vec<(&str, &str, Vec<&HubGroup>)> =
        bundles.iter().map(|bundle| (&*bundle.namespace, &*bundle.name, bundle.groups.iter().collect())).collect();
    for namespace in agents.iter().map(|agent| &*agent.namespace).collect::<BTreeSet<_>>() {
        let own = agents.iter().filter(|agent| agent.namespace == namespace);
        let mut groups: Vec<_> = own.flat_map(|agent| &agent.groups).collect();
        groups.sort_by_key(|group| group.state);
        rows.push((namespace, "fleet-agent-*", groups));
    }
    let headings = ["NAMESPACE", "BUNDLE", "READY", "PREPARED", "RUNS", "WANTED", "OLDEST CHECK-IN", "NOT READY"];
    text.table(headings, rows.iter().map(|(namespace, name, groups)| summary(namespace, name, groups)));

    let mut causes = Vec::new();
    for (_, name, groups) in &rows {
        causes.extend(groups.iter().filter(|group| !group.ready).take(GROUPS_IN_OVERVIEW).map(|group| {
            let cause = format!("{}: {}", names(&group.clusters, NAMES_IN_STATUS), cause(group));
            [styled(format!("{name}:"), BOLD), state(&group.state), plain(cause)]
        }));
    }
    if !causes.is_empty() {
        text.gap();
        text.columns(causes);
    }
}

fn summary(namespace: &str, name: &str, groups: &[&HubGroup]) -> [Cell; 8] {
    let mut others = BTreeMap::<HubState, usize>::new();
    for group in groups.iter().filter(|group| !group.ready) {
        *others.entry(group.state).or_default() += group.clusters.len();
    }
    let total: usize = groups.iter().map(|group| group.clusters.len()).sum();
    let ready = total - others.values().sum::<usize>();
    let commits = |of: fn(&HubGroup) -> &str| {
        let all: BTreeSet<_> = groups.iter().map(|group| commit(of(group))).collect();
        plain(if all.len() > 2 { format!("{} commits", all.len()) } else { Vec::from_iter(all).join(", ") })
    };
    [
        plain(namespace),
        plain(name),
        share(ready, total),
        prepared(groups.iter().flat_map(|group| &group.clusters)),
        commits(|group| &group.running_commit),
        commits(|group| &group.commit),
        oldest_check_in(groups.iter().flat_map(|group| &group.clusters)),
        counts(&others),
    ]
}

fn detail(text: &mut Text, report: &HubStatus) {
    for HubBundle { name, namespace, ready, clusters, waiting, prepared, groups: all } in &report.bundles {
        text.gap();
        let place = if namespace.is_empty() { String::new() } else { format!(" in {namespace}") };
        let prepared =
            if *waiting == 0 { String::new() } else { format!("; {prepared} of {waiting} that wait are prepared") };
        text.line([styled(name, BOLD), plain(format!("{place}: {ready} of {clusters} clusters ready{prepared}"))]);
        groups(text, &all.iter().collect::<Vec<_>>(), NAMES_IN_STATUS);
    }
}

fn groups(text: &mut Text, groups: &[&HubGroup], most_names: usize) {
    if groups.is_empty() {
        return;
    }
    // Every state gets a row before any gets a second.
    let mut seen = BTreeSet::new();
    let (mut shown, further): (Vec<&HubGroup>, Vec<_>) = groups.iter().partition(|group| seen.insert(group.state));
    let (fitting, hidden) = further.split_at(GROUPS_OF_ONE_BUNDLE.saturating_sub(shown.len()).min(further.len()));
    shown.extend(fitting);
    shown.sort_by_key(|group| group.state);

    text.gap();
    let rows = shown.iter().map(|group| {
        let (count, names) = (group.clusters.len().to_string(), names(&group.clusters, most_names));
        let (runs, wanted) = (plain(commit(&group.running_commit)), plain(commit(&group.commit)));
        [state(&group.state), plain(count), runs, wanted, oldest_check_in(&group.clusters), plain(names)]
    });
    text.table(["STATE", "COUNT", "RUNS", "WANTED", "OLDEST CHECK-IN", "CLUSTERS"], rows);
    let causes = shown.iter().filter(|group| !group.message.is_empty());
    let causes: Vec<_> = causes
        .map(|group| [state(&group.state), plain(format!("{}: {}", names(&group.clusters, 1), cause(group)))])
        .collect();
    if !causes.is_empty() {
        text.gap();
        text.columns(causes);
    }
    if !hidden.is_empty() {
        let clusters: usize = hidden.iter().map(|group| group.clusters.len()).sum();
        text.line([styled(format!("{clusters} more clusters have other causes; -o json lists all."), FAINT)]);
    }
}

fn names(clusters: &[HubCluster], most: usize) -> String {
    some_of(clusters.iter().map(|cluster| &*cluster.name), most)
}

fn cause(group: &HubGroup) -> String {
    let cut = group.message.char_indices().nth(LONGEST_CAUSE);
    cut.map_or_else(|| group.message.clone(), |(at, _)| format!("{}…", &group.message[..at]))
}

fn commit(commit: &str) -> String {
    short_commit(or_dash(commit))
}

fn or_dash(text: &str) -> &str {
    if text.is_empty() { "-" } else { text }
}

fn share(ready: usize, total: usize) -> Cell {
    styled(format!("{ready}/{total}"), if ready == total { GOOD } else { BAD })
}

fn counts(states: &BTreeMap<HubState, usize>) -> Cell {
    plain(states.iter().map(|(state, count)| format!("{count} {state}")).collect::<Vec<_>>().join(", "))
}

/// Of the clusters on which a version waits.
fn prepared<'a>(clusters: impl IntoIterator<Item = &'a HubCluster>) -> Cell {
    let waiting: Vec<bool> = clusters.into_iter().filter_map(|cluster| cluster.prepared).collect();
    let prepared = waiting.iter().filter(|is_prepared| **is_prepared).count();
    plain(if waiting.is_empty() { String::new() } else { format!("{prepared}/{}", waiting.len()) })
}

fn oldest_check_in<'a>(clusters: impl IntoIterator<Item = &'a HubCluster>) -> Cell {
    let oldest = clusters.into_iter().filter_map(|cluster| cluster.last_check_in.as_deref()).min();
    plain(oldest.map_or_else(|| "-".into(), ago))
}
