//! The agent's process, started as the manager's Deployment starts it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, fs};

use rustix::process::Signal;

use super::Metrics;
use crate::host::http::fetch;
use crate::host::{Port, Process, Scratch, lock, tree, workspace};
use crate::tools;
use crate::wait::eventually;

/// The binary under test: `MOORING_BIN`, or else the debug build.
pub fn binary() -> PathBuf {
    let named = |variable| env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
    let built = || named("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()).join("debug/mooring");
    let path = workspace().join(named("MOORING_BIN").unwrap_or_else(built));
    assert!(path.is_file(), "there is no agent at {}: run `cargo build`, or set MOORING_BIN", path.display());
    path
}

/// The binary under test, run in the checkout, with `helm` and `kustomize` on its `PATH` and no cluster.
pub fn mooring(arguments: &[&str]) -> Command {
    let mut command = Command::new(binary());
    command.env_clear().env("PATH", tools::bin()).current_dir(workspace()).args(arguments);
    command
}

#[derive(Clone)]
pub(super) struct Launch {
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
    pub variables: BTreeMap<String, OsString>,
}

pub struct Agent {
    launch: Mutex<Launch>,
    process: Mutex<Option<Process>>,
    /// Other tests rely on it, so none may stop it.
    pub(super) is_shared: bool,
    /// It was started, and the test has neither stopped it nor waited for its end.
    should_run: AtomicBool,
    metrics_port: Port,
    probe_port: Port,
    home: Scratch,
}

impl Agent {
    pub(super) fn new(launch: Launch) -> Self {
        let home = Scratch::new("agent");
        fs::create_dir(home.join("tmp")).expect("the folder is made");
        let (metrics_port, probe_port) = (Port::reserve(), Port::reserve());
        Self {
            launch: Mutex::new(launch),
            process: Mutex::default(),
            is_shared: false,
            should_run: AtomicBool::new(false),
            metrics_port,
            probe_port,
            home,
        }
    }

    /// Another pod of the same Deployment, not yet started.
    #[must_use]
    pub fn replica(&self, pod_name: &str) -> Self {
        let replica = Self::new(lock(&self.launch).clone());
        replica.set("POD_NAME", pod_name);
        replica
    }

    /// Sets a variable for the next start. To the agent, an empty one is unset.
    pub fn set(&self, variable: &str, value: impl AsRef<OsStr>) {
        lock(&self.launch).variables.insert(variable.into(), value.as_ref().into());
    }

    /// Replaces the flags for the next start.
    pub fn set_arguments(&self, arguments: &[&str]) {
        lock(&self.launch).arguments = arguments.iter().map(OsString::from).collect();
    }

    /// Replaces the binary for the next start.
    pub fn set_program(&self, program: &Path) {
        lock(&self.launch).program = program.into();
    }

    /// The command that [`Self::start`] runs, for a test that expects it to end by itself.
    pub fn command(&self) -> Command {
        let launch = lock(&self.launch);
        let mut command = Command::new(&launch.program);
        command
            .env_clear()
            .current_dir(self.home.path())
            .env("PATH", tools::bin())
            // Even root cannot create this.
            .env("HOME", "/proc/no-home")
            .env("TMPDIR", self.home.join("tmp"))
            .env("FLEET_AGENT_METRICS_BIND_ADDRESS", self.metrics_port.to_string())
            .env("FLEET_AGENT_PROBE_BIND_ADDRESS", self.probe_port.to_string())
            .envs(&launch.variables)
            .args(&launch.arguments);
        command
    }

    /// Starts it, and does not wait for it to be ready.
    pub fn start(&self) {
        assert!(!self.is_running(), "the agent runs already");
        *lock(&self.process) = Some(Process::spawn(&mut self.command(), &self.log_path()));
        self.should_run.store(true, Ordering::Relaxed);
    }

    /// Kills it and its children at once, as a power cut does.
    pub fn kill(&self) {
        self.disturb(Process::kill_tree);
    }

    /// Kills it alone, as the kernel does when memory runs out.
    pub fn kill_alone(&self) {
        self.disturb(|process| process.signal(Signal::KILL));
        self.wait_exit();
    }

    /// Keeps it from running during `work`, so that all that happens meanwhile reaches it at once.
    pub fn frozen(&self, work: impl FnOnce()) {
        tree::signal(self.id(), Signal::STOP);
        work();
        tree::signal(self.id(), Signal::CONT);
    }

    /// Sends SIGTERM, and does not wait.
    pub fn terminate(&self) {
        self.disturb(|process| process.signal(Signal::TERM));
    }

    /// Sends SIGTERM and waits for the end.
    #[track_caller]
    pub fn stop(&self) -> ExitStatus {
        self.terminate();
        self.wait_exit()
    }

    /// Kills it and starts it again.
    pub fn restart(&self) {
        self.kill();
        self.start();
    }

    #[track_caller]
    pub fn wait_exit(&self) -> ExitStatus {
        self.should_run.store(false, Ordering::Relaxed);
        eventually("the agent exits", || self.with_process(Process::exit_status))
    }

    /// Waits until `/readyz` passes.
    #[track_caller]
    pub fn wait_ready(&self) {
        eventually("the agent is ready", || {
            self.assert_running();
            self.probe("/readyz") == Some(200)
        });
    }

    pub fn is_running(&self) -> bool {
        lock(&self.process).as_mut().is_some_and(|process| process.exit_status().is_none())
    }

    #[track_caller]
    pub fn assert_running(&self) {
        self.with_process(Process::assert_running);
    }

    #[track_caller]
    pub fn assert_not_crashed(&self) {
        if self.should_run.load(Ordering::Relaxed) {
            self.assert_running();
        }
    }

    pub fn id(&self) -> u32 {
        self.with_process(|process| process.id())
    }

    /// The IDs of all its descendants.
    pub fn children(&self) -> Vec<u32> {
        tree::members(self.id()).split_off(1)
    }

    pub fn cpu_time(&self) -> Duration {
        tree::cpu_time(self.id())
    }

    pub fn memory_kib(&self) -> u64 {
        tree::memory_kib(self.id())
    }

    /// Both of its outputs, over all its starts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_path()).unwrap_or_default()).into_owned()
    }

    pub fn log_path(&self) -> PathBuf {
        self.home.join("agent.log")
    }

    /// The folder with its log, and with its `TMPDIR` as `tmp`.
    pub fn home(&self) -> &Scratch {
        &self.home
    }

    /// The status code of `/healthz` or `/readyz`. `None` if nothing answers.
    pub fn probe(&self, path: &str) -> Option<u16> {
        fetch(&self.probe_port, path).map(|(code, _)| code)
    }

    #[track_caller]
    pub fn metrics(&self) -> Metrics {
        let scrape = || fetch(&self.metrics_port, "/metrics").filter(|(code, _)| *code == 200);
        Metrics { text: eventually("the agent serves its metrics", scrape).1 }
    }

    fn disturb(&self, action: impl FnOnce(&mut Process)) {
        assert!(!self.is_shared, "other tests use this agent: take one from `Site::builder()`");
        self.should_run.store(false, Ordering::Relaxed);
        self.with_process(action);
    }

    fn with_process<T>(&self, action: impl FnOnce(&mut Process) -> T) -> T {
        action(lock(&self.process).as_mut().expect("the agent was started"))
    }
}
