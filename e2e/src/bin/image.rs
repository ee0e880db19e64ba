//! Builds the container image.

use std::env;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use clap::Parser;
use e2e::image::{self, Error};
use e2e::{tools, workspace};

/// Builds the container image. It pulls nothing from a registry.
#[derive(Parser)]
#[command(name = "image/build")]
struct Settings {
    /// The name of the image
    #[arg(long, env = "IMAGE", default_value = concat!("localhost/mooring:", env!("CARGO_PKG_VERSION")))]
    image: String,
    /// Its architecture [default: this machine's]
    #[arg(long, env = "IMAGE_ARCH", value_parser = ["amd64", "arm64"])]
    arch: Option<String>,
    /// An agent that is already built. The shared libraries that it needs are copied too
    #[arg(long, env = "IMAGE_AGENT")]
    agent: Option<PathBuf>,
    /// The cargo profile with which to build the agent
    #[arg(long, env = "IMAGE_PROFILE", default_value = "release")]
    profile: String,
    /// buildah, podman or docker
    #[arg(long, env = "IMAGE_BUILDER", default_value = "buildah")]
    builder: PathBuf,
}

fn main() -> ExitCode {
    match make(&Settings::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn make(settings: &Settings) -> Result<(), Error> {
    let arch = settings.arch.as_deref().map_or_else(|| tools::foreign::native(), Ok)?;
    // A missing builder should not show only after minutes of compiling.
    step(Command::new(&settings.builder).arg("--version"))?;
    let agent = settings.agent.clone().map_or_else(|| compile(arch, &settings.profile), Ok)?;
    image::lay_out(workspace(), arch, &agent)?;
    step(image::build(&mut Command::new(&settings.builder), workspace(), arch, &settings.image))?;
    println!("Built {} for linux/{arch}", settings.image);
    Ok(())
}

/// Links the agent statically, so that it needs nothing of this machine.
fn compile(arch: &str, profile: &str) -> Result<PathBuf, Error> {
    let cpu = if arch == "arm64" { "aarch64" } else { "x86_64" };
    let target = format!("{cpu}-unknown-linux-gnu");
    let folder = workspace().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()));
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(workspace()).args(["rustc", "--locked", "--package", "mooring", "--bin", "mooring"]);
    cargo.args(["--profile", profile, "--target", &target, "--target-dir"]).arg(&folder);
    let linker = format!("CARGO_TARGET_{}_LINKER", target.to_uppercase().replace('-', "_"));
    if cpu != env::consts::ARCH && env::var_os(&linker).is_none() {
        cargo.env(linker, format!("{cpu}-linux-gnu-gcc"));
    }
    cargo.env("OPENSSL_STATIC", "1");
    // pkg-config answers for this machine only. Debian's package for the other architecture lies here.
    if cpu != env::consts::ARCH && env::var_os("OPENSSL_LIB_DIR").is_none() && env::var_os("OPENSSL_DIR").is_none() {
        cargo.env("OPENSSL_LIB_DIR", format!("/usr/lib/{cpu}-linux-gnu")).env("OPENSSL_INCLUDE_DIR", "/usr/include");
    }
    step(cargo.args(["--", "-C", "target-feature=+crt-static"]))?;
    Ok(folder.join(target).join(if profile == "dev" { "debug" } else { profile }).join("mooring"))
}

fn step(command: &mut Command) -> Result<(), Error> {
    let cause = match command.status() {
        Ok(status) if status.success() => return Ok(()),
        Ok(status) => status.to_string(),
        Err(cause) => cause.to_string(),
    };
    Err(Error::Step { program: command.get_program().display().to_string(), cause })
}
