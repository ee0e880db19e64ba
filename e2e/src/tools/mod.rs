//! Puts the pinned programs into `.tools/`, each from the first source that this machine can reach.

mod conda;
mod debian;
pub mod foreign;
mod go;
mod pins;
mod release;
mod source;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

pub use pins::Tool;
use source::Source;

use crate::host::workspace;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the test clusters run on Linux for amd64 and arm64, not on {os} for {arch}; use a Linux machine or VM")]
    Platform { os: String, arch: String },
    #[error("cannot write to the tools folder: {0}")]
    Write(#[from] io::Error),
    #[error("`{command}` failed: {output}")]
    Command { command: String, output: String },
    #[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))]
    EverySource(Vec<Self>),
    #[error("cannot download {url}: {cause}")]
    Download { url: String, cause: String },
    #[error("{url} holds no checksum for {file}")]
    NoChecksum { url: String, file: String },
    #[error("{url} has the SHA-256 {actual}, but {expected} was published; nothing was installed")]
    Checksum { url: String, expected: String, actual: String },
    #[error("{url} does not hold {member}")]
    NoMember { url: String, member: String },
}

impl Tool {
    /// The program's path. The first call on a machine installs it.
    pub fn path(self) -> PathBuf {
        let provide = || {
            let sources = Source::native(self, foreign::native()?);
            provide(&workspace().join(".tools"), self, &sources)
        };
        let installed = self.debian().and_then(|debian| on_path(debian.program));
        installed.map_or_else(provide, Ok).unwrap_or_else(|error| panic!("cannot provide {}: {error}", self.name()))
    }

    pub fn command(self) -> Command {
        Command::new(self.path())
    }
}

/// The folder that holds all the essential programs, for use as `PATH`.
pub fn bin() -> PathBuf {
    for tool in Tool::ESSENTIAL {
        tool.path();
    }
    workspace().join(".tools/bin")
}

pub fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| path.is_file())
}

fn architecture(os: &str, arch: &str) -> Result<&'static str, Error> {
    match (os, arch) {
        ("linux", "x86_64") => Ok("amd64"),
        ("linux", "aarch64") => Ok("arm64"),
        _ => Err(Error::Platform { os: os.into(), arch: arch.into() }),
    }
}

/// The link in `bin/` is made last and names the version, so a broken-off or outdated install never counts.
fn provide(root: &Path, tool: Tool, sources: &[Source]) -> Result<PathBuf, Error> {
    let (name, version) = (tool.name(), tool.version());
    let home = format!("{}-{version}", tool.conda_package().unwrap_or(name));
    let target = Path::new("..").join(&home).join("bin").join(name);
    let link = root.join("bin").join(name);
    let is_current = || link.is_file() && fs::read_link(&link).is_ok_and(|found| found == target);
    if is_current() {
        return Ok(link);
    }

    fs::create_dir_all(root.join("bin"))?;
    let turn = File::create(root.join("lock"))?;
    turn.lock()?;
    if is_current() {
        return Ok(link);
    }
    eprintln!("Installing {name} {version} into {}", root.display());
    source::install(sources, root, &root.join(home), name)?;
    if link.is_symlink() {
        fs::remove_file(&link)?;
    }
    symlink(target, &link)?;
    Ok(link)
}

fn output_of(command: &mut Command) -> Result<Vec<u8>, Error> {
    let output = match command.stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => return Ok(output.stdout),
        // `go mod download -json` reports its errors on standard output.
        Ok(output) => String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).trim().into(),
        Err(error) => error.to_string(),
    };
    Err(Error::Command { command: format!("{command:?}"), output })
}
