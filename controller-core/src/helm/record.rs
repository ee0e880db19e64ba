//! Helm's stored records: Secrets whose `release` key is base64 of gzip of JSON.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::api::names::sha256_hex;
use crate::api::object::Object;
use crate::api::revision::{Origin, Phase, Revision, Verdict};
use crate::api::{marks, yaml};
use crate::bundle::{self, BundleError};
use crate::compute;
use crate::lifecycle::effect::Mark;
use crate::lifecycle::gate::{Clearance, Deletion};

pub const SELECTOR: &str = "owner=helm";
/// On the record of a release that this agent has begun to uninstall.
const REMOVING: &str = "mooring.dev/removing";
/// On a record, with the revision of its stamp, since Helm copies labels to later revisions.
const PASSED: &str = "mooring.dev/passed";
/// With the number of its own revision. The cause is the record's description.
const FAILED: &str = "mooring.dev/failed";
/// By which the agent's clock may lag behind the API server's.
const CLOCK_SKEW_SECONDS: i64 = 2;
/// What a Secret holds, less room for what Helm adds to a record as it works.
pub const MAX_SIZE: usize = (1 << 20) - (16 << 10);
/// A record has at most 1 MiB, but gzip can unpack that a thousandfold.
pub const MAX_UNPACKED: usize = 48 << 20;

/// For all records of one release, as they are stored, and their manifests.
pub const MAX_HISTORY: usize = 3 * MAX_UNPACKED;

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    // The cause is left out, because a JSON error can quote a value.
    #[error("Helm's record {0} cannot be decoded")]
    Decode(String),
    #[error("Helm's record {0} unpacks to more than the limit of {limit} MiB", limit = MAX_UNPACKED >> 20)]
    TooLarge(String),
    #[error("Helm's records up to {0} together exceed the limit of {limit} MiB; delete old ones", limit = MAX_HISTORY >> 20)]
    TooMany(String),
    #[error("Helm's record {0} cannot be encoded")]
    Encode(String),
    #[error(transparent)]
    Manifest(#[from] BundleError),
}

/// One revision of a release.
pub struct Record {
    pub revision: Revision,
    pub has_delete_hooks: bool,
    pub hooks: Vec<Hook>,
    has_crds: bool,
    /// The manifest itself is unpacked again when it is needed, so that a history costs little memory.
    manifest_size: usize,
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
    last_deployed: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Hook {
    pub kind: String,
    pub name: String,
    events: Option<Vec<String>>,
    last_run: HookRun,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HookRun {
    phase: String,
}

impl Hook {
    pub fn runs_on(&self, event: &str) -> bool {
        self.events.iter().flatten().any(|each| each == event)
    }

    /// `Running`, `Succeeded`, `Failed`, or something else if Helm has not come to it.
    pub fn phase(&self) -> &str {
        &self.last_run.phase
    }
}

#[derive(Deserialize)]
struct Chart {
    metadata: Option<ChartMetadata>,
    files: Option<Vec<FileName>>,
}

#[derive(Deserialize)]
struct FileName {
    name: String,
}

#[derive(Deserialize)]
struct ChartMetadata {
    annotations: Option<BTreeMap<String, String>>,
}

impl Record {
    pub fn decode(secret: Value) -> Result<Self, RecordError> {
        let stored: Stored = unpack(&secret)?;
        let files = stored.chart.iter().flat_map(|chart| &chart.files).flatten();
        let has_crds = files.into_iter().any(|file| is_crd_file(&file.name));
        let annotations = stored.chart.and_then(|chart| chart.metadata?.annotations).unwrap_or_default();
        // An upgrade copies these labels from the revision before, so they alone may be far too old.
        let labelled = ["modifiedAt", "createdAt"].iter().filter_map(|label| secret.label(label).parse::<i64>().ok());
        let deployed = stored.info.last_deployed.as_ref().and_then(|time| time.parse().ok());
        let written = labelled.chain(deployed.map(k8s_openapi::jiff::Timestamp::as_second)).max();
        let created =
            secret.text("/metadata/creationTimestamp").parse().ok().map(k8s_openapi::jiff::Timestamp::as_second);
        let (origin, hooks) = (Origin::from_annotations(&annotations), stored.hooks.unwrap_or_default());
        let original =
            origin.as_ref().and_then(|origin| origin.stamp.as_ref()).map_or(stored.version, |stamp| stamp.revision);
        let has = |label, number: u32| secret.label(label) == number.to_string();

        let has_failed = has(FAILED, stored.version);
        let description = &stored.info.description;
        let rollback =
            stored.info.status == Phase::PendingRollback || (description.starts_with("Rollback") && !has_failed);
        let first_event = if rollback { "pre-rollback" } else { "pre-upgrade" };
        let is_through = |hook: &Hook| !hook.runs_on(first_event) || hook.phase() == "Succeeded";
        // A hook that runs both before and after has only its last run on record.
        let is_past_hooks = hooks.iter().all(is_through) || description.contains("post-upgrade hooks failed");
        let revision = Revision {
            number: stored.version,
            phase: stored.info.status,
            origin,
            rollback,
            removing: secret.label(REMOVING) == stored.version.to_string(),
            server_side: stored.apply_method == "ssa",
            manifest_hash: sha256_hex(&stored.manifest),
            // A rollback copies the labels of an older record.
            written_at: written.max(created).unwrap_or_default(),
            reached_objects: is_past_hooks && !matches!(stored.info.status, Phase::Deployed | Phase::Superseded),
            verdict: if has_failed {
                Some(Verdict::Failed(description.clone()))
            } else {
                has(PASSED, original).then_some(Verdict::Passed)
            },
            uid: secret.uid().into(),
            looks_restored: written
                .zip(created)
                .is_some_and(|(written, created)| created > written.saturating_add(CLOCK_SKEW_SECONDS)),
        };
        let has_delete_hooks = hooks.iter().any(|hook| hook.runs_on("pre-delete") || hook.runs_on("post-delete"));
        Ok(Self { revision, has_delete_hooks, hooks, has_crds, manifest_size: stored.manifest.len(), secret })
    }

    pub fn secret(&self) -> &Value {
        &self.secret
    }

    /// What it counts toward [`MAX_HISTORY`].
    pub fn size(&self) -> usize {
        self.manifest_size + self.secret.text("/data/release").len()
    }

    /// The objects of the manifest, without hooks.
    pub async fn objects(&self) -> Result<Vec<Value>, RecordError> {
        #[derive(Deserialize)]
        struct Whole {
            #[serde(default)]
            manifest: String,
        }
        let _turn = turn_to_unpack(&self.secret).await;
        compute::weigh(self.manifest_size).await;
        let text = unpack::<Whole>(&self.secret)?.manifest;
        // With an anchor, a short text can stand for much.
        if text.contains('&') {
            compute::step_aside().await;
        }
        Ok(bundle::objects(text.as_bytes(), &format!("the manifest in {}", self.secret.name()))?)
    }

    /// The values that the revision was deployed with.
    pub fn values(&self) -> Result<Map<String, Value>, RecordError> {
        #[derive(Deserialize)]
        struct Values {
            config: Option<Map<String, Value>>,
        }
        Ok(unpack::<Values>(&self.secret)?.config.unwrap_or_default())
    }

    /// The hooks that `helm test` runs.
    pub fn tests(&self) -> Result<Vec<Value>, RecordError> {
        #[derive(Deserialize)]
        struct Whole {
            hooks: Vec<Text>,
        }
        #[derive(Deserialize)]
        struct Text {
            manifest: String,
        }
        if !self.hooks.iter().any(|hook| hook.runs_on("test")) {
            return Ok(Vec::new());
        }
        let mut tests = Vec::new();
        for (text, hook) in
            unpack::<Whole>(&self.secret)?.hooks.iter().zip(&self.hooks).filter(|(_, hook)| hook.runs_on("test"))
        {
            tests.extend(bundle::objects(text.manifest.as_bytes(), &hook.name)?);
        }
        // Older charts say `test-success`.
        for test in &mut tests {
            test.set_annotation(marks::HOOK, "test");
        }
        Ok(tests)
    }

    /// The CRDs in the chart's own `crds/`. Helm does not store subcharts.
    pub fn crds(&self) -> Result<Vec<Value>, RecordError> {
        #[derive(Deserialize)]
        struct Whole {
            chart: Files,
        }
        #[derive(Deserialize)]
        struct Files {
            files: Option<Vec<File>>,
        }
        #[derive(Deserialize)]
        struct File {
            name: String,
            data: Option<String>,
        }
        let mut crds = Vec::new();
        let files = if self.has_crds { unpack::<Whole>(&self.secret)?.chart.files } else { None };
        for File { name, data } in files.into_iter().flatten().filter(|file| is_crd_file(&file.name)) {
            let text = BASE64_STANDARD.decode(data.unwrap_or_default()).unwrap_or_default();
            crds.extend(bundle::objects(&text, &name)?.into_iter().filter(bundle::post_render::is_crd));
        }
        Ok(crds)
    }

    /// The Secret with the mark on it. Any but `Passed` makes the revision a failed one, which Helm may work on again.
    pub fn marked(&self, mark: &Mark) -> Result<Value, RecordError> {
        #[derive(Deserialize)]
        struct Whole {
            info: Map<String, Value>,
        }
        let (label, description) = match mark {
            Mark::Interrupted if self.revision.rollback => (None, Some("Rollback interrupted")),
            Mark::Interrupted => (None, Some("Interrupted")),
            Mark::Verdict(Verdict::Passed) => (Some(PASSED), None),
            Mark::Verdict(Verdict::Failed(cause)) => (Some(FAILED), Some(cause.as_str())),
        };
        let mut secret = self.secret.clone();
        if let Some(description) = description {
            let mut info = unpack::<Whole>(&self.secret)?.info;
            info.extend([("status".into(), "failed".into()), ("description".into(), description.into())]);
            secret = self.with(&[("info", Value::Object(info))])?;
            secret.set_label("status", "failed");
        }
        if let Some(label) = label {
            secret.set_label(label, &self.revision.number.to_string());
        }
        Ok(secret)
    }

    /// The Secret with another manifest. Helm deletes whatever a manifest lists, no matter whose it is by now.
    pub fn with_objects(&self, objects: &[Value]) -> Result<Value, RecordError> {
        self.with(&[("manifest", yaml::stream(objects).into())])
    }

    /// The Secret with no more than an uninstall needs, so that it fits however full it was.
    ///
    /// It is marked, so that an interrupted uninstall is known to be ours.
    pub fn for_uninstall(&self, clearance: &Clearance) -> Result<Value, RecordError> {
        #[derive(Deserialize)]
        struct Whole {
            chart: Metadata,
        }
        #[derive(Deserialize, serde::Serialize)]
        struct Metadata {
            metadata: Value,
        }
        let bare = |deletion: &Deletion| {
            let (key, stored) = (&deletion.key, &deletion.stored);
            let annotations = [marks::SET_ID, marks::AGENT].map(|mark| (mark, stored.annotation(mark)));
            let metadata =
                json!({"name": key.name, "namespace": key.namespace, "annotations": Value::from_iter(annotations)});
            json!({"apiVersion": key.api_version, "kind": key.kind, "metadata": metadata})
        };
        let manifest = yaml::stream(&clearance.deletions().iter().map(bare).collect::<Vec<_>>());
        let chart = json!(unpack::<Whole>(&self.secret)?.chart);
        let mut secret = self.with(&[("manifest", manifest.into()), ("chart", chart), ("config", json!({}))])?;
        secret.set_label(REMOVING, &self.revision.number.to_string());
        Ok(secret)
    }

    /// Every other member stays as it is, to the byte.
    fn with(&self, changes: &[(&str, Value)]) -> Result<Value, RecordError> {
        let mut members: BTreeMap<String, Box<RawValue>> = unpack(&self.secret)?;
        let mut pack = || {
            for (key, value) in changes {
                members.insert((*key).into(), to_raw_value(value).ok()?);
            }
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

fn is_crd_file(name: &str) -> bool {
    name.starts_with("crds/") && [".yaml", ".yml", ".json"].iter().any(|ending| name.to_lowercase().ends_with(ending))
}

/// About how large the record of a release gets, from all that Helm puts into it.
pub fn size_of(content: &Value) -> usize {
    let mut packed = GzEncoder::new(Vec::new(), Compression::best());
    let written = serde_json::to_writer(std::io::BufWriter::new(&mut packed), content).ok();
    written.and_then(|()| packed.finish().ok()).map_or(0, |bytes| bytes.len().div_ceil(3) * 4)
}

/// A record may unpack a thousandfold, so only two that could grow large do so at once.
pub async fn turn_to_unpack(secret: &Value) -> Option<SemaphorePermit<'static>> {
    static TURNS: Semaphore = Semaphore::const_new(2);
    const HARMLESS: usize = 8 << 10;
    if secret.text("/data/release").len() <= HARMLESS {
        return None;
    }
    compute::step_aside().await;
    TURNS.acquire().await.ok()
}

fn unpack<T: DeserializeOwned>(secret: &Value) -> Result<T, RecordError> {
    let undecodable = || RecordError::Decode(secret.name().into());
    let bytes = BASE64_STANDARD.decode(secret.text("/data/release")).and_then(|text| BASE64_STANDARD.decode(text));
    let bytes = bytes.map_err(|_| undecodable())?;
    if !bytes.starts_with(&[0x1f, 0x8b]) {
        return serde_json::from_slice(&bytes).map_err(|_| undecodable());
    }
    // Helm's JSON escapes more than was counted when the release was let in.
    let (limit, mut text) = (MAX_UNPACKED + MAX_UNPACKED / 2, Vec::new());
    let read = GzDecoder::new(bytes.as_slice()).take(limit as u64).read_to_end(&mut text);
    if read.map_err(|_| undecodable())? == limit {
        return Err(RecordError::TooLarge(secret.name().into()));
    }
    serde_json::from_slice(&text).map_err(|_| undecodable())
}

#[cfg(test)]
mod tests {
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
        let failed = Record::decode(pending.marked(&Mark::Interrupted).unwrap()).unwrap();
        assert_eq!(failed.revision, Revision { phase: Phase::Failed, ..pending.revision });
        assert_eq!(failed.secret.label("status"), "failed");
        let members: BTreeMap<String, Box<RawValue>> = unpack(&failed.secret).unwrap();
        assert_eq!(members["config"].get(), r#"{"big":12345678901234567890123}"#);
    }

    #[test]
    fn a_verdict_counts_for_its_own_revision_and_a_pass_also_for_a_rollback_to_it() {
        let at = |version: u32, stamped: u32| {
            let annotations = json!({marks::BUNDLE_ID: "a", marks::STAMP: json!({"revision": stamped}).to_string()});
            let release = json!({"version": version, "info": {}, "chart": {"metadata": {"annotations": annotations}}});
            record(&release.to_string()).unwrap()
        };
        let copied = |verdict: &Verdict, to: Record| {
            let mut secret = to.secret;
            secret["metadata"] = at(2, 2).marked(&Mark::Verdict(verdict.clone())).unwrap()["metadata"].take();
            Record::decode(secret).unwrap().revision.verdict
        };
        let failed = Verdict::Failed("Rollback of the database failed".into());
        let marked = Record::decode(at(2, 2).marked(&Mark::Verdict(failed.clone())).unwrap()).unwrap().revision;
        assert_eq!((marked.phase, marked.rollback, marked.verdict), (Phase::Failed, false, Some(failed.clone())));
        assert_eq!(copied(&failed, at(3, 3)), None);
        assert_eq!(copied(&Verdict::Passed, at(3, 3)), None);
        assert_eq!(copied(&Verdict::Passed, at(4, 2)), Some(Verdict::Passed));
    }

    #[test]
    fn a_record_that_cannot_be_decoded_is_named_but_not_quoted() {
        let error = record(r#"{"version":"hunter2"}"#).err().unwrap();
        assert_eq!(error.to_string(), "Helm's record r cannot be decoded");
    }
}
