//! Asking a server for a pack of one commit without its history, in version 2 of the protocol or in version 0.

use reqwest::Url;

use super::id::{ObjectId, parse_id};
use crate::upstream::download::artifact::Artifact;
use crate::upstream::download::error::DownloadError;
use crate::upstream::download::http::{self, Http};

const FLUSH: &str = "0000";
const DELIMITER: &str = "0001";
/// The first byte of a packet that holds a part of the pack.
const PACK_BAND: u8 = 1;

/// The object that `reference` names, and a pack that holds it.
pub async fn fetch(http: &Http, repository: &Url, reference: &str) -> Result<(ObjectId, Vec<u8>), DownloadError> {
    let absent = || {
        DownloadError::NotFound(format!(
            "{} has no branch, tag or commit {reference:?}",
            crate::upstream::download::error::shown(repository)
        ))
    };
    if reference.len() > 1024 || reference.contains(char::is_control) {
        return Err(DownloadError::Address("the ref of a remote base is malformed".into()));
    }
    let (service, mut listing) = discover(http, repository).await?;
    let is_v2 = packets(&listing).take(3).any(|packet| packet.trim_ascii() == b"version 2");
    let ask = async |body: String| {
        let answer = http.post(&service, "application/x-git-upload-pack-request", body).await?;
        Artifact::new(answer.success()?, None)?.bytes().await
    };

    // In the order in which git tries them.
    let name = if reference.is_empty() { "HEAD" } else { reference };
    let names = ["", "refs/", "refs/tags/", "refs/heads/"].map(|prefix| format!("{prefix}{name}"));
    let pinned = parse_id(reference.as_bytes());
    if is_v2 && pinned.is_none() {
        listing = ask(command("ls-refs", &names.clone().map(|name| format!("ref-prefix {name}")))).await?;
    }
    let wanted = pinned.or_else(|| names.iter().find_map(|name| listed(&listing, name))).ok_or_else(absent)?;

    let want = format!("want {}", hex::encode(wanted));
    let answer = ask(if is_v2 {
        command("fetch", &[&want, "deepen 1", "ofs-delta", "no-progress", "done"])
    } else {
        let first = packet(&format!("{want} multi_ack_detailed side-band-64k ofs-delta shallow no-progress"));
        [first, packet("deepen 1"), FLUSH.into(), packet("done")].concat()
    })
    .await?;
    if packets(&answer).any(|packet| packet.starts_with(b"ERR ")) {
        return Err(absent());
    }
    let parts: Vec<_> = packets(&answer).filter_map(|packet| packet.strip_prefix(&[PACK_BAND])).collect();
    Ok((wanted, parts.concat()))
}

/// Where requests go, after any redirect, and what the server offers.
async fn discover(http: &Http, repository: &Url) -> Result<(Url, Vec<u8>), DownloadError> {
    let mut url = repository.clone();
    url.set_path(&format!("{}/info/refs", repository.path().trim_end_matches('/')));
    url.set_query(Some("service=git-upload-pack"));
    let response = http.get(&url, None, "*/*").await?.success()?;
    let moved = response.url().clone();
    let listing = Artifact::new(response, None)?.bytes().await?;
    let is_smart =
        packets(&listing).next().is_some_and(|first| first.starts_with(b"# service=") || first.starts_with(b"version"));
    let service = moved.join("../git-upload-pack").ok().filter(|_| is_smart);
    let mut service = service.ok_or_else(|| DownloadError::answer(repository, "it is no git server"))?;
    if http::shares_credentials(repository, &service) {
        // These fail only on a URL that cannot have a user.
        let _ = (service.set_username(repository.username()), service.set_password(repository.password()));
    }
    Ok((service, listing))
}

fn listed(listing: &[u8], name: &str) -> Option<ObjectId> {
    packets(listing).find_map(|packet| {
        let mut words = packet.split(|byte| b" \0\n".contains(byte));
        let id = words.next()?;
        if words.next()? == name.as_bytes() { parse_id(id) } else { None }
    })
}

fn packet(line: &str) -> String {
    format!("{:04x}{line}\n", line.len() + 5)
}

fn command(name: &str, arguments: &[impl AsRef<str>]) -> String {
    let arguments: String = arguments.iter().map(|argument| packet(argument.as_ref())).collect();
    [&packet(&format!("command={name}")), DELIMITER, &arguments, FLUSH].concat()
}

/// The content of each packet, up to the first that is malformed. A flush is an empty one.
fn packets(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = usize::from_str_radix(str::from_utf8(rest.get(..4)?).ok()?, 16).ok()?;
        let (packet, after) = rest.split_at_checked(length.max(4))?;
        rest = after;
        packet.get(4..)
    })
}
