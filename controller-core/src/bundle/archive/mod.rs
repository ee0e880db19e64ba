//! Packed charts.

use std::io::{self, Read};

use flate2::read::MultiGzDecoder;

use super::chart;
use super::error::BundleError;
use super::files::{Collector, Files, MAX_BYTES, MAX_FILES, clean, unpack_error};
use crate::api::options::Options;

/// The files, and for each a header, a long name and padding.
const MAX_TAR: u64 = (MAX_BYTES + MAX_FILES * 4096) as u64;

/// The files of a downloaded chart, where [`super::layout`] looks for them.
pub fn decode_chart_archive(tgz: impl Read, options: &Options) -> Result<Files, BundleError> {
    const ORIGIN: &str = "the chart archive";
    let folder = format!("{}/chart", chart::download_folder(&options.helm));
    let mut collector = Collector::default();
    unpack(tgz, ORIGIN, &folder, &mut collector)?;
    let mut files = collector.finish();
    // Fleet leaves hidden files out of a download, such as the `._x.yaml` that macOS adds.
    files.retain(|name, _| !name.contains("/."));
    if files.contains_key(&format!("{folder}/Chart.yaml")) {
        Ok(files)
    } else {
        Err(BundleError::invalid(ORIGIN, "it has no Chart.yaml in its top folder"))
    }
}

/// Adds an archive's files under `folder`, which takes the place of their own top folder.
pub fn unpack(tgz: impl Read, origin: &str, folder: &str, files: &mut Collector) -> Result<(), BundleError> {
    let mut archive = tar::Archive::new(MultiGzDecoder::new(tgz).take(MAX_TAR));
    let outcome = add_entries(&mut archive, origin, folder, files);
    let mut rest = archive.into_inner();
    // Gzip's checksum comes last.
    let end = outcome.and_then(|()| io::copy(&mut rest, &mut io::sink()).map_err(|cause| unpack_error(origin, &cause)));
    if rest.limit() == 0 {
        return Err(BundleError::TooLarge { file: origin.into() });
    }
    end.and_then(|_| files.count_unpacked(origin, MAX_TAR - rest.limit()))
}

fn add_entries(
    archive: &mut tar::Archive<impl Read>,
    origin: &str,
    folder: &str,
    files: &mut Collector,
) -> Result<(), BundleError> {
    let broken = |cause| unpack_error(origin, &cause);
    for entry in archive.entries().map_err(broken)? {
        let entry = entry.map_err(broken)?;
        let kind = entry.header().entry_type();
        // Charts packed on Windows have backslashes.
        let path = String::from_utf8_lossy(&entry.path_bytes()).replace('\\', "/");
        if kind.is_dir() || kind.is_pax_global_extensions() || path.ends_with('/') {
            continue;
        }
        let path = clean(&path)?;
        let Some((_, name)) = path.split_once('/') else { continue };
        if entry.size() > files.room() {
            return Err(BundleError::TooLarge { file: format!("{path} in {origin}") });
        }
        // As for Helm, a link is an empty file and the last of two entries wins.
        let name = format!("{folder}/{name}");
        files.take(&name);
        files.read(&name, entry)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests;
