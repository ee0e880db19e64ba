//! The cases of a good day. Each that takes a program runs on new clusters, if it was asked for.

use std::collections::HashSet;
use std::iter;
use std::path::Path;
use std::time::{Duration, Instant};

use e2e::kind::{DEPLOYMENT, NAMESPACE, POD, SECRET};
use e2e::objects::{IMAGE, crd, namespace, pod, secret};
use e2e::wait::pause;
use e2e::{Bundle, Site, eventually_within};

use super::editor::Editor;
use super::meter::{Subject, number};
use super::rows::{MANY, Row};
use super::table::Figures;
use super::{Case, Options, TABLE, work};

const IDLE: Duration = Duration::from_secs(30);
const EDITS: usize = 11;
/// Time, peak memory, CPU and requests.
pub const INSTALL: [Row; 4] = [Row::InstallTime, Row::InstallMemory, Row::InstallCpu, Row::InstallRequests];
pub const UPGRADE: [Row; 4] = [Row::UpgradeTime, Row::UpgradeMemory, Row::UpgradeCpu, Row::UpgradeRequests];
pub const IDLING: [Row; 3] = [Row::IdleCpu, Row::IdleRequests, Row::IdleMemory];

pub fn table(program: &Path, options: &Options, figures: &mut Figures) {
    use Case::{Edit, Idle, Rebuild, Restart, Secrets, Storm, Upgrade};
    if !options.wants_any(&TABLE) {
        return;
    }
    let site = work::site(program);
    let (subject, mut bundles) = (Subject::agent_of(&site), work::bundles(&site, options.bundles));
    let meter = subject.meter();
    deploy(&subject, INSTALL, figures, || work::deploy(&site, &bundles));
    figures.put(Row::InstallBytes, meter.link_kib());
    if options.wants(Idle) {
        idle(&subject, IDLING, figures);
    }
    let editor = Editor::new(&site);
    if options.wants(Edit) {
        edit(&subject, &editor, &bundles, figures);
    }
    if options.wants(Storm) {
        let meter = subject.meter();
        figures.put(Row::StormTime, editor.all_at_once(&bundles));
        subject.settle();
        figures.put(Row::StormCpu, meter.cpu_seconds());
    }
    drop(editor);
    if options.wants(Upgrade) {
        work::set_version(&mut bundles, 2);
        deploy(&subject, UPGRADE, figures, || work::deploy(&site, &bundles));
    }
    if options.wants(Restart) {
        figures.put(Row::RestartTime, Editor::new(&site).across_a_restart(&bundles[bundles.len() / 2]));
        Subject::agent_of(&site).settle();
    }
    if options.wants(Secrets) {
        add_unrelated_secrets(&site);
        Subject::agent_of(&site).settle();
        figures.put(Row::SecretsMemory, Subject::agent_of(&site).memory_mib());
    }
    if options.wants(Rebuild) {
        figures.put(Row::StoreSize, store_kib(&site));
        figures.put(Row::RebuildTime, rebuild(&site, &bundles));
    }
}

/// The store's Secrets as JSON, with their metadata.
fn store_kib(site: &Site) -> f64 {
    let secrets = site.downstream().list(SECRET, &site.namespace, "mooring.dev/store");
    number(secrets.iter().map(|each| each.to_string().len() as u64).sum()) / 1024.0
}

/// The seconds from the agent's start, with no link and every namespace lost, until each Deployment is ready again.
fn rebuild(site: &Site, bundles: &[Bundle]) -> f64 {
    let cluster = site.downstream();
    site.agent.stop();
    site.link.cut();
    for bundle in bundles {
        cluster.delete(NAMESPACE, "", &bundle.namespace);
    }
    for bundle in bundles {
        eventually_within(work::LIMIT, "the namespace is gone", || {
            cluster.get(NAMESPACE, "", &bundle.namespace).is_none()
        });
    }
    let mut missing: HashSet<&str> = bundles.iter().map(|bundle| bundle.namespace.as_str()).collect();
    let (watch, start) = (cluster.watch(DEPLOYMENT, "", ""), Instant::now());
    site.agent.start();
    let agent_runs = || site.agent.assert_running();
    let last = watch.until_while(work::LIMIT, "all are rebuilt", agent_runs, |change| {
        if change.object["status"]["availableReplicas"] == 1 {
            missing.remove(change.namespace());
        }
        missing.is_empty()
    });
    (last.seen - start).as_secs_f64()
}

/// `work` gives its own seconds.
pub fn deploy(subject: &Subject, rows: [Row; 4], figures: &mut Figures, work: impl FnOnce() -> f64) {
    let meter = subject.meter();
    let (seconds, peak) = subject.with_peak_memory(|| {
        let seconds = work();
        subject.settle();
        seconds
    });
    for (row, value) in rows.into_iter().zip([seconds, peak, meter.cpu_seconds(), meter.requests()]) {
        figures.put(row, value);
    }
}

pub fn idle(subject: &Subject, [cpu, requests, memory]: [Row; 3], figures: &mut Figures) {
    let meter = subject.meter();
    pause(IDLE);
    figures.put(cpu, meter.cpu_seconds());
    figures.put(requests, meter.requests());
    figures.put(memory, subject.memory_mib());
}

pub fn edit(subject: &Subject, editor: &Editor, bundles: &[Bundle], figures: &mut Figures) {
    let (meter, edits) = (subject.meter(), EDITS.min(bundles.len()));
    figures.put(Row::EditTime, editor.one_at_a_time(bundles.iter().take(edits)));
    subject.settle();
    figures.put(Row::EditRequests, meter.requests_downstream() / number(edits as u64));
}

fn add_unrelated_secrets(site: &Site) {
    site.downstream().create("", &namespace("unrelated"));
    let megabyte: String = iter::repeat_with(fastrand::alphanumeric).take(1_000_000).collect();
    let mut object = secret("", &[("data", &megabyte)]);
    for number in 0..100 {
        object["metadata"]["name"] = format!("unrelated-{number}").into();
        site.downstream().create("unrelated", &object);
    }
}

pub fn many(program: &Path, options: &Options, figures: &mut Figures) {
    if !options.wants(Case::Many) {
        return;
    }
    let site = work::site(program);
    let (subject, bundles) = (Subject::agent_of(&site), work::bundles(&site, options.bundles * MANY));
    let meter = subject.meter();
    figures.put(Row::ManyTime, work::deploy(&site, &bundles));
    subject.settle();
    figures.put(Row::ManyCpu, meter.cpu_seconds());
    figures.put(Row::ManyRequests, meter.requests());
    pause(IDLE);
    figures.put(Row::ManyMemory, subject.memory_mib());
    figures.put(Row::ManyStoreSize, store_kib(&site));
    figures.put(Row::ManyEditTime, Editor::new(&site).one_at_a_time(bundles.iter().take(EDITS)));
}

pub fn crowded(program: &Path, options: &Options, figures: &mut Figures) {
    if !options.wants(Case::Crowded) {
        return;
    }
    let site = work::site(program);
    let (subject, bundles) = (Subject::agent_of(&site), work::bundles(&site, options.bundles));
    work::deploy(&site, &bundles);
    for number in 0..options.bundles * 3 {
        site.downstream().create("", &crd(&format!("group-{}.example.com", number / 10), &format!("Kind{number}")));
    }
    subject.settle();

    let (meter, start) = (subject.meter(), Instant::now());
    for bundle in bundles.iter().cycle().take_while(|_| start.elapsed() < IDLE) {
        site.downstream().create(&bundle.namespace, &pod("passing", IMAGE));
        pause(Duration::from_millis(100));
        bundle.delete_object(POD, "passing");
    }
    figures.put(Row::CrowdedCpu, meter.cpu_seconds());
    figures.put(Row::CrowdedRequests, meter.requests());
    figures.put(Row::CrowdedMemory, subject.memory_mib());
}
