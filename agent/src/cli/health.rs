//! `mooring health`: the objects of a file, judged with no cluster.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::inspect::{self, ObjectHealth};

use super::files::failed;
use super::outcome::{CliError, Outcome};
use super::terminal::Terminal;
use super::text::plain;
use super::words;

pub async fn run(file: PathBuf, rules: String, terminal: &Terminal) -> Outcome {
    let rules = if Path::new(&rules).exists() { read(Path::new(&rules))? } else { rules.into_bytes() };
    let origin = if file == Path::new("-") { "standard input".into() } else { file.display().to_string() };
    // On a thread of its own, so that Ctrl-C ends a wait for standard input.
    let reading = tokio::task::spawn_blocking(move || read(&file));
    let objects = reading.await.map_err(|cause| CliError::Start(cause.into()))??;

    let judged = inspect::health(&objects, &origin, &rules)?;
    let row = |each: &ObjectHealth| {
        [
            plain(words::object(&each.object).trim_end()),
            words::state(&each.health),
            plain(if each.ready { "yes" } else { "no" }),
            plain(&each.rule),
            plain(&each.message),
        ]
    };
    terminal
        .show(&judged, |text| text.table(["OBJECT", "HEALTH", "READY", "RULE", "MESSAGE"], judged.iter().map(row)))?;
    Ok(judged.iter().all(ObjectHealth::is_healthy).into())
}

fn read(file: &Path) -> Result<Vec<u8>, CliError> {
    let mut bytes = Vec::new();
    let read =
        if file == Path::new("-") { io::stdin().read_to_end(&mut bytes).map(|_| bytes) } else { std::fs::read(file) };
    read.map_err(failed("read", file))
}
