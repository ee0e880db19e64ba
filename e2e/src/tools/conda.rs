//! Installs a package of conda-forge, with whichever conda client is present.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Error, on_path, output_of};

pub fn client() -> Option<PathBuf> {
    ["micromamba", "mamba", "conda"].into_iter().find_map(on_path)
}

pub fn install(client: &Path, package: &str, prefix: &Path) -> Result<(), Error> {
    // One package can hold several of our programs.
    let finished = prefix.join("finished");
    if finished.exists() {
        return Ok(());
    }
    if prefix.exists() {
        fs::remove_dir_all(prefix)?;
    }
    let mut create = Command::new(client);
    create.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
    output_of(create.arg(prefix).arg(package))?;
    Ok(fs::write(finished, "")?)
}
