//! The agent's ledgers and its notes about retained data, in its own namespace. Always read and written as the agent.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use futures::TryStreamExt;
use serde_json::{Value, json};

use super::downstream::Downstream;
use super::resource::{Kind, Url};
use crate::api::error::ApiError;
use crate::api::keys::ReleaseKey;
use crate::api::ledger::{self, Ledger};
use crate::api::object::Object;
use crate::api::retained::{self, Retained};
use crate::api::{marks, secret};

const DATA_KEY: &str = "ledger.json.gz";
/// A ledger with the most objects and digests takes about a quarter of this.
const MAX_UNPACKED: u64 = 32 << 20;

fn encode(ledger: &Ledger) -> Result<Value, ApiError> {
    let mut packed = Vec::new();
    let text = json!(ledger).to_string();
    let compressed = GzEncoder::new(text.as_bytes(), Compression::default()).read_to_end(&mut packed);
    compressed.map_err(|error| ApiError::Unreadable(error.to_string()))?;
    Ok(json!({
        "apiVersion": "v1", "kind": "Secret", "type": ledger::FORMAT,
        "metadata": {"name": ledger::secret_name(&ledger.release), "labels": {ledger::LABEL: "v1"}},
        "data": {DATA_KEY: BASE64_STANDARD.encode(packed)},
    }))
}

/// A ledger that cannot be read vouches for nothing, and the next deploy writes it anew.
fn decode(stored: &Value, release: &ReleaseKey) -> Ledger {
    let (packed, mut text) = (secret::data(stored).remove(DATA_KEY).unwrap_or_default(), Vec::new());
    let read = GzDecoder::new(packed.as_slice()).take(MAX_UNPACKED).read_to_end(&mut text).ok();
    read.and_then(|_| serde_json::from_slice(&text).ok()).unwrap_or_else(|| {
        tracing::warn!(%release, "the release's ledger cannot be decoded");
        Ledger::new(release)
    })
}

impl Downstream {
    fn ledger_url(&self, release: &ReleaseKey) -> Url {
        Kind::secrets().one(self.agent_namespace(), &ledger::secret_name(release))
    }

    pub async fn ledger(&self, release: &ReleaseKey) -> Result<Option<Ledger>, ApiError> {
        Ok(self.as_account(None).find(&self.ledger_url(release)).await?.map(|stored| decode(&stored, release)))
    }

    /// For the holder of the release's lock.
    pub async fn write_ledger(&self, ledger: &Ledger) -> Result<(), ApiError> {
        let url = self.ledger_url(&ledger.release).by(marks::OWN_MANAGER);
        self.as_account(None).apply(url, &encode(ledger)?).await.map(drop)
    }

    /// For anyone else: fails if the ledger changes meanwhile.
    pub async fn amend_ledger(&self, release: &ReleaseKey, amend: impl FnOnce(&mut Ledger)) -> Result<(), ApiError> {
        let (agent, url) = (self.as_account(None), self.ledger_url(release));
        let Some(stored) = agent.find(&url).await? else { return Ok(()) };
        let mut ledger = decode(&stored, release);
        amend(&mut ledger);
        let mut amended = encode(&ledger)?;
        amended.set_meta("resourceVersion", stored.resource_version());
        agent.apply(url.by(marks::OWN_MANAGER), &amended).await.map(drop)
    }

    /// The releases that have a ledger.
    pub async fn ledgers(&self) -> Result<Vec<ReleaseKey>, ApiError> {
        let (agent, kind) = (self.as_account(None), Kind::secrets());
        let all = agent.list_metadata(&kind, kind.all(self.agent_namespace()).query("labelSelector", ledger::LABEL));
        let release = |stored: Value| {
            let (namespace, name) = stored.name().split_once('.')?.1.split_once('.')?;
            Some(ReleaseKey::new(namespace, name))
        };
        all.try_filter_map(|stored| std::future::ready(Ok(release(stored)))).try_collect().await
    }

    pub async fn retained(&self) -> Result<Vec<Retained>, ApiError> {
        let (agent, kind) = (self.as_account(None), Kind::config_maps());
        let all = agent.list(&kind, kind.all(self.agent_namespace()).query("labelSelector", retained::SELECTOR));
        all.try_filter_map(|note| std::future::ready(Ok(Retained::from_config_map(&note)))).try_collect().await
    }

    /// Creates the object in the agent's namespace, or replaces it whole.
    pub async fn put_own(&self, object: &Value) -> Result<(), ApiError> {
        let (agent, kind) = (self.as_account(None), self.kind(object.api_version(), object.kind()).await?);
        match agent.create(&kind.all(self.agent_namespace()).by(marks::OWN_MANAGER), object).await {
            Err(error) if error.is_conflict() => {
                agent.replace(&kind.one(self.agent_namespace(), object.name()).by(marks::OWN_MANAGER), object).await
            }
            created => created,
        }
        .map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::keys::ObjectKey;
    use crate::api::ledger::{Digest, ObjectEntry, RevisionEntry};
    use crate::api::names::sha256_hex;

    #[test]
    fn the_ledger_of_the_largest_bundle_fits_a_secret_whatever_its_history() {
        let (count, mut ledger) = (crate::bundle::MAX_OBJECTS, Ledger::new(&ReleaseKey::new("ns", "shop")));
        let key = |index: usize| {
            ObjectKey::new("v1", "ConfigMap", "ns", &format!("part-{:.10}", sha256_hex(index.to_string())))
        };
        ledger.objects = (0..count).map(|index| ObjectEntry { key: key(index), ..ObjectEntry::default() }).collect();
        let history: Vec<_> =
            (1..=8).map(|number| crate::api::revision::Revision { number, ..Default::default() }).collect();
        for number in 1..=8 {
            let digests = (0..count).map(|index| Digest::of(&json!([number, index]))).collect();
            ledger.add_revision(RevisionEntry { number, digests, ..RevisionEntry::default() }, &history, &[1]);
        }
        let stored = encode(&ledger).unwrap();
        assert!(secret::data(&stored)[DATA_KEY].len() < 1 << 20);
        assert_eq!(decode(&stored, &ledger.release), ledger);
    }
}
