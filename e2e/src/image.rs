//! The container image: its files are laid out on disk, so that the Dockerfile needs no base and runs nothing.

use std::ffi::CStr;
use std::fs::{self, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::host::workspace;
use crate::tools::{self, Tool};

const PROGRAMS: &str = "usr/local/bin";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Tools(#[from] tools::Error),
    #[error("cannot lay out the image: {0}")]
    Write(#[from] io::Error),
    #[error("{} cannot go into the image: {cause}", program.display())]
    Program { program: PathBuf, cause: String },
    #[error("{program} failed: {cause}")]
    Step { program: String, cause: String },
}

/// Fills `target/image/<arch>` under `context`, which is what the Dockerfile copies.
pub fn lay_out(context: &Path, arch: &str, agent: &Path) -> Result<(), Error> {
    let root = context.join("target/image").join(arch);
    if root.exists() {
        fs::remove_dir_all(&root)?;
    }
    let root = Root(root);
    root.add_program("mooring", agent, arch)?;
    symlink("mooring", root.0.join(PROGRAMS).join("fleetagent"))?;
    for tool in [Tool::Helm, Tool::Kustomize] {
        root.add_program(tool.name(), &tool.path_for(arch)?, arch)?;
    }
    root.write("etc/ssl/certs/ca-certificates.crt", certificate_roots(), 0o644)?;
    // These two sources are built into the C library, so a static program resolves names without loading any other.
    root.write("etc/nsswitch.conf", "hosts: files dns\n", 0o644)?;
    root.write("etc/passwd", "mooring:x:1000:1000::/tmp:/sbin/nologin\n", 0o644)?;
    root.write("etc/group", "mooring:x:1000:\n", 0o644)?;
    root.write("usr/share/licenses/mooring/LICENSE", fs::read(workspace().join("LICENSE"))?, 0o644)?;
    fs::create_dir(root.0.join("tmp"))?;
    Ok(fs::set_permissions(root.0.join("tmp"), Permissions::from_mode(0o1777))?)
}

/// Completes a command of buildah, podman or docker, so that it builds what [`lay_out`] left.
pub fn build<'a>(builder: &'a mut Command, context: &Path, arch: &str, tag: &str) -> &'a mut Command {
    builder.args(["build", "--platform", &format!("linux/{arch}"), "--build-arg", &format!("TARGETARCH={arch}")]);
    builder.args(["--tag", tag, "--file"]).arg(workspace().join("Dockerfile")).arg(context)
}

struct Root(PathBuf);

impl Root {
    /// Modes are explicit: the image's user does not own its files, whatever the umask here is.
    fn write(&self, name: &str, content: impl AsRef<[u8]>, mode: u32) -> io::Result<()> {
        let path = self.0.join(name.trim_start_matches('/'));
        fs::create_dir_all(path.parent().unwrap_or(&self.0))?;
        for folder in path.ancestors().skip(1).take_while(|folder| folder.starts_with(&self.0)) {
            fs::set_permissions(folder, Permissions::from_mode(0o755))?;
        }
        fs::write(&path, content)?;
        fs::set_permissions(path, Permissions::from_mode(mode))
    }

    fn add_program(&self, name: &str, program: &Path, arch: &str) -> Result<(), Error> {
        let refuse = |cause: String| Error::Program { program: program.into(), cause };
        let mut header = [0; 20];
        let read = fs::File::open(program).and_then(|mut file| file.read_exact(&mut header));
        read.map_err(|cause| refuse(cause.to_string()))?;
        let machine = if arch == "arm64" { 183 } else { 62 };
        if !header.starts_with(b"\x7fELF") || header[18] != machine {
            return Err(refuse(format!("it is no Linux program for {arch}")));
        }
        let bytes = fs::read(program)?;
        self.write(&format!("{PROGRAMS}/{name}"), &bytes, 0o755)?;
        if let Some(loader) = loader(&bytes) {
            if !tools::foreign::native().is_ok_and(|native| native == arch) {
                return Err(refuse("it needs shared libraries of another architecture; link it statically".into()));
            }
            // The copy is asked, since search paths relative to the original do not hold in the image.
            let libraries = libraries(&self.0.join(PROGRAMS).join(name)).map_err(refuse)?;
            // ldd does not list the loader of a program that needs nothing else.
            for library in libraries.into_iter().chain([loader]) {
                self.write(&library, fs::read(&library)?, 0o755)?;
            }
        }
        Ok(())
    }
}

/// The path in the `PT_INTERP` segment of a 64-bit little-endian ELF file.
fn loader(elf: &[u8]) -> Option<String> {
    let number = |at: usize, size: usize| {
        elf.iter().skip(at).take(size).rev().fold(0, |number: usize, byte| number << 8 | usize::from(*byte))
    };
    let (table, entry_size, entries) = (number(32, 8), number(54, 2), number(56, 2));
    let entry = (0..entries).map(|index| table.saturating_add(index * entry_size)).find(|at| number(*at, 4) == 3)?;
    let path = CStr::from_bytes_until_nul(elf.get(number(entry + 8, 8)..)?).ok()?;
    Some(path.to_string_lossy().into_owned())
}

fn libraries(program: &Path) -> Result<Vec<String>, String> {
    let output = Command::new("ldd").env_remove("LD_LIBRARY_PATH").arg(program).output();
    let output = output.map_err(|cause| format!("cannot run ldd: {cause}"))?;
    let list = String::from_utf8_lossy(&output.stdout);
    if !output.status.success() || list.contains("not found") {
        return Err(format!("its libraries are not all here:\n{list}{}", String::from_utf8_lossy(&output.stderr)));
    }
    Ok(list.split_whitespace().filter(|word| word.starts_with('/')).map(str::to_owned).collect())
}

/// Mozilla's roots, and none that only this machine trusts.
fn certificate_roots() -> String {
    let mut pem = String::new();
    for root in webpki_root_certs::TLS_SERVER_ROOT_CERTS {
        pem += "-----BEGIN CERTIFICATE-----\n";
        for line in root.chunks(48) {
            pem += &BASE64_STANDARD.encode(line);
            pem += "\n";
        }
        pem += "-----END CERTIFICATE-----\n";
    }
    pem
}
