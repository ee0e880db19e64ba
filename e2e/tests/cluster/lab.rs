//! The demo and the chaos run, and that the rig leaves nothing behind.

use std::fs;
use std::process::Command;

use e2e::chaos::Chaos;
use e2e::host::tree;
use e2e::wait::PATIENCE;
use e2e::{Process, Scratch, eventually, eventually_within};
use rustix::process::Signal;

fn start(task: &str, folder: &Scratch) -> Process {
    fs::create_dir(folder.join("tmp")).unwrap();
    let mut lab = Command::new(env!("CARGO_BIN_EXE_lab"));
    Process::spawn(lab.arg(task).env("TMPDIR", folder.join("tmp")), &folder.join("log"))
}

fn is_clean(folder: &Scratch) -> bool {
    fs::read_dir(folder.join("tmp")).unwrap().next().is_none()
}

#[test]
fn a_short_chaos_run_loses_nothing() {
    assert_eq!(Chaos { seed: 1, faults: 25, bundles: 6 }.run(), [""; 0]);
}

#[test]
fn the_demo_runs_to_its_end_and_cleans_up() {
    let folder = Scratch::new("demo");
    let mut demo = start("demo", &folder);
    let status = eventually_within(PATIENCE * 3, "the demo ends", || demo.exit_status());
    let log = demo.log();
    assert!(status.success() && is_clean(&folder), "{log}");
    assert!(log.matches("Corrected in").count() == 4 && log.contains("edited by hand"), "{log}");
    assert!(log.contains("rebuilt demo/manifests:1 from the store"), "{log}");
}

fn leaves_nothing_behind(signal: Signal) {
    let folder = Scratch::new("dev");
    let mut dev = start("dev", &folder);
    eventually_within(PATIENCE * 3, "all is running", || {
        dev.assert_running();
        dev.log().contains("Press Ctrl-C")
    });
    let processes = tree::members(dev.id());
    assert!(processes.iter().any(|id| tree::arguments(*id).first().is_some_and(|name| name.ends_with("/etcd"))));

    dev.signal(signal);
    eventually("every process has ended", || !processes.iter().any(|id| tree::is_alive(*id)));
    assert!(is_clean(&folder), "{}", dev.log());
}

#[test]
fn ctrl_c_leaves_no_process_and_no_file() {
    leaves_nothing_behind(Signal::INT);
}

#[test]
fn being_killed_leaves_no_process_and_no_file() {
    leaves_nothing_behind(Signal::KILL);
}
