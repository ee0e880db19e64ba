//! The commands that read the whole fleet, on a manager's cluster with no agents.

use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use e2e::host::tree;
use e2e::kind::{BUNDLE_DEPLOYMENT, CLUSTER};
use e2e::objects::{namespace, object};
use e2e::site::manager::FLEET_NAMESPACE;
use e2e::site::page::Page;
use e2e::wait::pause;
use e2e::{ControlPlane, Process, Scratch, World};
use serde_json::json;

use super::meter::number;
use super::rows::Row;
use super::table::Figures;

const BUNDLES_OF_A_CLUSTER: u32 = 10;
const WRITERS: u32 = 4;

pub fn run(program: &Path, size: u32, figures: &mut Figures) {
    let (world, clusters) = (World::start(), size * 100 / BUNDLES_OF_A_CLUSTER);
    let manager = &world.upstream;
    manager.ensure("", &namespace(FLEET_NAMESPACE));
    thread::scope(|scope| {
        for writer in 0..WRITERS {
            let own = (0..clusters).filter(move |cluster| cluster % WRITERS == writer);
            scope.spawn(move || own.for_each(|cluster| add_cluster(manager, cluster)));
        }
    });
    let hub = || {
        let mut command = Command::new(program);
        command.arg("hub").arg("--kubeconfig").arg(manager.kubeconfig());
        command
    };
    let commands = [
        (Row::HubStatusTime, &["status", "-o", "json"][..], format!("\"ready\": {clusters}")),
        (Row::HubWaitTime, &["wait", "app-0"], format!("{clusters} of {clusters}")),
        (Row::HubOrderTime, &["suspend", "app-0", "--all", "--reason", "why", "--no-wait"], format!("{clusters} Sent")),
    ];
    let mut peak = 0.0_f64;
    for (row, arguments, expected) in commands {
        let (seconds, memory) = measure(hub().args(arguments), &expected);
        figures.put(row, seconds);
        peak = peak.max(memory);
    }
    figures.put(Row::HubMemory, peak);

    let page = Page::serve(&mut hub());
    let time_of = |path: &str| {
        let start = Instant::now();
        assert!(page.get(path).1.contains("edge-0"), "{path} does not show the clusters");
        start.elapsed().as_secs_f64()
    };
    let paths = ["/", "/bundles/fleet-default/app-0", "/clusters/fleet-default/edge-0"];
    figures.put(Row::PageTime, paths.map(time_of).into_iter().fold(0.0, f64::max));
    figures.put(Row::PageMemory, number(tree::memory_kib(page.process.id())) / 1024.0);
}

/// With reports as large as those of bundles of ten objects.
fn add_cluster(manager: &ControlPlane, number: u32) {
    let (name, home) = (format!("edge-{number}"), format!("cluster-edge-{number}"));
    manager.create("", &namespace(&home));
    manager.create(FLEET_NAMESPACE, &object(CLUSTER, &name, json!({"spec": {}})));
    let status = json!({"status": {"namespace": home, "agent": {"lastSeen": "2999-01-01T00:00:00Z"}}});
    manager.patch(CLUSTER, FLEET_NAMESPACE, &format!("{name}/status"), &status);

    let (id, time) = (format!("s-{0:061}:{0:064}", 1), "2026-01-01T00:00:00Z");
    let resource =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": "shop", "name": "settings", "createdAt": time});
    let commit = "a".repeat(40);
    let report = json!({
        "agent": "0.2.0", "kubernetes": "v1.34.3", "deploymentID": id, "commit": commit, "runs": true,
        "runningCommit": commit, "state": "Ready",
    });
    let mut conditions = ["MooringReport", "Installed", "Deployed", "Monitored", "Ready"]
        .map(|kind| json!({"type": kind, "status": "True", "lastUpdateTime": time}));
    (conditions[0]["reason"], conditions[0]["message"]) = ("V1".into(), report.to_string().into());
    let status = json!({"status": {
        "appliedDeploymentID": id, "ready": true, "nonModified": true, "conditions": conditions, "resources": vec![resource; 10],
    }});
    let labels = json!({"fleet.cattle.io/bundle-namespace": FLEET_NAMESPACE, "fleet.cattle.io/commit": commit});
    let spec =
        json!({"deploymentID": id, "stagedDeploymentID": id, "options": {"defaultNamespace": "shop", "helm": {}}});
    for bundle in (0..BUNDLES_OF_A_CLUSTER).map(|bundle| format!("app-{bundle}")) {
        manager
            .create(&home, &object(BUNDLE_DEPLOYMENT, &bundle, json!({"metadata": {"labels": labels}, "spec": spec})));
        manager.patch(BUNDLE_DEPLOYMENT, &home, &format!("{bundle}/status"), &status);
    }
}

/// Seconds, and the most MiB that were sampled.
fn measure(command: &mut Command, expected: &str) -> (f64, f64) {
    let (files, start, mut peak) = (Scratch::new("hub"), Instant::now(), 0);
    let mut process = Process::spawn(command, &files.join("output"));
    while process.exit_status().is_none() {
        peak = peak.max(tree::memory_kib(process.id()));
        pause(Duration::from_millis(20));
    }
    let seconds = start.elapsed().as_secs_f64();
    assert!(process.log().contains(expected), "{:.500}", process.log());
    (seconds, number(peak) / 1024.0)
}
