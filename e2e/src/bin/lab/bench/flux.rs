//! The same work for Flux at its best: one shared chart, ten workers, no wait, and a reconcile asked for after an edit.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;
use std::{fs, thread};

use e2e::objects::object;
use e2e::{Bundle, Kind, Port, Process, Site, Tool, eventually};
use serde_json::{Value, json};

use super::cases::{self, INSTALL, UPGRADE};
use super::editor::Editor;
use super::meter::Subject;
use super::table::Figures;
use super::{Case, Options, work};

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

/// By default Flux checks each release against the cluster's schemas, which the agent leaves to the API server.
#[derive(Clone, Copy, PartialEq)]
pub enum Validation {
    On,
    /// Only deploys are measured so.
    Off,
}

pub fn run(folder: &Path, validation: Validation, options: &Options, figures: &mut Figures) {
    if !options.wants_any(&[Case::Install, Case::Idle, Case::Edit, Case::Upgrade]) {
        return;
    }
    let (site, storage) = (work::new_clusters().build(), Port::reserve());
    let mut controllers = start(&site, folder, &storage);
    publish_chart(&site, &mut controllers);
    let subject = Subject { site: &site, processes: controllers.iter().map(Process::id).collect() };
    subject.settle();

    // They only name the releases and their namespaces.
    let bundles: Vec<_> = (0..options.bundles).map(|_| site.bundle("bench")).collect();
    cases::deploy(&subject, INSTALL, figures, || deploy(&subject, &bundles, validation, 1));
    if options.wants(Case::Idle) && validation == Validation::On {
        cases::idle(&subject, figures);
    }
    if options.wants(Case::Edit) && validation == Validation::On {
        cases::edit(&subject, &Editor::new(&site).nudging(ask_for_reconcile), &bundles, figures);
    }
    if options.wants(Case::Upgrade) {
        cases::deploy(&subject, UPGRADE, figures, || deploy(&subject, &bundles, validation, 2));
    }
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
fn publish_chart(site: &Site, controllers: &mut [Process]) {
    let folder = site.files.join("charts");
    let helm = || site.downstream().command(Tool::Helm);
    e2e::run(helm().arg("package").arg(work::shared_chart(site)).arg("--destination").arg(&folder)).success();
    e2e::run(helm().args(["repo", "index"]).arg(&folder)).success();
    let port = Port::reserve();
    let listener = TcpListener::bind(port.to_string());
    assert!(listener.is_ok(), "{listener:?}");
    thread::spawn(move || {
        listener.iter().flat_map(TcpListener::incoming).flatten().for_each(|each| serve(&each, &folder));
    });

    let create = |kind, spec| site.downstream().create(&site.namespace, &object(kind, "app", json!({"spec": spec})));
    create(REPOSITORY, json!({"url": format!("http://{port}"), "interval": "1h"}));
    create(CHART, json!({"chart": "app", "sourceRef": {"kind": REPOSITORY.1, "name": "app"}, "interval": "1h"}));
    eventually("Flux has the chart", || {
        controllers.iter_mut().for_each(Process::assert_running);
        site.downstream().get(CHART, &site.namespace, "app").is_some_and(|chart| is_ready(&chart, 1))
    });
}

fn serve(mut socket: &TcpStream, folder: &Path) {
    let lines = BufReader::new(socket).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let name = head.first().and_then(|line| line.split(' ').nth(1)?.rsplit('/').next()).unwrap_or_default();
    let (code, body) = fs::read(folder.join(name)).map_or((404, Vec::new()), |body| (200, body));
    let head = format!("HTTP/1.1 {code} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
    let _ = socket.write_all(&[head.as_bytes(), &body].concat());
}

fn is_ready(object: &Value, generation: u32) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions
        .any(|each| each["type"] == "Ready" && each["status"] == "True" && each["observedGeneration"] == generation)
}

/// The seconds from the first write of a HelmRelease until all are ready. Each version is one generation.
fn deploy(subject: &Subject, bundles: &[Bundle], validation: Validation, version: u32) -> f64 {
    let (cluster, namespace) = (subject.site.downstream(), &subject.site.namespace);
    let (watch, start) = (cluster.watch(RELEASE, namespace, ""), Instant::now());
    let is_off = validation == Validation::Off;
    for bundle in bundles {
        let spec = json!({
            "interval": "1h",
            "chartRef": {"kind": CHART.1, "name": "app"},
            "releaseName": bundle.name,
            "targetNamespace": bundle.namespace,
            "maxHistory": 2,
            "install": {"createNamespace": true, "disableWait": true, "disableOpenAPIValidation": is_off},
            "upgrade": {"disableWait": true, "disableOpenAPIValidation": is_off},
            "driftDetection": {"mode": "enabled"},
            "values": work::values(version),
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
