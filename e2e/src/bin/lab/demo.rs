//! A tour of the agent, in commands that a user could type.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use e2e::cluster::FAILS;
use e2e::host::run_with_input;
use e2e::kind::{CONFIG_MAP, DEPLOYMENT, SERVICE};
use e2e::site::binary;
use e2e::wait::{PATIENCE, pause};
use e2e::{Bundle, Kind, Output, Site, Tool, World, condition, mooring, run, tools, workspace};
use serde_json::{Value, json};

const EXAMPLE: &str = "examples/manifests";
const BUNDLE: &str = "manifests";
const NAMESPACE: &str = "demo";
const SETTINGS: &str = "web-settings";
const IMAGE: &str = "/spec/template/spec/containers/0/image";
const ROLLBACK_LABELS: &str = "labels:\n  mooring.dev/on-failure: rollback\n  mooring.dev/verify-timeout: 10s\n";
const NIGHT_LABELS: &str = "labels:\n  mooring.dev/window: night\n";
const BY_NIGHT: &str = "Good morning";

pub fn demo() {
    let site = start();
    let bundle = deploy(&site);
    show(&site, &["status"], 0);

    let greeting = bundle.live(CONFIG_MAP, SETTINGS)["data"]["greeting"].take();
    let has_its_greeting = |live: &Value| live["data"]["greeting"] == greeting;
    let edit_greeting = || bundle.edit(CONFIG_MAP, SETTINGS, &json!({"data": {"greeting": "edited by hand"}}));
    heading("Edit the ConfigMap behind the agent's back");
    until_corrected(&bundle, CONFIG_MAP, SETTINGS, || drop(edit_greeting()), has_its_greeting);

    heading("Change the Deployment's image");
    let wanted = bundle.live(DEPLOYMENT, "web").pointer(IMAGE).cloned();
    let edit = || drop(bundle.edit(DEPLOYMENT, "web", &json!([{"op": "replace", "path": IMAGE, "value": "other:1"}])));
    until_corrected(&bundle, DEPLOYMENT, "web", edit, |live| live.pointer(IMAGE) == wanted.as_ref());

    heading("Delete the Service");
    until_corrected(&bundle, SERVICE, "web", || bundle.delete_object(SERVICE, "web"), |_| true);

    heading("Hold correction to keep a hot fix, and edit the ConfigMap again");
    wait_ready(&bundle);
    show(&site, &["hold", BUNDLE, "--for", "1m", "--reason", "trying a hot fix"], 0);
    edit_greeting();
    timed("Reported", || bundle.wait_monitor("the edit is found", |monitor| monitor["status"]["state"] == "OutOfSync"));
    show(&site, &["status", BUNDLE], 0);
    show(&site, &["diff", BUNDLE], 1);

    heading("Let it go on");
    timed("Corrected", || {
        show(&site, &["resume", BUNDLE], 0);
        bundle.wait_object(CONFIG_MAP, SETTINGS, "it is corrected", has_its_greeting);
    });
    wait_ready(&bundle);
    show(&site, &["status"], 0);

    undo_a_bad_release(&bundle);
    spend_a_night_with_no_link(&bundle);

    heading("Delete the BundleDeployment");
    timed("Uninstalled", || {
        bundle.delete();
        bundle.wait_gone(DEPLOYMENT, "web");
        bundle.wait_uninstalled();
    });

    heading("Stop the agent and the clusters");
    drop(bundle);
    timed("Cleaned up", || drop(site));
}

pub fn dev() -> ! {
    let site = start();
    deploy(&site);
    let manager = site.upstream().kubeconfig();
    let program = binary();
    heading("All is running. In another terminal:");
    println!("  export PATH=\"{}:{}:$PATH\"", program.parent().unwrap_or(&program).display(), tools::bin().display());
    println!("  export KUBECONFIG={}  # the managed cluster", site.downstream().kubeconfig().display());
    println!("  export MANAGER={}  # the manager's cluster", manager.display());
    println!("\n  mooring status");
    println!("  kubectl -n {NAMESPACE} delete service web");
    let pack = format!("mooring pack examples/chart --cluster-namespace {}", site.cluster_namespace);
    println!("  {pack} | kubectl --kubeconfig \"$MANAGER\" apply -f -");
    println!("  tail -f {}", site.agent.log_path().display());
    println!("\nTo follow the manual here:");
    println!("  Leave out --context. For the manager, as with `mooring hub`, give --kubeconfig \"$MANAGER\".");
    println!("  The cluster is {}, and the bundle {BUNDLE}. The window `night` opens within 8 hours.", site.cluster);
    println!("  There is no git: in place of a push, run the pack command above with --commit SHA.");
    println!("\nPress Ctrl-C to stop and clean up.");
    loop {
        site.agent.assert_running();
        pause(Duration::from_secs(2));
    }
}

fn start() -> Site {
    binary();
    tools::bin();
    heading("Start the manager's cluster and a managed one");
    let world = timed("Running", World::start);
    heading("Start the agent");
    timed("Ready", || {
        let site = Site::builder().world(world).usual_names().env("MOORING_WINDOWS", night(8)).start();
        site.agent.wait_ready();
        site
    })
}

fn deploy(site: &Site) -> Bundle<'_> {
    heading("Give the manager a bundle");
    let bundle = site.bundle_named(BUNDLE, NAMESPACE);
    timed("Deployed and ready", || {
        send(site, Path::new(EXAMPLE));
        wait_ready(&bundle);
    });
    bundle
}

fn send(site: &Site, folder: &Path) {
    let pack = ["pack", &folder.to_string_lossy(), "--cluster-namespace", &site.cluster_namespace];
    println!("  $ mooring {} | kubectl apply -f -", pack.join(" "));
    let packed = run(&mut mooring(&pack)).success();
    run_with_input(site.upstream().command(Tool::Kubectl).args(["apply", "-f", "-"]), &packed).success();
}

/// Sends the example with more in its `fleet.yaml`, and with `new` in place of `old`.
fn send_changed(site: &Site, labels: &str, old: &str, new: &str) {
    // The folder's name is the bundle's.
    for file in ["fleet.yaml", "configmap.yaml", "deployment.yaml", "service.yaml"] {
        let text = fs::read_to_string(workspace().join(EXAMPLE).join(file)).unwrap_or_default();
        let text = if file == "fleet.yaml" { text + labels } else { text.replace(old, new) };
        site.files.write(&format!("{BUNDLE}/{file}"), text);
    }
    send(site, &site.files.join(BUNDLE));
}

/// The window `night`, of three hours from so many hours after the last full one.
fn night(in_hours: u64) -> String {
    let start = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / 3600 + in_hours;
    format!("night: {{start: '{}:00', end: '{}:00', timeZone: UTC}}", start % 24, (start + 3) % 24)
}

fn spend_a_night_with_no_link(bundle: &Bundle) {
    let site = bundle.site;
    let by_day = bundle.live(CONFIG_MAP, SETTINGS)["data"]["greeting"].as_str().unwrap_or_default().to_owned();
    let wait_greeting = |greeting: &str| {
        bundle.wait_object(CONFIG_MAP, SETTINGS, "it has the greeting", |live| live["data"]["greeting"] == greeting);
        let is_well = |status: &Value| status["health"] == "Healthy" && status["release"].is_string();
        bundle.wait_monitor("it is healthy", |monitor| is_well(&monitor["status"]));
    };

    heading("Release a new greeting by day, with this in fleet.yaml");
    NIGHT_LABELS.lines().for_each(|line| println!("    {line}"));
    timed("Prepared", || {
        send_changed(site, NIGHT_LABELS, &by_day, BY_NIGHT);
        bundle.wait_monitor("it is prepared", |monitor| condition(&monitor["status"], "Prepared")["status"] == "True");
    });
    show(site, &["status", BUNDLE], 0);

    heading("Cut the link, and delete the whole namespace");
    site.link.cut();
    timed("Rebuilt with the old greeting", || {
        let uid = bundle.uid(CONFIG_MAP, SETTINGS);
        site.downstream().delete(e2e::kind::NAMESPACE, "", NAMESPACE);
        bundle.wait_object(CONFIG_MAP, SETTINGS, "it is made anew", |live| live["metadata"]["uid"] != uid);
        bundle.wait_record("deployed");
        wait_greeting(&by_day);
    });

    heading("Restart the agent, with the night moved to now");
    timed("Deployed from the store", || {
        site.agent.set("MOORING_WINDOWS", night(0));
        site.agent.restart();
        wait_greeting(BY_NIGHT);
        bundle.wait_monitor("it is on record", |monitor| monitor["status"]["state"] == "Synced");
    });
    show(site, &["history", BUNDLE], 0);

    heading("Restore the link in the morning");
    site.link.restore();
    timed("Reported as ready", || wait_ready(bundle));
}

fn undo_a_bad_release(bundle: &Bundle) {
    let site = bundle.site;
    let image_of = |live: &Value| live.pointer(IMAGE).and_then(Value::as_str).unwrap_or_default().to_owned();
    let good = image_of(&bundle.live(DEPLOYMENT, "web"));

    heading("Release an image that crashes, with this in fleet.yaml");
    ROLLBACK_LABELS.lines().for_each(|line| println!("    {line}"));
    timed("Deployed", || {
        send_changed(site, ROLLBACK_LABELS, &good, FAILS);
        bundle.wait_object(DEPLOYMENT, "web", "it has the bad image", |live| image_of(live) == FAILS);
        // A slow machine may miss the first.
        let is_told = |reason: &Value| reason == "Verifying" || reason == "RolledBack";
        bundle.wait_status("it is being verified", |status| is_told(&condition(status, "Rollout")["reason"]));
    });

    heading("Cut the link to the manager, and wait");
    site.link.cut();
    timed("Rolled back", || {
        bundle.wait_object(DEPLOYMENT, "web", "it has the good image", |live| image_of(live) == good);
        let tells = |operations: &Vec<Value>| operations.iter().any(|each| each["action"] == "rollback");
        bundle.wait_monitor("it is on record", |monitor| monitor["status"]["operations"].as_array().is_some_and(tells));
    });
    show(site, &["history", BUNDLE], 0);

    heading("Restore the link");
    site.link.restore();
    let said = timed("Reported", || bundle.wait_false("Ready", "rolled back"));
    println!("  The manager now reads: {said}");
}

fn wait_ready(bundle: &Bundle) {
    bundle.wait_status("it is ready", |status| condition(status, "Ready")["status"] == "True");
    let is_well = |status: &Value| status["state"] == "Synced" && status["health"] == "Healthy";
    bundle.wait_monitor("it is well", |monitor| is_well(&monitor["status"]));
}

/// Times it on a watch: first the object goes wrong, then it is right again.
fn until_corrected(bundle: &Bundle, kind: Kind, name: &str, tamper: impl FnOnce(), is_right: impl Fn(&Value) -> bool) {
    let watch = bundle.site.downstream().watch(kind, NAMESPACE, "");
    let wait_until_right = |right: bool| {
        let what = format!("{} {name} is {}", kind.1, if right { "right" } else { "changed" });
        watch.until(PATIENCE, &what, |change| {
            change.name() == name && (!change.deleted && is_right(&change.object)) == right
        })
    };
    wait_until_right(true);
    let start = Instant::now();
    tamper();
    wait_until_right(false);
    report("Corrected", wait_until_right(true).seen - start);
}

fn show(site: &Site, arguments: &[&str], expected: i32) {
    let quoted = |word: &&str| if word.contains(' ') { format!("'{word}'") } else { (*word).to_owned() };
    println!("\n  $ mooring {}", arguments.iter().map(quoted).collect::<Vec<_>>().join(" "));
    let Output { command, code, stdout, stderr } = run(&mut site.command(arguments));
    for line in stdout.lines().chain(stderr.lines()) {
        println!("  {line}");
    }
    assert!(code == Some(expected), "`{command}` ends with {code:?}, not with {expected}");
}

fn heading(text: &str) {
    println!("\n==> {text}");
}

fn timed<T>(outcome: &str, step: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = step();
    report(outcome, start.elapsed());
    result
}

fn report(outcome: &str, time: Duration) {
    if time < Duration::from_secs(1) {
        println!("  {outcome} in {} ms", time.as_millis());
    } else {
        println!("  {outcome} in {:.1} s", time.as_secs_f64());
    }
}
