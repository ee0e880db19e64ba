//! Thin links, stuck deploys and large objects. Each case gets a site whose agent has not been started.

use std::time::{Duration, Instant};
use std::{iter, slice, thread};

use e2e::cluster::UNPULLABLE;
use e2e::kind::{CONFIG_MAP, DEPLOYMENT, SECRET};
use e2e::objects::{IMAGE, config_map, deployment};
use e2e::troubles::{ALLOCATING, LOOPING, forge_record, with_variables};
use e2e::wait::pause;
use e2e::{Bundle, Site};
use serde_json::json;

use super::editor::Editor;
use super::meter::{Subject, number};
use super::rows::{LARGE, Row};
use super::table::{Figures, median};
use super::work::{self, WANTED};
use super::{Case, Options};

type Run = fn(&Site, &Options, &mut Figures);

/// The large bundle comes last, since the clusters keep what each case leaves.
pub const CASES: [(Case, Run); 7] = [
    (Case::Thin, thin),
    (Case::Keyed, keyed),
    (Case::Looping, looping),
    (Case::Forged, forged),
    (Case::Hungry, hungry),
    (Case::Waiting, waiting),
    (Case::Large, large),
];

fn start(site: &Site) -> Subject<'_> {
    site.agent.start();
    site.barrier();
    Subject::agent_of(site)
}

/// Its Content is stored.
fn small(site: &Site) -> Bundle<'_> {
    let mut bundle = site.bundle("small");
    work::store(bundle.manifests([work::settings(WANTED, "1")]));
    bundle
}

fn seconds_until_ready(bundle: &Bundle) -> f64 {
    work::deploy(bundle.site, slice::from_ref(bundle))
}

fn count_in_log(site: &Site, text: &str) -> f64 {
    number(site.agent.log().matches(text).count() as u64)
}

fn thin(site: &Site, _: &Options, figures: &mut Figures) {
    site.link.narrow(work::THIN_KBIT, work::THIN_ROUND_TRIP);
    start(site);
    let one = |_| {
        let mut bundle = small(site);
        work::store(
            bundle.file("noise.txt", iter::repeat_with(fastrand::alphanumeric).take(670_000).collect::<String>()),
        );
        bundle
    };
    let bundles: Vec<_> = (0..10).map(one).collect();
    // Those of the packed files, without the base64 around them.
    let bytes = bundles.iter().map(|bundle| bundle.content()["content"].as_str().map_or(0, str::len) * 3 / 4);
    let needed = number(bytes.sum::<usize>() as u64) / f64::from(work::THIN_KBIT * 125);
    let times = work::deploy_each(site, &bundles);
    figures.put(Row::ThinFirst, times[0]);
    figures.put(Row::ThinAll, times[9]);
    figures.put(Row::ThinOverhead, times[9] / needed);
    figures.put(Row::ThinLosses, count_in_log(site, "no contact with the manager"));
}

fn waiting(site: &Site, _: &Options, figures: &mut Figures) {
    let ((), peak) = start(site).with_peak_memory(|| {
        let mut stuck: Vec<_> = (0..50).map(|_| site.bundle("stuck")).collect();
        for bundle in &mut stuck {
            bundle.manifests([deployment("web", UNPULLABLE)]).options(json!({"helm": {"timeoutSeconds": 600}})).apply();
        }
        for bundle in &stuck {
            bundle.wait_object(DEPLOYMENT, "web", "it is there", |_| true);
        }
        figures.put(Row::WaitingOther, seconds_until_ready(&small(site)));
        work::store(stuck[0].manifests([deployment("web", IMAGE)]));
        figures.put(Row::WaitingFix, seconds_until_ready(&stuck[0]));
    });
    figures.put(Row::WaitingMemory, peak);
}

fn looping(site: &Site, _: &Options, figures: &mut Figures) {
    site.agent.set("MOORING_HELM_PROCESSES", "2");
    start(site);
    let (going, coming) = (small(site), small(site));
    going.deploy();
    for _ in 0..2 {
        site.bundle("looping").chart([config_map("settings", LOOPING)]).apply();
    }
    site.eventually("both render", || site.agent.children().len() >= 2);
    let start = Instant::now();
    going.delete();
    figures.put(Row::LoopingOther, seconds_until_ready(&coming));
    going.wait_gone(CONFIG_MAP, "settings");
    figures.put(Row::LoopingRemoval, start.elapsed().as_secs_f64());
}

fn keyed(site: &Site, _: &Options, figures: &mut Figures) {
    let subject = start(site);
    let neighbours: Vec<_> = (0..3).map(|_| small(site)).collect();
    work::deploy(site, &neighbours);
    let (editor, mut slowest) = (Editor::new(site), 0.0_f64);
    let [quarter, whole] = [3_500, 14_000].map(|count| {
        let mut bundle = site.bundle("keyed");
        bundle.manifests([with_variables("web", count)]).correct_drift().deploy();
        let correct = |neighbour| {
            pause(Duration::from_secs(2));
            let meter = subject.meter();
            bundle.edit(DEPLOYMENT, "web", &json!({"spec": {"minReadySeconds": 2}}));
            // The event is on its way to the agent by now.
            thread::sleep(Duration::from_millis(20));
            slowest = slowest.max(editor.all_at_once(slice::from_ref(neighbour)));
            bundle.wait_object(DEPLOYMENT, "web", "it is corrected", |live| live["spec"]["minReadySeconds"] == 1);
            pause(Duration::from_secs(2));
            meter.cpu_seconds()
        };
        median(neighbours.iter().map(correct).collect())
    });
    figures.put(Row::KeyedCpu, whole);
    figures.put(Row::KeyedGrowth, whole / quarter);
    figures.put(Row::KeyedNeighbour, slowest);
}

fn forged(site: &Site, _: &Options, figures: &mut Figures) {
    let (subject, bundle) = (start(site), small(site));
    bundle.deploy();
    let ((), peak) = subject.with_peak_memory(|| {
        (2..8).for_each(|revision| forge_record(&bundle, revision, 240));
        bundle.wait_false("Monitored", "more than the limit");
        pause(Duration::from_secs(5));
    });
    figures.put(Row::ForgedMemory, peak);
    // Or the agents of the later cases would read them too.
    for revision in 2..8 {
        bundle.delete_object(SECRET, &format!("sh.helm.release.v1.{}.v{revision}", bundle.release));
    }
}

fn hungry(site: &Site, _: &Options, figures: &mut Figures) {
    start(site);
    let (mut bundle, start) = (site.bundle("hungry"), Instant::now());
    bundle.chart([config_map("settings", ALLOCATING)]).apply().wait_false("Installed", "more memory than the limit");
    figures.put(Row::HungryTime, start.elapsed().as_secs_f64());
    // A retry would come after a second.
    pause(Duration::from_secs_f64(start.elapsed().as_secs_f64() + 2.0));
    figures.put(Row::HungryFailures, count_in_log(site, "DeployFailed"));
}

fn large(site: &Site, options: &Options, figures: &mut Figures) {
    let (subject, mut bundle, count) = (start(site), site.bundle("large"), options.bundles * LARGE);
    let others = (1..count).map(|number| config_map(&format!("other-{number}"), WANTED));
    work::store(bundle.manifests(others.chain([work::settings(WANTED, "1")])));
    let (seconds, peak) = subject.with_peak_memory(|| seconds_until_ready(&bundle));
    assert_eq!(bundle.status()["resourceCounts"]["ready"], count);
    figures.put(Row::LargeInstallTime, seconds);
    figures.put(Row::LargeMemory, peak);
    // They all hit one object, so they stay too few to be a fight.
    figures.put(Row::LargeEditTime, Editor::new(site).one_at_a_time(iter::repeat_n(&bundle, 3)));
}
