//! The ways to get a program, and the order in which they are tried.

use std::path::{Path, PathBuf};

use super::pins::{Debian, Download, GoModule};
use super::{Error, Tool, conda, debian, go, on_path, release};

pub enum Source {
    Conda { client: PathBuf, package: String },
    Release(Download),
    Debian(Debian),
    Go(GoModule),
}

impl Source {
    /// Those that give a program for any architecture.
    pub fn portable(tool: Tool, arch: &str) -> Vec<Self> {
        [Some(Self::Release(tool.download(arch))), tool.go_module(arch).map(Self::Go)].into_iter().flatten().collect()
    }

    pub fn native(tool: Tool, arch: &str) -> Vec<Self> {
        let conda = conda::client()
            .zip(tool.conda_package())
            .map(|(client, package)| Self::Conda { client, package: format!("{package}={}", tool.version()) });
        let debian = on_path("apt-get").and(tool.debian()).map(Self::Debian);
        conda.into_iter().chain(Self::portable(tool, arch)).chain(debian).collect()
    }

    /// Makes `<home>/bin/<name>`.
    fn install(&self, root: &Path, home: &Path, name: &str) -> Result<(), Error> {
        let program = home.join("bin").join(name);
        match self {
            Self::Conda { client, package } => {
                conda::install(client, package, home)?;
                program.is_file().then_some(()).ok_or(Error::NoMember { url: package.clone(), member: name.into() })
            }
            Self::Release(download) => release::install(download, &program),
            Self::Debian(debian) => debian::install(debian, &program),
            Self::Go(module) => go::install(module, root, &program),
        }
    }
}

/// Makes `<home>/bin/<name>` from the first source that works. `root` is the tools folder.
pub fn install(sources: &[Source], root: &Path, home: &Path, name: &str) -> Result<(), Error> {
    let mut failures = Vec::new();
    for source in sources {
        if let Some(error) = failures.last() {
            eprintln!("{error}\nTrying another source.");
        }
        match source.install(root, home, name) {
            Ok(()) => return Ok(()),
            Err(error) => failures.push(error),
        }
    }
    Err(Error::EverySource(failures))
}
