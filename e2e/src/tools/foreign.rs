//! Programs for a machine that may not be this one, as an image needs them.

use std::path::PathBuf;
use std::{env, fs};

use super::source::{self, Source};
use super::{Error, Tool, architecture};
use crate::host::workspace;

/// This machine, as `amd64` or `arm64`.
pub fn native() -> Result<&'static str, Error> {
    architecture(env::consts::OS, env::consts::ARCH)
}

impl Tool {
    /// Another architecture gets the official release or a static build, which need no libraries from this machine.
    pub fn path_for(self, arch: &str) -> Result<PathBuf, Error> {
        if native().is_ok_and(|native| native == arch) {
            return Ok(self.path());
        }
        let root = workspace().join(".tools");
        let program = root.join(format!("{arch}/{}-{}", self.name(), self.version()));
        if !program.is_file() {
            fs::create_dir_all(root.join(arch))?;
            let partial = tempfile::tempdir_in(root.join(arch))?;
            source::install(&Source::portable(self, arch), &root, partial.path(), self.name())?;
            fs::rename(partial.path().join("bin").join(self.name()), &program)?;
        }
        Ok(program)
    }
}
