//! A process and its descendants, as `/proc` shows them.

use std::fs;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

/// `root` and its descendants, parents first.
pub fn members(root: u32) -> Vec<u32> {
    let all: Vec<(u32, u32)> = fs::read_dir("/proc")
        .expect("/proc is mounted")
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .filter_map(|id| Some((id, stat(id)?.get(1)?.parse().ok()?)))
        .collect();
    let mut found = vec![root];
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        found.extend(all.iter().filter(|(_, its_parent)| *its_parent == parent).map(|(id, _)| *id));
        next += 1;
    }
    found
}

/// A process that has ended but was not yet waited for is not alive.
pub fn is_alive(id: u32) -> bool {
    stat(id).is_some_and(|fields| !matches!(fields.first().map(String::as_str), Some("Z" | "X")))
}

pub fn arguments(id: u32) -> Vec<String> {
    let line = fs::read(format!("/proc/{id}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&line).split_terminator('\0').map(str::to_owned).collect()
}

/// User plus system time of the tree, with that of the children that have ended.
pub fn cpu_time(root: u32) -> Duration {
    let ticks: u64 = (members(root).into_iter().filter_map(stat))
        .flat_map(|fields| fields.into_iter().skip(11).take(4))
        .filter_map(|field| field.parse::<u64>().ok())
        .sum();
    Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())
}

/// The proportional set size of the tree in KiB, in which a shared page counts once.
pub fn memory_kib(root: u32) -> u64 {
    let of = |id: u32| {
        let rollup = fs::read_to_string(format!("/proc/{id}/smaps_rollup")).ok()?;
        rollup.lines().find_map(|line| line.strip_prefix("Pss:"))?.split_whitespace().next()?.parse::<u64>().ok()
    };
    let shares: Vec<_> = members(root).into_iter().filter_map(|id| Some((id, of(id)?))).collect();
    // One that has ended meanwhile has passed its share of pages on to those read after it, so they would count twice.
    let has_memory = |id: u32| fs::read_to_string(format!("/proc/{id}/statm")).is_ok_and(|it| !it.starts_with("0 "));
    shares.into_iter().filter(|(id, _)| has_memory(*id)).map(|(_, share)| share).sum()
}

pub(crate) fn signal(id: u32, signal: Signal) {
    if let Some(id) = Pid::from_raw(id.cast_signed()) {
        // It may have ended by itself meanwhile.
        let _ = kill_process(id, signal);
    }
}

/// Stops every member before killing any, so that none sees another die or starts a child that is missed.
pub fn kill(root: u32) {
    let mut stopped = Vec::new();
    while let Some(id) = members(root).into_iter().find(|id| !stopped.contains(id)) {
        signal(id, Signal::STOP);
        stopped.push(id);
    }
    for id in stopped.into_iter().rev() {
        signal(id, Signal::KILL);
    }
}

/// The fields after the name, which may itself hold spaces and brackets: state, parent and so on.
fn stat(id: u32) -> Option<Vec<String>> {
    let line = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
    Some(line.rsplit_once(')')?.1.split_whitespace().take(15).map(str::to_owned).collect())
}
