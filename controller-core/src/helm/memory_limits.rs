//! How much memory Helm and kustomize may take, from the limit of the container and the size of the machine.

use std::path::Path;
use std::sync::LazyLock;

const MAX_FOR_EACH: u64 = 2 << 30;

/// In bytes. They are reached before the kernel steps in, which would kill the agent too, and at every retry.
#[derive(Clone, Copy, Debug)]
pub struct MemoryLimits {
    /// For the agent and its programs.
    pub container: Option<u64>,
    /// For all programs that are alive at once.
    pub together: u64,
    pub each: u64,
}

pub static LIMITS: LazyLock<MemoryLimits> = LazyLock::new(|| {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let container = cgroup_limit(Path::new("/sys/fs/cgroup"), &read("/proc/self/cgroup"));
    MemoryLimits::new(container, bytes_in(&read("/proc/meminfo"), "MemTotal:"))
});

impl MemoryLimits {
    pub fn new(container: Option<u64>, machine: Option<u64>) -> Self {
        // cgroup v1 says that there is no limit with a huge one.
        let container = container.filter(|bytes| *bytes < machine.unwrap_or(1 << 60));
        let bounds = container.map(|bytes| bytes / 4 * 3).into_iter().chain(machine.map(|bytes| bytes / 2));
        let together = bounds.min().unwrap_or(4 * MAX_FOR_EACH);
        Self { container, together, each: together.min(MAX_FOR_EACH) }
    }
}

/// The lowest limit of the process's cgroup and of those above it. A container may see its own as the root.
fn cgroup_limit(mount: &Path, memberships: &str) -> Option<u64> {
    let group = |controller: &str| {
        let mut entries = memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let own = entries.find(|(controllers, _)| controllers.split(',').any(|each| each == controller));
        Path::new(own.map_or("", |(_, path)| path.trim_start_matches('/')))
    };
    let of_v2 = group("").ancestors().map(|path| mount.join(path).join("memory.max"));
    let of_v1 = group("memory").ancestors().map(|path| mount.join("memory").join(path).join("memory.limit_in_bytes"));
    of_v2.chain(of_v1).filter_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok()).min()
}

/// From a line of `/proc` such as `RssAnon:  12 kB`.
pub fn bytes_in(text: &str, key: &str) -> Option<u64> {
    let kib = text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?;
    kib.parse::<u64>().ok()?.checked_mul(1024)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_stays_below_that_of_the_container_and_the_memory_of_the_machine() {
        let (large, small) = (Some(16 << 30), Some(1 << 30));
        for (container, machine, mib) in [
            (None, large, (8192, 2048)),
            (Some(u64::MAX / 2), None, (8192, 2048)),
            (Some(512 << 20), large, (384, 384)),
            (None, small, (512, 512)),
        ] {
            let limits = MemoryLimits::new(container, machine);
            assert_eq!((limits.together >> 20, limits.each >> 20), mib);
        }
    }

    #[test]
    fn the_limit_is_found_in_both_versions_of_cgroups_at_any_level() {
        for (memberships, file, expected) in [
            ("0::/\n", "memory.max", Some(256)),
            ("0::/pods/one\n", "pods/memory.max", Some(256)),
            ("0::/pods/one\n", "other/memory.max", None),
            ("4:memory:/pods/one\n0::/\n", "memory/memory.limit_in_bytes", Some(256)),
            ("5:cpu:/\n4:blkio,memory:/pods/one\n", "memory/pods/one/memory.limit_in_bytes", Some(256)),
        ] {
            let mount = tempfile::tempdir().unwrap();
            for (file, text) in [("pods/one/memory.max", "max\n"), (file, "256\n")] {
                std::fs::create_dir_all(mount.path().join(file).parent().unwrap()).unwrap();
                std::fs::write(mount.path().join(file), text).unwrap();
            }
            assert_eq!(cgroup_limit(mount.path(), memberships), expected, "{file}");
        }
    }
}
