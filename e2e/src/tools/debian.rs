//! Takes one program out of a package of this system. Installing the package would need root, and start a server.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use super::pins::Debian;
use super::{Error, output_of, release};

pub fn install(debian: &Debian, program: &Path) -> Result<(), Error> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    let mut found = unpack(debian, folder, &[]);
    if found.is_err() {
        // The system's lists may be empty or stale, and only root can renew those.
        fs::create_dir_all(folder.join("lists/partial"))?;
        let own_lists = [("Dir::State::Lists", folder.join("lists")), ("Dir::Cache", folder.into())]
            .map(|(option, path)| format!("--option={option}={}", path.display()));
        // It fails if any one source does, which need not be the one that has the package.
        let _ = output_of(Command::new("apt-get").args(&own_lists).arg("update"));
        found = unpack(debian, folder, &own_lists);
    }
    release::save(&mut found?, program)
}

fn unpack(debian: &Debian, folder: &Path, options: &[String]) -> Result<File, Error> {
    let mut failures = Vec::new();
    for package in debian.packages {
        match unpack_one(package, debian.program, folder, options) {
            Ok(program) => return Ok(program),
            Err(error) => failures.push(error),
        }
    }
    Err(Error::EverySource(failures))
}

fn unpack_one(package: &str, program: &str, folder: &Path, options: &[String]) -> Result<File, Error> {
    let folder = tempfile::tempdir_in(folder)?;
    output_of(Command::new("apt-get").args(options).args(["download", package]).current_dir(&folder))?;
    let archives = fs::read_dir(&folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, Error>>()?;
    output_of(Command::new("dpkg-deb").arg("--extract").args(archives).arg(folder.path().join("files")))?;
    let member = format!("usr/bin/{program}");
    File::open(folder.path().join("files").join(&member)).map_err(|_| Error::NoMember { url: package.into(), member })
}
