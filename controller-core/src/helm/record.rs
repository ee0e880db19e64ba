//! Helm's stored records: Secrets whose `release` key is base64 of gzip of JSON.

use std::collections::BTreeMap;
use std::io::{BufReader, Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use crate::api::keys::ReleaseKey;
use crate::api::names::sha256_hex;
use crate::api::object::Object;
use crate::api::revision::{Origin, Phase, Revision};
use crate::api::yaml;
use crate::bundle::{self, BundleError};

pub const SELECTOR: &str = "owner=helm";
/// On the record of a release that this agent has begun to uninstall.
const REMOVING: &str = "mooring.dev/removing";
/// A record has at most 1 MiB, but gzip can unpack that a thousandfold.
const MAX_UNPACKED: u64 = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    // The cause is left out, because a JSON error can quote a value.
    #[error("Helm's record {0} cannot be decoded")]
    Decode(String),
    #[error("Helm's record {0} cannot be encoded")]
    Encode(String),
    #[error(transparent)]
    Manifest(#[from] BundleError),
}

/// One revision of a release.
pub struct Record {
    pub revision: Revision,
    pub has_delete_hooks: bool,
    manifest: String,
    secret: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    version: u32,
    info: Info,
    chart: Option<Chart>,
    manifest: String,
    hooks: Option<Vec<Hook>>,
    apply_method: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Info {
    status: Phase,
    description: String,
}

#[derive(Deserialize)]
struct Hook {
    events: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Chart {
    metadata: Option<ChartMetadata>,
}

#[derive(Deserialize)]
struct ChartMetadata {
    annotations: Option<BTreeMap<String, String>>,
}

pub fn secret_name(release: &ReleaseKey, revision: u32) -> String {
    format!("sh.helm.release.v1.{}.v{revision}", release.name)
}

impl Record {
    pub fn decode(secret: Value) -> Result<Self, RecordError> {
        let stored: Stored = unpack(&secret)?;
        let annotations = stored.chart.and_then(|chart| chart.metadata?.annotations).unwrap_or_default();
        let written =
            ["modifiedAt", "createdAt"].iter().filter_map(|label| secret.label(label).parse::<i64>().ok()).max();
        let created =
            secret.text("/metadata/creationTimestamp").parse().ok().map(k8s_openapi::jiff::Timestamp::as_second);
        let revision = Revision {
            number: stored.version,
            phase: stored.info.status,
            origin: Origin::from_annotations(&annotations),
            rollback: stored.info.status == Phase::PendingRollback || stored.info.description.starts_with("Rollback"),
            removing: secret.label(REMOVING) == stored.version.to_string(),
            server_side: stored.apply_method == "ssa",
            manifest_hash: sha256_hex(&stored.manifest),
            // A rollback copies the labels of an older record.
            written_at: written.max(created).unwrap_or_default(),
        };
        let mut events = stored.hooks.into_iter().flatten().filter_map(|hook| hook.events).flatten();
        let has_delete_hooks = events.any(|event| event.ends_with("-delete"));
        Ok(Self { revision, has_delete_hooks, manifest: stored.manifest, secret })
    }

    pub fn secret(&self) -> &Value {
        &self.secret
    }

    pub fn manifest(&self) -> &str {
        &self.manifest
    }

    /// The objects of the manifest, without hooks.
    pub async fn objects(&self) -> Result<Vec<Value>, RecordError> {
        let (text, origin) = (self.manifest.clone(), format!("the manifest in {}", self.secret.name()));
        Ok(crate::compute::heavy(text.len(), move || bundle::objects(text.as_bytes(), &origin)).await?)
    }

    /// The values that the revision was deployed with.
    pub fn values(&self) -> Result<Map<String, Value>, RecordError> {
        #[derive(Deserialize)]
        struct Values {
            config: Option<Map<String, Value>>,
        }
        Ok(unpack::<Values>(&self.secret)?.config.unwrap_or_default())
    }

    /// The Secret with the revision marked as failed, which lets Helm work on the release again.
    pub fn as_failed(&self) -> Result<Value, RecordError> {
        #[derive(Deserialize)]
        struct Whole {
            info: Map<String, Value>,
        }
        let mut info = unpack::<Whole>(&self.secret)?.info;
        let what = if self.revision.rollback { "Rollback interrupted" } else { "Interrupted" };
        info.extend([("status".into(), "failed".into()), ("description".into(), what.into())]);
        let mut secret = self.with("info", &Value::Object(info))?;
        secret.set_label("status", "failed");
        Ok(secret)
    }

    /// The Secret with another manifest. Helm deletes whatever a manifest lists, no matter whose it is by now.
    pub fn with_objects(&self, objects: &[Value]) -> Result<Value, RecordError> {
        self.with("manifest", &yaml::stream(objects).into())
    }

    /// Marks the Secret of this revision, so that an interrupted uninstall is known to be ours.
    pub fn mark_removing(&self, secret: &mut Value) {
        secret.set_label(REMOVING, &self.revision.number.to_string());
    }

    /// Every other member stays as it is, to the byte.
    fn with(&self, key: &str, value: &Value) -> Result<Value, RecordError> {
        let mut members: BTreeMap<String, Box<RawValue>> = unpack(&self.secret)?;
        let mut pack = || {
            members.insert(key.into(), to_raw_value(value).ok()?);
            let mut packed = GzEncoder::new(Vec::new(), Compression::best());
            packed.write_all(&serde_json::to_vec(&members).ok()?).ok()?;
            packed.finish().ok()
        };
        let packed = pack().ok_or_else(|| RecordError::Encode(self.secret.name().into()))?;
        let mut secret = self.secret.clone();
        if let Some(data) = secret.section("data") {
            data["release"] = BASE64_STANDARD.encode(BASE64_STANDARD.encode(packed)).into();
        }
        Ok(secret)
    }
}

fn unpack<T: DeserializeOwned>(secret: &Value) -> Result<T, RecordError> {
    let decode = || {
        let bytes = BASE64_STANDARD.decode(BASE64_STANDARD.decode(secret.text("/data/release")).ok()?).ok()?;
        if !bytes.starts_with(&[0x1f, 0x8b]) {
            return serde_json::from_slice(&bytes).ok();
        }
        serde_json::from_reader(BufReader::new(GzDecoder::new(bytes.as_slice()).take(MAX_UNPACKED))).ok()
    };
    decode().ok_or_else(|| RecordError::Decode(secret.name().into()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn record(release: &str) -> Result<Record, RecordError> {
        let data = BASE64_STANDARD.encode(BASE64_STANDARD.encode(release));
        Record::decode(json!({"metadata": {"name": "r", "labels": {"modifiedAt": "7"}}, "data": {"release": data}}))
    }

    #[test]
    fn marking_a_revision_as_failed_changes_nothing_else() {
        let pending = record(
            r#"{"version":2,"info":{"status":"pending-rollback"},"chart":{"metadata":{"annotations":{"fleet.cattle.io/bundle-id":"a"}}},
                "config":{"big":12345678901234567890123},"manifest":"m","hooks":null,"apply_method":"ssa"}"#,
        )
        .unwrap();
        let failed = Record::decode(pending.as_failed().unwrap()).unwrap();
        assert_eq!(failed.revision, Revision { phase: Phase::Failed, ..pending.revision });
        assert_eq!(failed.secret.label("status"), "failed");
        let members: BTreeMap<String, Box<RawValue>> = unpack(&failed.secret).unwrap();
        assert_eq!(members["config"].get(), r#"{"big":12345678901234567890123}"#);
    }

    #[test]
    fn a_record_that_cannot_be_decoded_is_named_but_not_quoted() {
        let error = record(r#"{"version":"hunter2"}"#).err().unwrap();
        assert_eq!(error.to_string(), "Helm's record r cannot be decoded");
    }
}
