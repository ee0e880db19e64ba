//! The images that the node runs, and the registry from which it pulls the small ones.

use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::Forward;
use super::disk::Guest;
use crate::host::{Port, Process, Scratch, run};
use crate::image;
use crate::site::Link;
use crate::tools::Tool;
use crate::wait::eventually;

/// The project's own. It comes on a disk, since pulling it under emulation takes minutes.
pub const AGENT_IMAGE: &str = "localhost/mooring";
/// Busybox, with `sh`.
pub const SHELL: &str = "registry.test/shell:1";
/// A repository whose images hold the one program `/sleep`, which they run. See [`Registry::push_without_shell`].
pub const NO_SHELL: &str = "registry.test/no-shell";

/// The real registry, as `registry.test`.
pub struct Registry {
    /// The node's way to it.
    pub link: Link,
    _process: Process,
    port: Port,
    home: Scratch,
}

impl Registry {
    pub fn start() -> Self {
        let (home, port) = (Scratch::new("registry"), Port::reserve());
        let storage = json!({"filesystem": {"rootdirectory": home.join("data")}});
        let config =
            json!({"version": "0.1", "storage": storage, "http": {"addr": port.to_string(), "secret": "test"}});
        let mut serve = Tool::Registry.command();
        serve.arg("serve").arg(home.write("config.yaml", config.to_string()));
        let mut process = Process::spawn(&mut serve, &home.join("log"));
        eventually("the registry answers", || {
            process.assert_running();
            TcpStream::connect(port.to_string()).is_ok()
        });
        let registry = Self { link: Link::to(port.number()), _process: process, port, home };
        for name in [SHELL, "registry.test/shell:sandbox"] {
            registry.push(name, "bin/sleep", |root| {
                for applet in ["sh", "dd", "httpd", "tail", "touch"] {
                    symlink("sleep", root.join("bin").join(applet)).expect("the link is made");
                }
            });
        }
        registry
    }

    pub fn forward(&self) -> Forward {
        Forward { name: "registry.test", guest_port: 80, host_port: self.link.port() }
    }

    /// Pushes an image that no node has yet, with so many random bytes in it, and gives its name.
    pub fn push_without_shell(&self, tag: &str, filling: usize) -> String {
        let name = format!("{NO_SHELL}:{tag}");
        let filling: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(filling).collect();
        self.push(&name, "sleep", |root| fs::write(root.join("filling"), filling).expect("the file is written"));
        name
    }

    fn push(&self, name: &str, program: &str, complete: impl FnOnce(&Path)) {
        let builder = Builder::new();
        let path = builder.home.write(&format!("context/root/{program}"), "");
        fs::copy(Guest::provide().busybox(), path).expect("busybox is copied");
        complete(&builder.home.join("context/root"));
        let recipe = format!("FROM scratch\nCOPY root/ /\nENV PATH=/bin\nCMD [\"/{program}\", \"999999\"]\n");
        builder.home.write("context/Dockerfile", recipe);
        run(builder.command().args(["build", "--tag", name]).arg(builder.home.join("context"))).success();
        let target = name.replace("registry.test", &format!("docker://{}", self.port));
        run(builder.command().env("HOME", self.home.path()).args(["push", "--tls-verify=false", name, &target]))
            .success();
    }
}

pub fn archive_agent(agent: &Path, archive: &Path) {
    let (builder, name) = (Builder::new(), format!("{AGENT_IMAGE}:1"));
    let context = builder.home.join("context");
    image::lay_out(&context, "amd64", agent).unwrap_or_else(|error| panic!("{error}"));
    run(image::build(&mut builder.command(), &context, "amd64", &name)).success();
    let target = format!("oci-archive:{}:{name}", archive.display());
    run(builder.command().args(["push", "--disable-compression", &name, &target])).success();
}

/// Buildah, with a store of its own.
struct Builder {
    home: Scratch,
}

impl Builder {
    fn new() -> Self {
        Self { home: Scratch::new("buildah") }
    }

    fn command(&self) -> Command {
        let mut buildah = Command::new("buildah");
        buildah.args(["--storage-driver", "vfs", "--root"]).arg(self.home.join("store"));
        buildah.arg("--runroot").arg(self.home.join("run"));
        buildah
    }
}
