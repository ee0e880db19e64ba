//! The bundles of the benchmark, and the steps that it times. Each step ends on a watch, so waiting costs no CPU.

use std::collections::HashMap;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use e2e::cluster::Watch;
use e2e::kind::{BUNDLE_DEPLOYMENT, CONFIG_MAP};
use e2e::objects::{IMAGE, config_map, deployment, merged, secret, service};
use e2e::wait::pause;
use e2e::{Bundle, Site, World};
use serde_json::{Value, json};

use super::meter::settle;

const LIMIT: Duration = Duration::from_hours(1);
const WANTED: &str = "as deployed";
const EDITORS: usize = 8;

/// An agent on new clusters that has finished starting.
pub fn site(program: &Path) -> Site {
    let site = Site::builder().world(World::start()).program(program).usual_names().start();
    site.agent.wait_ready();
    settle(&site);
    site
}

/// The object that is edited.
fn settings(value: &str) -> Value {
    merged(config_map("settings", value), json!({"metadata": {"labels": {"bench": "edited"}}}))
}

/// Four objects each, half as charts and half as raw YAML. Their Contents are stored, but not their BundleDeployments.
pub fn bundles(site: &Site, count: u32) -> Vec<Bundle<'_>> {
    let bundle = |number: u32| {
        let mut bundle = site.bundle("bench");
        let password = secret("password", &[("password", &bundle.name)]);
        let objects = |value| [settings(value), password, deployment("web", IMAGE), service("web")];
        if number.is_multiple_of(2) {
            bundle.chart(objects("{{ .Values.value }}")).values(json!({"value": WANTED}));
        } else {
            bundle.manifests(objects(WANTED));
        }
        stored(bundle)
    };
    (0..count).map(bundle).collect()
}

pub fn large_bundle(site: &Site, objects: u32) -> Bundle<'_> {
    let mut bundle = site.bundle("large");
    let others = (1..objects).map(|number| config_map(&format!("other-{number}"), WANTED));
    bundle.manifests(others.chain([settings(WANTED)]));
    stored(bundle)
}

fn stored(mut bundle: Bundle) -> Bundle {
    bundle.correct_drift().site.upstream().ensure("", &bundle.content());
    bundle
}

/// The seconds from the first BundleDeployment until the manager is told that all are ready.
pub fn install(site: &Site, bundles: &[Bundle]) -> f64 {
    let watch = site.upstream().watch(BUNDLE_DEPLOYMENT, &site.cluster_namespace, "");
    let start = Instant::now();
    for bundle in bundles {
        bundle.apply_without_content();
    }
    let mut waiting: HashMap<_, _> = bundles.iter().map(|bundle| (bundle.name.as_str(), bundle)).collect();
    let last = watch.until_while(
        LIMIT,
        "all bundles are ready",
        || site.agent.assert_running(),
        |change| {
            if waiting.get(change.name()).is_some_and(|bundle| bundle.is_ready(&change.object["status"])) {
                waiting.remove(change.name());
            }
            waiting.is_empty()
        },
    );
    (last.seen - start).as_secs_f64()
}

/// Edits objects and sees them corrected.
pub struct Editor<'a> {
    site: &'a Site,
    watch: Watch,
}

impl<'a> Editor<'a> {
    pub fn new(site: &'a Site, bundles: usize) -> Self {
        let watch = site.downstream().watch(CONFIG_MAP, "", "bench=edited");
        for _ in 0..bundles {
            watch.until(LIMIT, "the watch has caught up", |_| true);
        }
        Self { site, watch }
    }

    /// The median of the seconds that one edit lasts, from just before it is sent.
    pub fn one_at_a_time<'b>(&self, bundles: impl Iterator<Item = &'b Bundle<'b>>) -> f64 {
        let time = |bundle| {
            // Far enough apart that no two are taken for a burst, or on one object for a fight.
            pause(Duration::from_secs(2));
            self.all_at_once(std::slice::from_ref(bundle))
        };
        let mut times: Vec<_> = bundles.map(time).collect();
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    }

    /// The seconds from the first edit to the last correction.
    pub fn all_at_once(&self, bundles: &[Bundle]) -> f64 {
        let start = Instant::now();
        edit(bundles);
        self.seconds_until_corrected(start, bundles.len())
    }

    /// The seconds from the start of the process to the correction of an edit that was made while it was stopped.
    pub fn across_a_restart(&self, bundle: &Bundle) -> f64 {
        self.site.agent.stop();
        edit(std::slice::from_ref(bundle));
        let start = Instant::now();
        self.site.agent.start();
        self.seconds_until_corrected(start, 1)
    }

    fn seconds_until_corrected(&self, start: Instant, edits: usize) -> f64 {
        // By namespace: whether the edit that was seen there is undone.
        let mut undone = HashMap::new();
        let agent_runs = || self.site.agent.assert_running();
        let last = self.watch.until_while(LIMIT, "all edits are corrected", agent_runs, |change| {
            let right = !change.deleted && change.object["data"]["value"] == WANTED;
            if !right || undone.contains_key(change.namespace()) {
                undone.insert(change.namespace().to_owned(), right);
            }
            undone.len() == edits && undone.values().all(|right| *right)
        });
        (last.seen - start).as_secs_f64()
    }
}

fn edit(bundles: &[Bundle]) {
    thread::scope(|scope| {
        for share in bundles.chunks(bundles.len().div_ceil(EDITORS)) {
            scope.spawn(move || share.iter().for_each(|bundle| bundle.edit_value("settings", "edited")));
        }
    });
}
