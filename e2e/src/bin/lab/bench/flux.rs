//! The same work for Flux at its best: one shared chart, ten workers, no wait, no check against the cluster's schemas,
//! and a reconcile asked for after an edit.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use e2e::objects::object;
use e2e::{Bundle, Kind, Port, Process, Site, Tool, eventually};
use serde_json::{Value, json};

use super::cases::{self, IDLING, INSTALL, UPGRADE};
use super::editor::Editor;
use super::meter::Subject;
use super::repository::Repository;
use super::table::Figures;
use super::{Case, Options, real_chart, work};

const PROGRAMS: [&str; 2] = ["helm-controller", "source-controller"];
const RELEASE: Kind = Kind("helm.toolkit.fluxcd.io/v2", "HelmRelease");
const REPOSITORY: Kind = Kind("source.toolkit.fluxcd.io/v1", "HelmRepository");
const CHART: Kind = Kind("source.toolkit.fluxcd.io/v1", "HelmChart");

pub fn folder(text: &str) -> Result<PathBuf, String> {
    let folder = std::path::absolute(text).map_err(|error| error.to_string())?;
    match PROGRAMS.into_iter().find(|name| !folder.join(name).is_file()) {
        Some(name) => Err(format!("it has no file {name}")),
        None if crds(&folder).is_empty() => Err("it has no CRDs, as *.yaml".into()),
        None => Ok(folder),
    }
}

fn crds(folder: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    files.filter(|path| path.extension().is_some_and(|end| end == "yaml")).collect()
}

pub fn run(folder: &Path, options: &Options, figures: &mut Figures) {
    if !options.wants_any(&[Case::Install, Case::Idle, Case::Edit, Case::Upgrade]) {
        return;
    }
    let (site, storage) = (work::new_clusters().build(), Port::reserve());
    let mut controllers = start(&site, folder, &storage);
    let subject = publish_chart(&site, &work::shared_chart(&site), &mut controllers);

    // They only name the releases and their namespaces.
    let bundles: Vec<_> = (0..options.bundles).map(|_| site.bundle("bench")).collect();
    cases::deploy(&subject, INSTALL, figures, || deploy(&subject, &bundles, &work::values(1), 1));
    if options.wants(Case::Idle) {
        cases::idle(&subject, IDLING, figures);
    }
    if options.wants(Case::Edit) {
        cases::edit(&subject, &Editor::new(&site).nudging(ask_for_reconcile), &bundles, figures);
    }
    if options.wants(Case::Upgrade) {
        cases::deploy(&subject, UPGRADE, figures, || deploy(&subject, &bundles, &work::values(2), 2));
    }
}

pub fn run_real_chart(folder: &Path, chart: &Path, change: &Value, figures: &mut Figures) {
    let (site, storage) = (work::new_clusters().build(), Port::reserve());
    let mut controllers = start(&site, folder, &storage);
    let (subject, bundles) = (publish_chart(&site, chart, &mut controllers), [site.bundle("real")]);
    real_chart::measure(&subject, change, figures, |values, version| deploy(&subject, &bundles, values, version));
}

fn start(site: &Site, folder: &Path, storage: &Port) -> [Process; 2] {
    let mut create = site.downstream().command(Tool::Kubectl);
    create.args(["create", "--validate=false"]);
    for file in crds(folder) {
        create.arg("--filename").arg(file);
    }
    e2e::run(&mut create).success();
    site.downstream().kubectl(&["wait", "--for=condition=Established", "crd", "--all"]).success();
    let stored = site.files.write("storage/.keep", "");
    let own_flags = [
        vec!["--concurrent=10".to_owned()],
        vec![
            format!("--storage-addr={storage}"),
            format!("--storage-adv-addr={storage}"),
            format!("--storage-path={}", stored.with_file_name("").display()),
        ],
    ];
    [0, 1].map(|index| {
        let mut command = Command::new(folder.join(PROGRAMS[index]));
        command.env_clear().env("HOME", site.files.path()).env("TMPDIR", site.files.path());
        command.env("KUBECONFIG", site.kubeconfig()).env("RUNTIME_NAMESPACE", &site.namespace);
        command.args(["--metrics-addr=0", "--health-addr=0"]).args(&own_flags[index]);
        Process::spawn(&mut command, &site.files.join(&format!("{}.log", PROGRAMS[index])))
    })
}

/// Returns once source-controller has it.
fn publish_chart<'a>(site: &'a Site, chart: &Path, controllers: &mut [Process]) -> Subject<'a> {
    let Repository { url, chart } = Repository::of(site, chart);
    let create = |kind, spec| site.downstream().create(&site.namespace, &object(kind, "app", json!({"spec": spec})));
    create(REPOSITORY, json!({"url": url, "interval": "1h"}));
    create(CHART, json!({"chart": chart, "sourceRef": {"kind": REPOSITORY.1, "name": "app"}, "interval": "1h"}));
    eventually("Flux has the chart", || {
        controllers.iter_mut().for_each(Process::assert_running);
        site.downstream().get(CHART, &site.namespace, "app").is_some_and(|chart| is_ready(&chart, 1))
    });
    let subject = Subject { site, processes: controllers.iter().map(Process::id).collect() };
    subject.settle();
    subject
}

fn is_ready(object: &Value, generation: u32) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions
        .any(|each| each["type"] == "Ready" && each["status"] == "True" && each["observedGeneration"] == generation)
}

/// The seconds from the first write of a HelmRelease until all are ready. Each version is one generation.
fn deploy(subject: &Subject, bundles: &[Bundle], values: &Value, version: u32) -> f64 {
    let (cluster, namespace) = (subject.site.downstream(), &subject.site.namespace);
    let (watch, start) = (cluster.watch(RELEASE, namespace, ""), Instant::now());
    for bundle in bundles {
        let spec = json!({
            "interval": "1h",
            "chartRef": {"kind": CHART.1, "name": "app"},
            "releaseName": bundle.name,
            "targetNamespace": bundle.namespace,
            "maxHistory": 2,
            "install": {"createNamespace": true, "disableWait": true, "disableOpenAPIValidation": true},
            "upgrade": {"disableWait": true, "disableOpenAPIValidation": true},
            "driftDetection": {"mode": "enabled"},
            "values": values,
        });
        cluster.apply("bench", namespace, &object(RELEASE, &bundle.name, json!({"spec": spec})));
    }
    let (mut ready, flux_runs) = (HashSet::new(), || subject.assert_running());
    let last = watch.until_while(work::LIMIT, "all releases are ready", flux_runs, |change| {
        ready.extend(is_ready(&change.object, version).then(|| change.name().to_owned()));
        ready.len() == bundles.len()
    });
    (last.seen - start).as_secs_f64()
}

fn ask_for_reconcile(bundle: &Bundle) {
    let request =
        json!({"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": fastrand::u64(..).to_string()}}});
    bundle.site.downstream().patch(RELEASE, &bundle.site.namespace, &bundle.name, &request);
}
