//! Keeps a program that runs a bundle's templates from taking the memory and the processors of the rest.

use std::sync::LazyLock;
use std::time::Duration;

use rustix::process::Pid;
use tokio::time::sleep;

const MAX_MEMORY: u64 = 2 << 30;
/// Of cgroups 2 and 1. In a container, these are its own.
const CONTAINER_LIMITS: [&str; 2] = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
/// A program fills some tens of MiB in this time.
const LOOK_EVERY: Duration = Duration::from_millis(25);
/// Of CPU time, in the hundredths of a second in which Linux reports it.
const YIELDS_AFTER: u64 = 1000;
const NICENESS: i32 = 10;

/// In bytes. It is reached before the kernel steps in, which would kill the agent too, and at every retry.
pub(super) static MEMORY_LIMIT: LazyLock<u64> = LazyLock::new(|| {
    let read = |path| std::fs::read_to_string(path).ok();
    memory_limit(
        &CONTAINER_LIMITS.into_iter().find_map(read).unwrap_or_default(),
        &read("/proc/meminfo").unwrap_or_default(),
    )
});

fn memory_limit(of_container: &str, meminfo: &str) -> u64 {
    let of_container = of_container.trim().parse::<u64>().ok().map(|bytes| bytes / 4 * 3);
    of_container.into_iter().chain(bytes_in(meminfo, "MemTotal:").map(|bytes| bytes / 2)).fold(MAX_MEMORY, u64::min)
}

/// From a line of `/proc` such as `RssAnon:  12 kB`.
fn bytes_in(text: &str, key: &str) -> Option<u64> {
    let kib = text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?;
    kib.parse::<u64>().ok()?.checked_mul(1024)
}

/// User plus system time, from a process's `stat`.
fn cpu_time(stat: &str) -> u64 {
    let fields = stat.rsplit_once(')').map_or("", |(_, after_name)| after_name).split_whitespace();
    fields.skip(11).take(2).filter_map(|ticks| ticks.parse::<u64>().ok()).sum()
}

/// Always the same words, so that the failure is seen to repeat.
pub(super) fn out_of_memory() -> String {
    format!("it needs more memory than the limit of {} MiB", *MEMORY_LIMIT >> 20)
}

/// Ends when the child, which leads a process group, is over the limit. One that computes long gets a lower priority.
pub(super) async fn until_too_large(child: Option<u32>) {
    let Some(id) = child else { return std::future::pending().await };
    let read = |file| std::fs::read_to_string(format!("/proc/{id}/{file}")).unwrap_or_default();
    let mut has_yielded = false;
    loop {
        sleep(LOOK_EVERY).await;
        if bytes_in(&read("status"), "RssAnon:") > Some(*MEMORY_LIMIT) {
            return;
        }
        if !has_yielded && cpu_time(&read("stat")) > YIELDS_AFTER {
            has_yielded = true;
            // It fails if the agent itself is nicer already.
            let _ = rustix::process::setpriority_pgrp(Pid::from_raw(id.cast_signed()), NICENESS);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cpu_time_is_found_whatever_the_program_is_called() {
        assert_eq!(cpu_time("7 (a) b) R 1 7 7 0 -1 4194304 90 0 0 0 300 20 5 5 20 0"), 320);
    }

    #[test]
    fn the_limit_stays_below_that_of_the_container_and_the_memory_of_the_machine() {
        let (large, small) = ("MemTotal:  16777216 kB\nMemFree: 1 kB\n", "MemTotal:  1048576 kB\n");
        for (container, machine, mib) in
            [("max\n", large, 2048), ("", "", 2048), ("536870912\n", large, 384), ("max\n", small, 512)]
        {
            assert_eq!(memory_limit(container, machine) >> 20, mib);
        }
    }
}
