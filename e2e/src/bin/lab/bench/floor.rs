//! The least that the work costs while `helm` writes the releases: its runs alone, as many at once as the agent has.

use std::path::Path;
use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use e2e::{Site, Tool};

use super::rows::Row;
use super::table::Figures;
use super::{Options, work};

pub fn run(options: &Options, figures: &mut Figures) {
    let site = work::new_clusters().build();
    let chart = work::shared_chart(&site);
    let install = ["install", "--create-namespace"];
    figures.put(Row::InstallTime, for_all(&site, &chart, options.bundles, &install, 1));
    let upgrade = ["upgrade", "--reset-values", "--history-max=2"];
    figures.put(Row::UpgradeTime, for_all(&site, &chart, options.bundles, &upgrade, 2));
}

/// The seconds until the last run has ended. Nothing waits for readiness.
fn for_all(site: &Site, chart: &Path, count: u32, command: &[&str], version: u32) -> f64 {
    let values = site.files.write("values.json", work::values(version).to_string());
    // As for the agent's runs, a file in this place turns off a cache that syncs each write.
    site.files.write("cache/http", "");
    let one = |number: u32| {
        let name = format!("bench-{number}");
        let mut helm = Tool::Helm.command();
        helm.env_clear().env("HOME", site.files.path()).env("KUBECONFIG", site.kubeconfig());
        helm.env("KUBECACHEDIR", site.files.join("cache"));
        helm.envs([("GOMAXPROCS", "1"), ("HELM_QPS", "200"), ("HELM_BURST_LIMIT", "400")]);
        helm.args(command).args([&name]).arg(chart).args(["--namespace", &name, "--values"]).arg(&values);
        let output = helm.args(["--disable-openapi-validation", "--server-side=true", "--force-conflicts"]).output();
        assert!(output.as_ref().is_ok_and(|output| output.status.success()), "{output:?}");
    };
    let (numbers, start) = (Mutex::new(0..count), Instant::now());
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, |cores| cores.get().min(4)) {
            scope.spawn(|| std::iter::from_fn(|| numbers.lock().ok()?.next()).for_each(one));
        }
    });
    start.elapsed().as_secs_f64()
}
