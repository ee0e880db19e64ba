mod reach;
mod registry;
mod repository;
mod resume;
mod server;
mod transport;

use sha2::{Digest, Sha256};

use super::{DownloadAccess, DownloadCache, DownloadError};
use crate::api::options::HelmOptions;

const PASSWORD: &str = "hunter2";
/// `reader:hunter2`
const BASIC: &str = "Basic cmVhZGVyOmh1bnRlcjI=";

fn secret(entries: &[(&str, &str)]) -> DownloadAccess {
    DownloadAccess::from_secret(
        &entries.iter().map(|(key, value)| ((*key).to_owned(), value.as_bytes().to_vec())).collect(),
    )
}

fn reader() -> DownloadAccess {
    secret(&[("username", "reader"), ("password", PASSWORD), ("basicHTTP", "true")])
}

fn helm(repo: &str, chart: &str, version: &str) -> HelmOptions {
    HelmOptions { repo: repo.into(), chart: chart.into(), version: version.into(), ..HelmOptions::default() }
}

fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

/// The text that was saved. Nothing may outlast the cache.
async fn fetch(helm: &HelmOptions, access: &DownloadAccess) -> Result<String, DownloadError> {
    let folder = tempfile::tempdir().unwrap();
    let outcome = fetch_onto(&DownloadCache::new(folder.path().into()), helm, access).await;
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    outcome
}

async fn fetch_onto(
    cache: &DownloadCache,
    helm: &HelmOptions,
    access: &DownloadAccess,
) -> Result<String, DownloadError> {
    super::open_chart(helm, access, cache).await?.finish().await.map(|file| std::io::read_to_string(file).unwrap())
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T, DownloadError>, reason: &str, is_transient: bool, cause: &str) {
    let error = outcome.unwrap_err();
    assert_eq!((error.reason(), error.is_transient()), (reason, is_transient), "{error}");
    assert!(error.to_string().contains(cause), "{error}");
    assert!(!format!("{error} {error:?}").contains(PASSWORD), "{error:?}");
}

#[test]
fn the_agents_own_credential_wins() {
    let both = [("username", "admin"), ("password", "root"), ("agentUsername", "reader"), ("agentPassword", PASSWORD)];
    assert_eq!(secret(&both).basic().unwrap(), BASIC);
    assert!(secret(&[("insecure", "true")]).insecure);
    assert!(secret(&[("http", "true")]).plain_http);
    assert!(!secret(&[("insecure", "true"), ("insecureSkipTLS", "false")]).insecure);
}
