//! Builds one program from its Go module. Go checks the module against its checksum database.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::pins::{GO, GoModule};
use super::{Error, conda, on_path, output_of};

/// With the Go on `PATH`. If there is none or it fails, as an old one does, with one from conda-forge under `root`.
pub fn install(module: &GoModule, root: &Path, program: &Path) -> Result<(), Error> {
    let first = build(&on_path("go").unwrap_or_else(|| "go".into()), module, program);
    let (Err(error), Some(client)) = (&first, conda::client()) else { return first };
    eprintln!("{error}\nTrying Go {GO} from conda-forge.");
    let home = root.join(format!("go-{GO}"));
    conda::install(&client, &format!("go-nocgo={GO}"), &home)?;
    build(&home.join("bin/go"), module, program)
}

fn build(go: &Path, module: &GoModule, program: &Path) -> Result<(), Error> {
    let GoModule { path, version, package, version_variable, arch } = module;
    let command = || {
        let mut command = Command::new(go);
        // Linked statically, as the official release is, so that it runs in an image with no base.
        command.envs([("CGO_ENABLED", "0"), ("GOOS", "linux"), ("GOARCH", arch), ("GOWORK", "off")]);
        command.env_remove("GOROOT");
        command
    };
    let name = format!("{path}@v{version}");
    let download = output_of(command().args(["mod", "download", "-json", &name]))?;
    let source = serde_json::from_slice::<Value>(&download).unwrap_or_default()["Dir"].as_str().map(PathBuf::from);
    let source = source.ok_or_else(|| Error::Download { url: name.clone(), cause: "Go names no folder".into() })?;

    eprintln!("Building {name}, which takes some minutes");
    program.parent().map_or(Ok(()), fs::create_dir_all)?;
    // `go install` cannot put a program for another architecture into a chosen folder.
    let mut build = command();
    // The compiler is quicker with fewer collections, and without debug data that the linker would drop.
    build.env("GOGC", "400").current_dir(source);
    build.args(["build", "-buildvcs=false", "-gcflags=all=-dwarf=false", "-ldflags"]);
    output_of(build.arg(format!("-s -w -X {version_variable}=v{version}")).arg("-o").arg(program).arg(package))?;
    Ok(())
}
