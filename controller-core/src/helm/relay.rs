//! Helm's post-renderer plugin. It only carries the manifests to the agent and back, over a socket in the run's folder.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use tokio::net::UnixListener;

pub const PLUGIN: &str = "mooring";
const SOCKET: &str = "relay.sock";

/// Installs the plugin under `plugins`, and returns its file.
pub fn install(plugins: &Path) -> io::Result<PathBuf> {
    std::fs::create_dir_all(plugins.join(PLUGIN))?;
    // Relative to a run's folder, because Helm splits the command at spaces and expands variables in it.
    let manifest = serde_json::json!({
        "apiVersion": "v1", "name": PLUGIN, "version": "1.0.0", "type": "postrenderer/v1", "runtime": "subprocess",
        "runtimeConfig": {"platformCommand": [{"command": "../self", "args": [RELAY]}]},
    });
    let file = plugins.join(PLUGIN).join("plugin.yaml");
    std::fs::write(&file, manifest.to_string()).map(|()| file)
}

pub fn listen(folder: &Path) -> io::Result<UnixListener> {
    let _ = std::fs::remove_file(folder.join(SOCKET));
    UnixListener::bind(folder.join(SOCKET)).or_else(|_| {
        // A socket's path may have only about 100 bytes.
        let open = std::fs::File::open(folder)?;
        UnixListener::bind(format!("/proc/self/fd/{}/{SOCKET}", open.as_raw_fd()))
    })
}

/// The plugin's side. Helm refuses empty output, so it fails if the agent goes away.
pub fn run() -> io::Result<()> {
    let mut agent = std::os::unix::net::UnixStream::connect(SOCKET)?;
    io::copy(&mut io::stdin().lock(), &mut agent)?;
    agent.shutdown(Shutdown::Write)?;
    let mut manifests = Vec::new();
    agent.read_to_end(&mut manifests)?;
    // A closing zero tells the whole answer from one cut short, which would make Helm delete the rest.
    if manifests.pop() != Some(0) {
        return Err(io::Error::other("the agent gave no manifests"));
    }
    io::stdout().lock().write_all(&manifests)
}

pub(super) const RELAY: &str = "__relay";
