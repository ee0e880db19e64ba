//! A child process that cannot outlive its owner.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::Signal;

use super::tether::Tether;
use super::tree;

/// Dropping it, or the death of this process, kills the child and all in its process group.
pub struct Process {
    child: Child,
    log: PathBuf,
    _tether: Tether,
}

impl Process {
    /// Starts the command with both of its outputs appended to `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Self {
        let file = File::options().create(true).append(true).open(log).expect("the log opens");
        command.stdin(Stdio::null()).stdout(file.try_clone().expect("the log is shared")).stderr(file);
        Self::spawn_wired(command, log)
    }

    /// Starts a command whose input and outputs are already set.
    pub(super) fn spawn_wired(command: &mut Command, log: &Path) -> Self {
        let tether = Tether::new("kill -s KILL 0", "");
        let child = command.process_group(tether.group()).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot run {}: {error}", command.get_program().display()));
        Self { child, log: log.to_owned(), _tether: tether }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the child can be waited for")
    }

    /// Signals this process alone, not its children.
    pub fn signal(&mut self, signal: Signal) {
        if self.exit_status().is_none() {
            tree::signal(self.id(), signal);
        }
    }

    /// Kills it and all its descendants with no time to react, as a power cut does.
    pub fn kill_tree(&mut self) {
        if self.exit_status().is_none() {
            tree::kill(self.id());
        }
        let _ = self.child.wait();
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Panics with the end of the log if the process has ended.
    #[track_caller]
    pub fn assert_running(&mut self) {
        if let Some(status) = self.exit_status() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            panic!(
                "{} ends with {status}:\n{}",
                self.log.display(),
                lines[lines.len().saturating_sub(20)..].join("\n")
            );
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill_tree();
    }
}
