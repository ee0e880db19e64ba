//! Finding the two programs.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::process::Command;

use super::workdir::{Root, Workdir};
use super::{ProgramError, child};

/// Earlier ones can drop the last newline of block text, which silently changes keys and config files.
const SOUND_HELM: [u32; 3] = [4, 2, 4];

pub struct Programs {
    helm: PathBuf,
    /// Only bundles with a kustomization need it.
    kustomize: Option<PathBuf>,
    own_binary: PathBuf,
    root: Mutex<Arc<Root>>,
    pub(super) running: AtomicUsize,
    /// Whether what a kustomization names on other servers is fetched for it.
    pub remote_bases: bool,
}

impl Programs {
    pub fn find(helm: Option<&Path>, kustomize: Option<&Path>) -> Result<Self, ProgramError> {
        let named_kustomize = kustomize.is_some();
        let kustomize = locate(kustomize, "kustomize");
        if named_kustomize && kustomize.is_none() {
            return Err(ProgramError::Find("kustomize"));
        }
        let helm = locate(helm, "helm").ok_or(ProgramError::Find("helm"))?;
        let own_binary = std::env::current_exe()?;
        let root = Mutex::new(Arc::new(Root::create(&own_binary)?));
        Ok(Self { helm, kustomize, own_binary, root, running: 0.into(), remote_bases: true })
    }

    /// Made anew if something, such as a cleaner of old files, has been at it.
    fn root(&self) -> Result<Arc<Root>, ProgramError> {
        let mut root = self.root.lock();
        if !root.is_whole() {
            *root = Arc::new(Root::create(&self.own_binary)?);
        }
        Ok(root.clone())
    }

    /// Helm's version, if it can be used.
    pub async fn helm_version(&self) -> Result<String, ProgramError> {
        let found = self.version(&self.helm, &["version", "--template={{.Version}}"]).await?;
        if numbers(&found) < SOUND_HELM {
            return Err(ProgramError::TooOld { path: self.helm.display().to_string(), found });
        }
        Ok(found)
    }

    pub async fn kustomize_version(&self) -> Result<String, ProgramError> {
        self.version(self.kustomize_path()?, &["version"]).await
    }

    async fn version(&self, program: &Path, arguments: &[&str]) -> Result<String, ProgramError> {
        let failed = |source| ProgramError::Start { program: program.display().to_string(), source };
        let mut command = self.command(program, self.root()?.path());
        let run = command
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .args(arguments)
            .stdout(Stdio::piped())
            .output();
        let output = tokio::time::timeout(Duration::from_mins(1), run)
            .await
            .map_err(|late| failed(late.into()))?
            .map_err(failed)?;
        if !output.status.success() {
            return Err(failed(std::io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned())));
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    pub fn workdir(&self) -> Result<Workdir, ProgramError> {
        Ok(Workdir::create(self.root()?)?)
    }

    /// The private folder of this process.
    pub fn folder(&self) -> Result<PathBuf, ProgramError> {
        Ok(self.root()?.path().into())
    }

    pub fn is_helm_running(&self) -> bool {
        self.running.load(Ordering::Relaxed) > 0
    }

    pub(super) fn kustomize_path(&self) -> Result<&Path, ProgramError> {
        self.kustomize.as_deref().ok_or(ProgramError::Find("kustomize"))
    }

    pub(super) fn command(&self, program: &Path, home: &Path) -> Command {
        child::command(&self.own_binary, program, home)
    }

    pub(super) fn helm_command(&self, workdir: &Workdir) -> Command {
        // For a kubeconfig's credential plugin, and a cluster whose kubeconfig names no CA.
        const PASSED: [&str; 7] =
            ["PATH", "HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR"];
        let mut command = self.command(&self.helm, workdir.path());
        command.envs(PASSED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.env("HELM_PLUGINS", workdir.plugins());
        command
    }
}

/// Major, minor and patch. What is missing counts as 0: a Helm that was built without its Makefile says `v4.2`.
fn numbers(version: &str) -> [u32; 3] {
    let mut parts = version.trim_start_matches('v').split(['.', '-', '+']).map_while(|part| part.parse().ok()).fuse();
    [(); 3].map(|()| parts.next().unwrap_or(0))
}

/// Whether there is a program at this path, or of this name on `PATH`.
pub fn exists(program: &Path) -> bool {
    locate(Some(program), "").is_some()
}

fn locate(given: Option<&Path>, name: &str) -> Option<PathBuf> {
    let wanted = given.unwrap_or(Path::new(name));
    let is_program =
        |path: &PathBuf| path.metadata().is_ok_and(|meta| meta.is_file() && meta.permissions().mode() & 0o111 != 0);
    let candidates = if wanted.components().count() > 1 {
        vec![wanted.to_owned()]
    } else {
        std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(wanted)).collect()
    };
    candidates.into_iter().find(is_program).and_then(|path| std::path::absolute(path).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_by_their_numbers() {
        for sound in ["v4.2.4", "v4.2.4+g1a2b3c", "v4.2.10", "v4.10.0-rc.1", "5.0.0"] {
            assert!(numbers(sound) >= SOUND_HELM, "{sound}");
        }
        for outdated in ["v4.2.3", "v4.2", "v4.2+unreleased.9", "v4.1.9", "", "helm"] {
            assert!(numbers(outdated) < SOUND_HELM, "{outdated}");
        }
    }
}
