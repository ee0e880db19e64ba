//! Clean-up that also happens when this process is killed, or exits without dropping its statics.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// A shell that runs a script once our end of its pipe closes. It leads a new process group, out of Ctrl-C's reach.
pub struct Tether(Child);

impl Tether {
    pub fn new(script: &str, argument: impl AsRef<OsStr>) -> Self {
        let shell = Command::new("/bin/sh")
            .args(["-c", &format!("read -r line; {script}"), "tether"])
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn();
        Self(shell.expect("/bin/sh runs"))
    }

    pub fn group(&self) -> i32 {
        self.0.id().cast_signed()
    }
}

impl Drop for Tether {
    fn drop(&mut self) {
        // `wait` closes the pipe first.
        let _ = self.0.wait();
    }
}
