//! The node's system: Debian's packages, unpacked and never installed, and the kubelet.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::host::{Scratch, run, run_with_input, workspace};
use crate::tools::Tool;

/// With all that they depend on.
const PACKAGES: [&str; 6] =
    ["busybox-static", "containerd", "containernetworking-plugins", "dnsmasq-base", "mount", "runc"];
const KERNEL: &str = "linux-image-cloud-amd64";

/// Each after those that it needs.
const MODULES: [&str; 12] = [
    "virtio/virtio_ring",
    "virtio/virtio",
    "virtio/virtio_pci_legacy_dev",
    "virtio/virtio_pci_modern_dev",
    "virtio/virtio_pci",
    "block/virtio_blk",
    "../net/core/failover",
    "net/net_failover",
    "net/virtio_net",
    "char/hw_random/virtio-rng",
    "net/veth",
    "../fs/overlayfs/overlay",
];

pub struct Guest {
    home: PathBuf,
}

impl Guest {
    /// The first call on a machine downloads it into `.tools/`.
    pub fn provide() -> Self {
        let kubelet = Tool::Kubelet.path();
        let tools = workspace().join(".tools");
        let home = tools.join(format!("guest-{}", Tool::Kubelet.version()));
        if !home.exists() {
            let partial = tempfile::tempdir_in(&tools).expect("the tools folder is writable");
            unpack(&partial.path().join("root"), download_system);
            unpack(&partial.path().join("kernel"), download_kernel);
            fs::copy(kubelet, partial.path().join("root/usr/bin/kubelet")).expect("the kubelet is copied");
            fs::rename(partial.keep(), &home).expect("the guest is moved into place");
        }
        Self { home }
    }

    pub fn busybox(&self) -> PathBuf {
        self.home.join("root/bin/busybox")
    }

    pub fn kernel(&self) -> PathBuf {
        let is_kernel = |path: &PathBuf| path.to_string_lossy().contains("/boot/vmlinuz-");
        entries(&self.home.join("kernel/boot")).into_iter().find(is_kernel).expect("the package holds a kernel")
    }

    pub fn make_disk(&self, disk: &Path) {
        let root = self.home.join("root");
        write_script(&root.join("init"), include_str!("../../guest/init"));
        File::create(disk).and_then(|file| file.set_len(8 << 30)).expect("the disk is made");
        run(Command::new("/sbin/mke2fs").args(["-q", "-t", "ext4", "-d"]).arg(root).arg(disk)).success();
    }

    pub fn make_initrd(&self, initrd: &Path) {
        let files = Scratch::new("initrd");
        let release = entries(&self.home.join("kernel/lib/modules")).pop().expect("the package holds modules");
        write_script(&files.join("init"), include_str!("../../guest/initrd-init"));
        fs::copy(self.busybox(), files.join("busybox")).expect("busybox is copied");
        let mut names = ["init", "busybox", "modules"].map(str::to_owned).to_vec();
        for (number, module) in MODULES.iter().enumerate() {
            let path = release.join(format!("kernel/drivers/{module}.ko"));
            let bytes = fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}; use Debian 12", path.display()));
            let name = format!("modules/{number:02}.ko");
            files.write(&name, bytes);
            names.push(name);
        }
        let mut cpio = Command::new(self.busybox());
        cpio.current_dir(files.path()).args(["cpio", "-o", "-H", "newc", "-F"]).arg(initrd);
        run_with_input(&mut cpio, &(names.join("\n") + "\n")).success();
    }
}

fn unpack(root: &Path, download: fn(&Path)) {
    let archives = Scratch::new("packages");
    download(archives.path());
    for archive in entries(archives.path()).iter().filter(|path| path.extension().is_some_and(|end| end == "deb")) {
        run(Command::new("dpkg-deb").arg("--extract").arg(archive).arg(root)).success();
    }
}

/// As for a system on which nothing is installed.
fn download_system(folder: &Path) {
    let mut apt = Command::new("apt-get");
    apt.args(["--option=Dir::State::status=/dev/null", "--option=Debug::NoLocking=true"]);
    apt.args(["--option=Dir::Cache::pkgcache=", &format!("--option=Dir::Cache::archives={}", folder.display())]);
    run(apt.args(["install", "--yes", "--download-only", "--no-install-recommends"]).args(PACKAGES)).success();
}

/// Without the tools for booting that it depends on.
fn download_kernel(folder: &Path) {
    let needs = run(Command::new("apt-cache").args(["depends", KERNEL])).success();
    let is_release = |word: &&str| word.starts_with("linux-image-") && *word != KERNEL;
    let release = needs.split_whitespace().find(is_release).expect("the package names the current kernel");
    run(Command::new("apt-get").args(["download", release]).current_dir(folder)).success();
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).expect("the folder is read").flatten().map(|entry| entry.path()).collect()
}

fn write_script(path: &Path, text: &str) {
    let written = fs::write(path, text).and_then(|()| fs::set_permissions(path, Permissions::from_mode(0o755)));
    written.expect("the script is written");
}
