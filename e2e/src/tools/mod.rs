//! Puts the pinned programs into `.tools/`: from conda-forge where a conda client is present, else from their releases.

pub mod foreign;
mod pins;
mod release;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

use pins::Download;
pub use pins::Tool;

use crate::host::workspace;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the test clusters run on Linux for amd64 and arm64, not on {os} for {arch}; use a Linux machine or VM")]
    Platform { os: String, arch: String },
    #[error("cannot write to the tools folder: {0}")]
    Write(#[from] io::Error),
    #[error("cannot install {package} from conda-forge: {output}")]
    Conda { package: String, output: String },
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
            let download = self.download(architecture(env::consts::OS, env::consts::ARCH)?);
            let conda = ["micromamba", "mamba", "conda"].into_iter().find_map(on_path);
            provide(&workspace().join(".tools"), self, conda.as_deref(), &download)
        };
        let installed = self.system_name().and_then(on_path);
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
fn provide(root: &Path, tool: Tool, conda: Option<&Path>, download: &Download) -> Result<PathBuf, Error> {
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
    let home = root.join(home);
    let from_conda = conda.zip(tool.conda_package()).is_some_and(|(client, package)| {
        install_from_conda(client, &format!("{package}={version}"), &home)
            .inspect_err(|error| eprintln!("{error}\nTrying the official release instead."))
            .is_ok()
    });
    let program = home.join("bin").join(name);
    if !(from_conda && program.is_file()) {
        release::install(download, &program)?;
    }
    if link.is_symlink() {
        fs::remove_file(&link)?;
    }
    symlink(target, &link)?;
    Ok(link)
}

fn install_from_conda(client: &Path, package: &str, prefix: &Path) -> Result<(), Error> {
    // One package can hold several of our programs.
    let finished = prefix.join("finished");
    if finished.exists() {
        return Ok(());
    }
    if prefix.exists() {
        fs::remove_dir_all(prefix)?;
    }
    let failed = |output: String| Error::Conda { package: package.into(), output };
    let output = Command::new(client)
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .arg(package)
        .stdin(Stdio::null())
        .output()
        .map_err(|error| failed(error.to_string()))?;
    if !output.status.success() {
        return Err(failed(String::from_utf8_lossy(&output.stderr).trim().into()));
    }
    Ok(fs::write(finished, "")?)
}
