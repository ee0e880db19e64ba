//! The commands whose input or output is files.

use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::inspect::{self, Access, Inspector, Objects, Snapshot, to_yaml};

use super::outcome::{Answer, CliError, Outcome};
use super::status;
use super::terminal::{self, Terminal};

pub fn objects(objects: &Objects, terminal: &Terminal) -> Outcome {
    terminal.objects(&objects.items)?;
    terminal::warn(&objects.warnings);
    Ok(Answer::Yes)
}

pub fn crds(dir: Option<&Path>, terminal: &Terminal) -> Outcome {
    let Some(dir) = dir else { return terminal.objects(&inspect::crds()).map(|()| Answer::Yes) };
    std::fs::create_dir_all(dir).map_err(failed("create", dir))?;
    for crd in inspect::crds() {
        let path = dir.join(format!("{}.yaml", crd["spec"]["names"]["plural"].as_str().unwrap_or_default()));
        std::fs::write(&path, to_yaml(&crd)).map_err(failed("write", &path))?;
    }
    Ok(Answer::Yes)
}

pub async fn snapshot(access: &Access, bundle: &str, dir: &Path) -> Outcome {
    let snapshot = Inspector::connect(access).await?.snapshot(bundle).await?;
    std::fs::create_dir_all(dir).map_err(failed("create", dir))?;
    let [spec, status] = ["spec", "status"].map(|part| dir.join(format!("{bundle}.{part}.json")));
    // An earlier snapshot may be the only evidence of a fault.
    if let Some(earlier) = [&spec, &status].into_iter().find(|path| path.exists()) {
        return Err(failed("write", earlier)(io::Error::other("it exists; move it away, or choose another --dir")));
    }
    for (path, text) in [(&spec, &snapshot.spec), (&status, &snapshot.status)] {
        let file = std::fs::File::options().write(true).create_new(true).mode(0o600).open(path);
        file.and_then(|mut file| file.write_all(text.as_bytes())).map_err(failed("write", path))?;
    }
    Terminal::default().show(&(), |text| {
        text.say("Saved, with Secret values masked. All else in the bundle's objects is there, so read them before you share them.");
        text.say(format!("  mooring detect --spec {} --status {}", spec.display(), status.display()));
    })?;
    terminal::warn(&snapshot.warnings);
    Ok(Answer::Yes)
}

pub fn detect(spec: &Path, status: &Path, terminal: &Terminal) -> Outcome {
    let read = |path| std::fs::read(path).map_err(failed("read", path));
    let detected = Snapshot::detect(&read(spec)?, &read(status)?)?;
    terminal.show(&detected, |text| {
        status::findings(text, &detected.findings);
        if detected.findings.is_empty() && detected.error.is_none() {
            text.say(format!("Nothing is wrong with {}.", detected.bundle));
        }
    })?;
    let Some(error) = &detected.error else { return Ok((!detected.out_of_sync).into()) };
    terminal::error(error);
    Ok(Answer::Unknown)
}

pub fn failed(verb: &'static str, path: &Path) -> impl FnOnce(io::Error) -> CliError {
    move |cause| CliError::File { verb, path: path.into(), cause }
}
