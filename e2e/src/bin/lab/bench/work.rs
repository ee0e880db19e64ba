//! The bundles of the benchmark, and their deploy. It ends on a watch, so waiting costs no CPU.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use e2e::kind::BUNDLE_DEPLOYMENT;
use e2e::objects::{IMAGE, config_map, deployment, merged, secret, service};
use e2e::{Bundle, Site, SiteBuilder, World};
use serde_json::{Value, json};

use super::meter::Subject;

pub const LIMIT: Duration = Duration::from_hours(1);
pub const WANTED: &str = "as deployed";
pub const THIN_KBIT: u32 = 256;
pub const THIN_ROUND_TRIP: Duration = Duration::from_millis(600);

pub fn new_clusters() -> SiteBuilder {
    Site::builder().world(World::start()).usual_names()
}

/// An agent on new clusters that has finished starting.
pub fn site(program: &Path) -> Site {
    let site = new_clusters().program(program).start();
    site.agent.wait_ready();
    Subject::agent_of(&site).settle();
    site
}

/// The object that is edited, and that an upgrade changes.
pub fn settings(value: &str, version: &str) -> Value {
    let rest = json!({"metadata": {"labels": {"bench": "edited"}}, "data": {"version": version}});
    merged(config_map("settings", value), rest)
}

fn objects(settings: Value, password: &str) -> [Value; 4] {
    [settings, secret("password", &[("password", password)]), deployment("web", IMAGE), service("web")]
}

fn templates(password: &str) -> [Value; 4] {
    objects(settings("{{ .Values.value }}", "{{ .Values.version }}"), password)
}

pub fn values(version: u32) -> Value {
    json!({"value": WANTED, "version": version})
}

/// The folder of one chart with the same four objects, for those that can share one.
pub fn shared_chart(site: &Site) -> PathBuf {
    for (name, content) in &site.bundle("shared").chart(templates("shared")).files {
        site.files.write(&format!("app/{name}"), content);
    }
    site.files.join("app")
}

/// Their Contents are stored, but not their BundleDeployments.
pub fn bundles(site: &Site, count: u32) -> Vec<Bundle<'_>> {
    let mut bundles: Vec<_> = (0..count).map(|_| site.bundle("bench")).collect();
    set_version(&mut bundles, 1);
    bundles
}

/// Four objects each, half as charts and half as raw YAML.
pub fn set_version(bundles: &mut [Bundle], version: u32) {
    for (number, bundle) in bundles.iter_mut().enumerate() {
        let password = bundle.name.clone();
        if number.is_multiple_of(2) {
            bundle.chart(templates(&password)).values(values(version));
        } else {
            bundle.manifests(objects(settings(WANTED, &version.to_string()), &password));
        }
        store(bundle);
    }
}

pub fn store(bundle: &mut Bundle) {
    bundle.correct_drift().site.upstream().ensure("", &bundle.content());
}

/// The seconds from the first write of a BundleDeployment until the manager is told that all are ready.
pub fn deploy(site: &Site, bundles: &[Bundle]) -> f64 {
    deploy_each(site, bundles).last().copied().unwrap_or_default()
}

/// The same for each, in the order in which they get ready.
pub fn deploy_each(site: &Site, bundles: &[Bundle]) -> Vec<f64> {
    let watch = site.upstream().watch(BUNDLE_DEPLOYMENT, &site.cluster_namespace, "");
    let (start, mut times) = (Instant::now(), Vec::new());
    for bundle in bundles {
        bundle.apply_without_content();
    }
    let mut waiting: HashMap<_, _> = bundles.iter().map(|bundle| (bundle.name.as_str(), bundle)).collect();
    let agent_runs = || site.agent.assert_running();
    watch.until_while(LIMIT, "all bundles are ready", agent_runs, |change| {
        if waiting.get(change.name()).is_some_and(|bundle| bundle.is_ready(&change.object["status"])) {
            waiting.remove(change.name());
            times.push((change.seen - start).as_secs_f64());
        }
        waiting.is_empty()
    });
    times
}
