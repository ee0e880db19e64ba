//! Private folders for charts, values and credentials on their way to a child process.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;

use super::relay;

const PLUGINS: &str = "plugins";
const PREFIX: &str = "mooring-work-";

/// The folder of one process. It stays locked while that lives.
pub(super) struct Root {
    folder: TempDir,
    plugin: PathBuf,
    _lock: File,
}

impl Root {
    pub fn create(own_binary: &Path) -> io::Result<Self> {
        fs::create_dir_all(std::env::temp_dir())?;
        remove_abandoned();
        let folder =
            tempfile::Builder::new().prefix(PREFIX).permissions(fs::Permissions::from_mode(0o700)).tempdir()?;
        let lock = File::open(folder.path())?;
        lock.lock()?;
        std::os::unix::fs::symlink(own_binary, folder.path().join("self"))?;
        let plugin = relay::install(&folder.path().join(PLUGINS))?;
        Ok(Self { folder, plugin, _lock: lock })
    }

    pub fn is_whole(&self) -> bool {
        self.plugin.is_file() && self.path().join("self").is_symlink()
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// A killed agent leaves values on disk, and a pod's `/tmp` outlives its container.
fn remove_abandoned() {
    let entries = fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX)) {
        // A folder that was made this instant may not be locked yet.
        let is_settled = |meta: fs::Metadata| {
            meta.is_dir() && meta.modified().is_ok_and(|at| at.elapsed().is_ok_and(|age| age > Duration::from_secs(1)))
        };
        if entry.metadata().is_ok_and(is_settled)
            && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

/// The folder of one deploy or uninstall. It is removed when dropped.
pub struct Workdir(TempDir, Arc<Root>);

impl Workdir {
    pub(super) fn create(root: Arc<Root>) -> io::Result<Self> {
        tempfile::Builder::new().prefix("run-").tempdir_in(root.path()).map(|folder| Self(folder, root))
    }

    pub(super) fn plugins(&self) -> PathBuf {
        self.1.path().join(PLUGINS)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Replaces the subfolder `under` with `files`, whose paths must be clean and relative.
    pub fn write_tree<N, C>(&self, under: &str, files: impl Iterator<Item = (N, C)>) -> io::Result<()>
    where
        N: AsRef<Path>,
        C: AsRef<[u8]>,
    {
        let top = self.path().join(under);
        if top.exists() {
            fs::remove_dir_all(&top)?;
        }
        for (name, content) in files {
            let path = top.join(name);
            fs::create_dir_all(path.parent().unwrap_or(&top))?;
            fs::write(path, content)?;
        }
        Ok(())
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> io::Result<()> {
        fs::write(self.path().join(name), content)
    }
}
