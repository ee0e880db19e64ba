//! `hub status` and `hub wait`

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::inspect::{Hub, HubBundle, HubCluster, HubGroup, HubQuery, HubState, HubStatus};
use tokio::time::Instant;

use super::flags::{HubCommand, HubFlags};
use super::outcome::{Answer, Outcome};
use super::terminal::{self, Output, Progress, Terminal};
use super::text::{BAD, BOLD, Cell, FAINT, GOOD, Text, plain, styled};
use super::words::{ago, short_commit, state};

/// What fits one screen. JSON has everything.
const GROUPS_OF_ONE_BUNDLE: usize = 12;
const GROUPS_IN_OVERVIEW: usize = 2;
const NAMES_IN_STATUS: usize = 3;
const NAMES_AFTER_WAIT: usize = 20;
const LONGEST_CAUSE: usize = 300;

pub async fn run(flags: HubFlags) -> Outcome {
    let (hub, terminal) = (Hub::connect(&flags.access()).await?, Terminal::new(&Output { format: flags.format }));
    match &flags.command {
        HubCommand::Status { bundle, watch } => status(&hub, &flags.query(bundle.as_deref()), *watch, &terminal).await,
        HubCommand::Wait { bundle, commit, timeout } => {
            wait(&hub, &flags.query(Some(bundle)), commit.as_deref(), *timeout, &terminal).await
        }
    }
}

async fn status(hub: &Hub, query: &HubQuery, watch: bool, terminal: &Terminal) -> Outcome {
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

async fn wait(hub: &Hub, query: &HubQuery, commit: Option<&str>, timeout: Duration, terminal: &Terminal) -> Outcome {
    let progress = Progress::bar();
    let tell = |ready, total, message: &str| {
        progress.count(ready, total);
        progress.tell(message);
    };
    let report = hub.wait(query, commit, timeout, tell).await?;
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
    let headings = ["NAMESPACE", "BUNDLE", "READY", "COMMIT", "OLDEST CHECK-IN", "NOT READY"];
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

fn summary(namespace: &str, name: &str, groups: &[&HubGroup]) -> [Cell; 6] {
    let mut others = BTreeMap::<HubState, usize>::new();
    for group in groups.iter().filter(|group| !group.ready) {
        *others.entry(group.state).or_default() += group.clusters.len();
    }
    let total: usize = groups.iter().map(|group| group.clusters.len()).sum();
    let ready = total - others.values().sum::<usize>();
    let commits: BTreeSet<_> = groups.iter().map(|group| commit(group)).collect();
    let commits =
        if commits.len() > 2 { format!("{} commits", commits.len()) } else { Vec::from_iter(commits).join(",") };
    let others: Vec<_> = others.iter().map(|(state, count)| format!("{count} {state}")).collect();
    [
        plain(namespace),
        plain(name),
        styled(format!("{ready}/{total}"), if ready == total { GOOD } else { BAD }),
        plain(commits),
        oldest_check_in(groups.iter().flat_map(|group| &group.clusters)),
        plain(others.join(", ")),
    ]
}

fn detail(text: &mut Text, report: &HubStatus) {
    for HubBundle { name, namespace, ready, clusters, groups: all, .. } in &report.bundles {
        text.gap();
        let place = if namespace.is_empty() { String::new() } else { format!(" in {namespace}") };
        text.line([styled(name, BOLD), plain(format!("{place}: {ready} of {clusters} clusters ready"))]);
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
        [state(&group.state), plain(count), plain(commit(group)), oldest_check_in(&group.clusters), plain(names)]
    });
    text.table(["STATE", "COUNT", "COMMIT", "OLDEST CHECK-IN", "CLUSTERS"], rows);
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
    let names: Vec<&str> = clusters.iter().take(most).map(|cluster| &*cluster.name).collect();
    match clusters.len() - names.len() {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}

fn cause(group: &HubGroup) -> String {
    let cut = group.message.char_indices().nth(LONGEST_CAUSE);
    cut.map_or_else(|| group.message.clone(), |(at, _)| format!("{}…", &group.message[..at]))
}

fn commit(group: &HubGroup) -> String {
    if group.commit.is_empty() { "-".into() } else { short_commit(&group.commit) }
}

fn oldest_check_in<'a>(clusters: impl IntoIterator<Item = &'a HubCluster>) -> Cell {
    let oldest = clusters.into_iter().filter_map(|cluster| cluster.last_check_in.as_deref()).min();
    plain(oldest.map_or_else(|| "-".into(), ago))
}
