//! A private folder that is removed however this process ends, unless a failure asks to keep it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::tether::Tether;

// The second try is for when we were killed, and our children are still writing as they die.
const REMOVE: &str = r#"[ -e "$1/keep" ] || rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#;

pub struct Scratch {
    path: PathBuf,
    _tether: Tether,
}

impl Scratch {
    pub fn new(purpose: &str) -> Self {
        let folder = tempfile::Builder::new()
            .prefix(&format!("mooring-{purpose}-"))
            .permissions(Permissions::from_mode(0o700))
            .tempdir();
        let path = folder.expect("the temporary folder is writable").keep();
        Self { _tether: Tether::new(REMOVE, &path), path }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// Writes a file, with the folders above it, and gives its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&self.path)).expect("the folder is made");
        fs::write(&path, content).expect("the file is written");
        path
    }

    /// Writes a shell script that can be run as a program.
    pub fn script(&self, name: &str, body: &str) -> PathBuf {
        let source = self.write(&format!("{name}.source"), format!("#!/bin/sh\n{body}\n"));
        // A file that we open for writing stays "busy" in each child that another thread is just starting.
        let mut install = std::process::Command::new("install");
        super::run(install.args(["-m", "755"]).arg(source).arg(self.join(name))).success();
        self.join(name)
    }

    /// Leaves the folder behind, for its logs.
    pub fn keep(&self) {
        let _ = fs::write(self.join("keep"), "");
    }
}
