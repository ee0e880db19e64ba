//! A real node: a kubelet and containerd in qemu, under software emulation.
//!
//! The guest reaches only what is forwarded to it, and all of that is on loopback. No Pod may serve a webhook or an
//! APIService, since the API server would dial the Pod's address from this machine.

mod disk;
mod images;
mod settings;

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::Value;

pub use images::{AGENT_IMAGE, NO_SHELL, Registry, SHELL};

use self::disk::Guest;
use crate::cluster::World;
use crate::cluster::kind::NODE;
use crate::host::{Port, Process, Scratch, lock};
use crate::site::condition;
use crate::wait::{eventually, is_failing};

/// With this name, the API server finds the kubelet on loopback.
pub const NODE_NAME: &str = "localhost";
/// The address of the Service `kubernetes`.
pub const API_ADDRESS: &str = "10.96.0.1";
/// The name under which Pods find the manager.
pub const MANAGER_NAME: &str = "manager.test";

/// A server on loopback, as the node's DNS names it.
pub struct Forward {
    pub name: &'static str,
    pub guest_port: u16,
    pub host_port: u16,
}

pub struct Machine {
    // Dropped before its disks.
    qemu: Mutex<Option<Process>>,
    ready_since: Mutex<Instant>,
    world: Arc<World>,
    guest: Guest,
    network: String,
    _kubelet_port: Port,
    home: Scratch,
}

impl Machine {
    /// Boots a node of `world`, which is from [`World::without_node`]. It has `agent` as [`AGENT_IMAGE`] `:1` and `:2`.
    pub fn start(world: &Arc<World>, agent: Option<&Path>, forwards: &[Forward]) -> Self {
        let (guest, home, kubelet_port) = (Guest::provide(), Scratch::new("node"), Port::reserve());
        guest.make_disk(&home.join("root.img"));
        guest.make_initrd(&home.join("initrd"));
        if let Some(agent) = agent {
            images::archive_agent(agent, &home.join("agent.tar"));
        }
        home.write("settings.tar", settings::archive(&world.downstream, kubelet_port.number(), forwards));

        // A command takes each connection by itself, and a plain address only one.
        let relay = |address: &str, guest_port: u16, host_port: u16| {
            format!("guestfwd=tcp:{address}:{guest_port}-cmd:./busybox nc 127.0.0.1 {host_port}")
        };
        let mut network = vec![
            "user,id=net,restrict=on,ipv6=off,net=10.96.0.0/16,host=10.96.0.2,dns=10.96.0.3,dhcpstart=10.96.0.15"
                .to_owned(),
            format!("hostfwd=tcp:{kubelet_port}-10.96.0.15:{}", kubelet_port.number()),
            relay(API_ADDRESS, 443, world.downstream.port()),
        ];
        network.extend(settings::addressed(forwards).map(|(at, it)| relay(&at, it.guest_port, it.host_port)));
        std::os::unix::fs::symlink(guest.busybox(), home.join("busybox")).expect("the link is made");

        let (qemu, world, network) = (Mutex::default(), Arc::clone(world), network.join(","));
        let machine =
            Self { qemu, ready_since: Instant::now().into(), world, guest, network, _kubelet_port: kubelet_port, home };
        machine.power_on();
        machine
    }

    /// Cuts the power, and waits until the node is back.
    pub fn reboot(&self) {
        lock(&self.qemu).take();
        self.power_on();
    }

    /// Keeps the kubelet from running during `work`, so that the node is down for the cluster while its Pods go on.
    pub fn silent(&self, work: impl FnOnce()) {
        // It stays open, since qemu drops what the guest has not read when the other end closes.
        let mut shell = UnixStream::connect(self.home.join("control")).expect("qemu listens");
        let mut signal = |name: &str| writeln!(shell, "killall -{name} kubelet").expect("the command is sent");
        signal("STOP");
        self.wait_node("it is down", |node| condition(&node["status"], "Ready")["status"] != "True");
        work();
        signal("CONT");
        self.wait_node("it is ready", is_ready);
    }

    /// Since it has last booted or been silent.
    pub fn ready_for(&self) -> Duration {
        lock(&self.ready_since).elapsed()
    }

    /// Leaves the log of the kernel, containerd and the kubelet behind, and says where.
    pub fn keep_console(&self) {
        self.home.keep();
        eprintln!("--- the node's console is in {}", self.home.join("console.log").display());
    }

    fn power_on(&self) {
        let boot = |node: &Value| node["status"]["nodeInfo"]["bootID"].clone();
        let last_boot = boot(&self.world.downstream.get(NODE, "", NODE_NAME).unwrap_or_default());
        let mut qemu = Command::new("qemu-system-x86_64");
        qemu.current_dir(self.home.path()).args(["-nodefaults", "-no-reboot", "-display", "none"]);
        qemu.args(["-accel", "tcg,tb-size=512", "-cpu", "Nehalem,+aes,+pclmulqdq", "-smp", "1", "-m", "3072"]);
        qemu.arg("-kernel").arg(self.guest.kernel()).args(["-initrd", "initrd"]);
        // With `norandmaps` a program starts at the same address each time, so that qemu translates it only once.
        qemu.args(["-append", "console=ttyS0 quiet panic=-1 mitigations=off norandmaps tsc=reliable"]);
        qemu.args(["-serial", "stdio", "-serial", "unix:control,server=on,wait=off"]);
        for disk in ["root.img", "settings.tar", "agent.tar"].into_iter().filter(|disk| self.home.join(disk).exists()) {
            qemu.args(["-drive", &format!("file={disk},format=raw,if=virtio,cache=unsafe")]);
        }
        qemu.args(["-netdev", &self.network, "-device", "virtio-net-pci,netdev=net,romfile="]);
        qemu.args(["-device", "virtio-rng-pci"]);
        *lock(&self.qemu) = Some(Process::spawn(&mut qemu, &self.home.join("console.log")));
        self.wait_node("it has booted", |node| is_ready(node) && boot(node) != last_boot);
    }

    fn wait_node(&self, what: &str, wanted: impl Fn(&Value) -> bool) {
        eventually(&format!("the node: {what}"), || {
            lock(&self.qemu).as_mut().expect("qemu was started").assert_running();
            self.world.downstream.get(NODE, "", NODE_NAME).is_some_and(|node| wanted(&node))
        });
        *lock(&self.ready_since) = Instant::now();
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        if is_failing() {
            self.keep_console();
        }
    }
}

fn is_ready(node: &Value) -> bool {
    condition(&node["status"], "Ready")["status"] == "True"
}
