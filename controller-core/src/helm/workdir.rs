//! Private folders for charts, values and credentials on their way to a child process.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;

const PREFIX: &str = "mooring-work-";

/// The folder of one process. It stays locked while that lives.
pub(super) struct Root {
    folder: TempDir,
    _lock: File,
}

impl Root {
    pub fn create() -> io::Result<Self> {
        remove_abandoned();
        let folder =
            tempfile::Builder::new().prefix(PREFIX).permissions(fs::Permissions::from_mode(0o700)).tempdir()?;
        let lock = File::open(folder.path())?;
        lock.lock()?;
        Ok(Self { folder, _lock: lock })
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
pub struct Workdir(TempDir);

impl Workdir {
    pub(super) fn create(root: &Root) -> io::Result<Self> {
        tempfile::Builder::new().prefix("run-").tempdir_in(root.path()).map(Self)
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
