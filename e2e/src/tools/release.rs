//! Installs one program from its official release, checked against the SHA-256 that is published beside it.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use flate2::read::GzDecoder;
use sha2::{Digest, Sha256};
use ureq::tls::RootCerts;

use super::Error;
use super::pins::Download;
use crate::host::client_trusting;

pub fn install(download: &Download, program: &Path) -> Result<(), Error> {
    let Download { url, checksum_url, member } = download;
    let file_name = url.rsplit('/').next().unwrap_or(url);
    let mut list = String::new();
    fetch(checksum_url)?.read_to_string(&mut list)?;
    let expected = checksum_for(&list, file_name)
        .ok_or_else(|| Error::NoChecksum { url: checksum_url.clone(), file: file_name.into() })?;

    let mut file = fetch(url)?;
    let mut hash = Sha256::new();
    io::copy(&mut file, &mut hash)?;
    let actual = hex::encode(hash.finalize());
    if !actual.eq_ignore_ascii_case(expected) {
        return Err(Error::Checksum { url: url.clone(), expected: expected.into(), actual });
    }

    file.rewind()?;
    let Some(member) = member else { return save(&mut file, program) };
    for entry in tar::Archive::new(GzDecoder::new(file)).entries()? {
        let mut entry = entry?;
        let path = entry.path()?;
        if path.strip_prefix(".").unwrap_or(&path) == Path::new(member) {
            return save(&mut entry, program);
        }
    }
    Err(Error::NoMember { url: url.clone(), member: member.clone() })
}

fn fetch(url: &str) -> Result<File, Error> {
    let failed = |cause: String| Error::Download { url: url.into(), cause };
    let mut config = client_trusting(RootCerts::WebPki)
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_global(Some(Duration::from_mins(30)))
        // The checksum is only as good as the connection, so no redirect may leave TLS.
        .https_only(url.starts_with("https:"));
    if url.starts_with("http://127.0.0.1:") {
        config = config.proxy(None);
    }
    let response = config.build().new_agent().get(url).call().map_err(|error| failed(error.to_string()))?;
    let mut file = tempfile::tempfile()?;
    io::copy(&mut response.into_body().into_reader(), &mut file).map_err(|error| failed(error.to_string()))?;
    file.rewind()?;
    Ok(file)
}

fn checksum_for<'a>(list: &'a str, file_name: &str) -> Option<&'a str> {
    list.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let hash = words.next().filter(|word| word.len() == 64)?;
        words.next().is_none_or(|name| name.rsplit(['*', '/']).next() == Some(file_name)).then_some(hash)
    })
}

pub fn save(content: &mut impl Read, program: &Path) -> Result<(), Error> {
    if let Some(folder) = program.parent() {
        fs::create_dir_all(folder)?;
    }
    io::copy(content, &mut File::create(program)?)?;
    Ok(fs::set_permissions(program, Permissions::from_mode(0o755))?)
}
