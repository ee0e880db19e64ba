//! The bundles' journals, in the agent's namespace.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use futures::TryStreamExt;
use serde_json::{Value, json};

use super::downstream::Downstream;
use super::resource::{Kind, Url};
use crate::api::condition::format_time;
use crate::api::error::ApiError;
use crate::api::journal::{self, BundleJournal};
use crate::api::marks;
use crate::api::object::Object;

const DATA_KEY: &str = "journal.json.gz";
/// A full journal of the longest messages takes about an eighth of this.
const MAX_UNPACKED: u64 = 8 << 20;

/// A journal that cannot be decoded.
#[derive(Debug, thiserror::Error)]
#[error("the journal in the ConfigMap {0} is damaged; its next entry begins it anew")]
pub struct DamagedJournal(String);

fn encode(journal: &BundleJournal) -> Result<Value, ApiError> {
    let (text, mut packed) = (json!(journal).to_string(), Vec::new());
    let compressed = GzEncoder::new(text.as_bytes(), Compression::fast()).read_to_end(&mut packed);
    compressed.map_err(|error| ApiError::Unreadable(error.to_string()))?;
    let last_entry = journal.entries.last().map(|entry| format_time(entry.time)).unwrap_or_default();
    let mut stored = json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {
            "name": journal::config_map_name(&journal.bundle),
            "labels": {journal::LABEL: "v1"},
            "annotations": {journal::BUNDLE: journal.bundle, journal::LAST_ENTRY: last_entry},
        },
        "binaryData": {DATA_KEY: BASE64_STANDARD.encode(packed)},
    });
    if journal.unsent().next().is_some() {
        stored.set_label(journal::UNSENT, "true");
    }
    Ok(stored)
}

fn decode(stored: &Value) -> Result<BundleJournal, DamagedJournal> {
    let unpack = || {
        let (packed, mut text) = (BASE64_STANDARD.decode(stored["binaryData"][DATA_KEY].as_str()?).ok()?, Vec::new());
        GzDecoder::new(packed.as_slice()).take(MAX_UNPACKED).read_to_end(&mut text).ok()?;
        serde_json::from_slice::<BundleJournal>(&text).ok()
    };
    let journal = unpack().filter(|journal| journal::config_map_name(&journal.bundle) == stored.name());
    journal.ok_or_else(|| DamagedJournal(stored.name().into()))
}

impl Downstream {
    fn journal_url(&self, bundle: &str) -> Url {
        Kind::config_maps().one(self.agent_namespace(), &journal::config_map_name(bundle))
    }

    fn journals_url(&self, selector: &str) -> Url {
        Kind::config_maps().all(self.agent_namespace()).query("labelSelector", selector)
    }

    pub async fn journal(&self, bundle: &str) -> Result<Option<Result<BundleJournal, DamagedJournal>>, ApiError> {
        Ok(self.as_account(None).find(&self.journal_url(bundle)).await?.as_ref().map(decode))
    }

    /// One at a time, so that only what `visit` keeps takes memory.
    pub async fn visit_journals(
        &self,
        selector: &str,
        mut visit: impl FnMut(Result<BundleJournal, DamagedJournal>),
    ) -> Result<(), ApiError> {
        let (agent, kind) = (self.as_account(None), Kind::config_maps());
        let mut all = std::pin::pin!(agent.list(&kind, self.journals_url(selector)));
        while let Some(stored) = all.try_next().await? {
            visit(decode(&stored));
        }
        Ok(())
    }

    /// The ConfigMaps, without their data.
    pub async fn journal_metadata(&self) -> Result<Vec<Value>, ApiError> {
        let (agent, kind) = (self.as_account(None), Kind::config_maps());
        agent.list_metadata(&kind, self.journals_url(journal::SELECTOR)).try_collect().await
    }

    /// Fails if the journal changes meanwhile.
    pub async fn amend_journal(&self, bundle: &str, amend: impl FnOnce(&mut BundleJournal)) -> Result<(), ApiError> {
        let (agent, url) = (self.as_account(None), self.journal_url(bundle));
        let stored = agent.find(&url).await?;
        let known =
            stored.as_ref().and_then(|stored| decode(stored).inspect_err(|error| tracing::warn!("{error}")).ok());
        let mut journal = known.unwrap_or_else(|| BundleJournal { bundle: bundle.into(), ..BundleJournal::default() });
        amend(&mut journal);
        let mut amended = encode(&journal)?;
        match stored {
            Some(stored) => {
                amended.set_meta("resourceVersion", stored.resource_version());
                agent.replace(&url.by(marks::OWN_MANAGER), &amended).await
            }
            None => {
                agent.create(&Kind::config_maps().all(self.agent_namespace()).by(marks::OWN_MANAGER), &amended).await
            }
        }
        .map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::journal::{Entry, EntryClass, JournalEdit};

    #[test]
    fn a_full_journal_fits_a_config_map_and_a_damaged_one_is_recognised() {
        let mut journal = BundleJournal { bundle: "a".repeat(253), ..BundleJournal::default() };
        let mut random = fastrand::Rng::with_seed(1);
        let classes = [EntryClass::Change, EntryClass::Drift, EntryClass::Notice];
        for (number, class) in (1..=900).zip(classes.into_iter().cycle()) {
            let message = (0..journal::MAX_MESSAGE).map(|_| random.char('\0'..='~')).collect();
            journal.edit("one", number, &JournalEdit::Add(Entry { class, message, ..Entry::default() }));
        }
        let mut stored = encode(&journal).unwrap();
        assert!(stored.to_string().len() < 1 << 20 && stored.name().len() <= 253);
        assert_eq!(decode(&stored).unwrap(), journal);
        stored["binaryData"][DATA_KEY] = "AAAA".into();
        assert!(decode(&stored).is_err());
    }
}
