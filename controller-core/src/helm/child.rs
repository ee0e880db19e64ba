//! Child processes that cannot outlive the agent, and the two roles in which the agent's binary runs as one.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{ExitCode, ExitStatus, Stdio};

use rustix::process::{Resource, Rlimit};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use super::relay;
use super::relay::RELAY;

const LAUNCH: &str = "__launch";
/// As a shell has it. The programs themselves never exit so.
const CANNOT_START: u8 = 127;
/// Stops one huge allocation, which would be filled before [`super::guard`] looks again.
const MAX_MAPPED: u64 = 4 << 30;

/// Runs this process as the agent's helper if it was started as one. Call it first in `main`.
pub fn run_if_child() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    let result = match arguments.next()?.to_str()? {
        LAUNCH => launch(arguments),
        RELAY => relay::run(),
        _ => return None,
    };
    Some(result.map_or_else(
        |error| {
            eprintln!("Error: {error}");
            ExitCode::from(CANNOT_START)
        },
        |()| ExitCode::SUCCESS,
    ))
}

/// Becomes the given program. A step of its own, since setting the death signal between fork and exec needs `unsafe`.
fn launch(mut arguments: impl Iterator<Item = OsString>) -> std::io::Result<()> {
    let (parent, program) = arguments.next().zip(arguments.next()).ok_or(std::io::ErrorKind::InvalidInput)?;
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    if parent != *std::os::unix::process::parent_id().to_string() {
        return Err(std::io::Error::other("the agent has ended"));
    }
    let limit = rustix::process::getrlimit(Resource::Data);
    let current = Some(limit.current.map_or(MAX_MAPPED, |current| current.min(MAX_MAPPED)));
    // Not every system enforces or allows this limit.
    let _ = rustix::process::setrlimit(Resource::Data, Rlimit { current, ..limit });
    let error = std::process::Command::new(&program).args(arguments).exec();
    Err(std::io::Error::other(format!("cannot run {}: {error}", program.display())))
}

/// A command with an empty environment and `home` as its home and working folder.
///
/// Spawn it on a runtime's own thread: the child is killed when the thread that started it ends.
pub(super) fn command(own_binary: &Path, program: &Path, home: &Path) -> Command {
    let mut command = Command::new(own_binary);
    command.arg(LAUNCH).arg(std::process::id().to_string()).arg(program);
    command.env_clear().env("HOME", home).env("TMPDIR", home).current_dir(home);
    // In a group of its own, a Ctrl-C meant for the agent lets it finish.
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).process_group(0).kill_on_drop(true);
    command
}

/// Whether the program ran and gave up by itself, so that its words are about its input.
pub(super) fn has_given_up(status: ExitStatus) -> bool {
    status.code().is_some_and(|code| code != 0 && code != i32::from(CANNOT_START))
}

/// Reads to the end, and keeps the last 64 KiB, where the error is.
pub(super) async fn read_tail(stream: Option<impl AsyncRead + Unpin>) -> String {
    const KEPT: usize = 64 << 10;
    let mut tail = Vec::new();
    if let Some(mut stream) = stream {
        while stream.read_buf(&mut tail).await.is_ok_and(|count| count > 0) {
            if tail.len() > 2 * KEPT {
                tail.drain(..KEPT);
            }
        }
    }
    String::from_utf8_lossy(&tail).into_owned()
}
