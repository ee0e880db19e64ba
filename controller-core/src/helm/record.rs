//! One of Helm's stored records: what it says, how far the ledger vouches for that, and how the agent rewrites it.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};

use super::manifest;
use super::packing::{RecordError, pack, turn_to_unpack, unpack};
use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::ledger::{Digest, Ledger, RecordDigests};
use crate::api::names::sha256_hex;
use crate::api::object::Object;
use crate::api::revision::{Origin, Phase, Revision, Trust, Verdict};
use crate::api::{marks, yaml};
use crate::bundle::redact::{self, Inputs, Redactor};
use crate::bundle::{self, post_render};
use crate::change::steps::Listing;
use crate::change::transition::digest;
use crate::compute;
use crate::lifecycle::effect::Mark;
use crate::plan::managers;

pub const SELECTOR: &str = "owner=helm";
/// On the record of a release that this agent has begun to uninstall.
const REMOVING: &str = "mooring.dev/removing";
/// On a record, with the revision of its stamp, since Helm copies labels to later revisions.
const PASSED: &str = "mooring.dev/passed";
/// Beside that label, in seconds since 1970.
const PASSED_AT: &str = "mooring.dev/passed-at";
/// With the number of its own revision. The cause is the record's description.
const FAILED: &str = "mooring.dev/failed";
/// Beside that label: `operator` or `agent`.
const FAILED_BY: &str = "mooring.dev/failed-by";
/// With the number of a revision that was applied on the server, although its record now says otherwise.
const SERVER_SIDE: &str = "mooring.dev/server-side";
/// The field manager of a record. Helm names none, so the server takes it from the user agent, also for Fleet's Helm.
const WRITER: &str = "Helm";
/// By which the agent's clock may lag behind the API server's.
const CLOCK_SKEW_SECONDS: i64 = 2;

/// One revision of a release.
pub struct Record {
    pub revision: Revision,
    pub has_delete_hooks: bool,
    pub hooks: Vec<Hook>,
    has_crds: bool,
    /// A Helm that is not told how to apply the next revision would do so on the server.
    asks_for_server_side: bool,
    /// The manifest itself is unpacked again when it is needed, so that a history costs little memory.
    manifest_size: usize,
    /// For a record that was altered: the digests of what may still be taken from it.
    allowed: Option<BTreeSet<Digest>>,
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
        let written = labelled.chain(deployed.map(Timestamp::as_second)).max();
        let created = secret.text("/metadata/creationTimestamp").parse().ok().map(Timestamp::as_second);
        // The objects' times are the server's too, and the agent's clock may be behind that.
        let by_server = managers::last_write(&secret, WRITER).map(Timestamp::as_second);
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
            server_side: stored.apply_method == "ssa" || has(SERVER_SIDE, stored.version),
            manifest_hash: sha256_hex(&stored.manifest),
            // A rollback copies the labels of an older record.
            written_at: written.max(created).max(by_server).unwrap_or_default(),
            reached_objects: is_past_hooks && !matches!(stored.info.status, Phase::Deployed | Phase::Superseded),
            verdict: if has_failed {
                Some(Verdict::Failed(description.clone()))
            } else {
                has(PASSED, original).then_some(Verdict::Passed)
            },
            passed_at: secret
                .label(PASSED_AT)
                .parse()
                .ok()
                .filter(|_| has(PASSED, stored.version))
                .and_then(|second| Timestamp::from_second(second).ok()),
            is_turned_down: has_failed
                && match secret.label(FAILED_BY) {
                    // Release 3f83f92 said it only at the start of the cause.
                    "" => description.starts_with(crate::api::revision::TURNED_DOWN),
                    who => who == "operator",
                },
            uid: secret.uid().into(),
            created_at: secret.text("/metadata/creationTimestamp").into(),
            is_plain: manifest::is_plain(&stored.manifest),
            looks_restored: written
                .zip(created)
                .is_some_and(|(written, created)| created > written.saturating_add(CLOCK_SKEW_SECONDS)),
            ..Revision::default()
        };
        let has_delete_hooks = hooks.iter().any(|hook| hook.runs_on("pre-delete") || hook.runs_on("post-delete"));
        Ok(Self {
            revision,
            has_delete_hooks,
            hooks,
            has_crds,
            asks_for_server_side: stored.apply_method == "ssa",
            manifest_size: stored.manifest.len(),
            allowed: None,
            secret,
        })
    }

    /// In place of a record that cannot be decoded: one with no objects, from the Secret's labels and the ledger.
    pub fn skeleton(secret: &Value, release: &ReleaseKey, ledger: &Ledger) -> Result<Self, RecordError> {
        let number = secret.name().rsplit_once(".v").and_then(|(_, number)| number.parse::<u32>().ok());
        let number = number.ok_or_else(|| RecordError::Decode(secret.name().into()))?;
        let entry = ledger.revision(number);
        let annotations = entry.and_then(|entry| entry.origin.as_ref()).map(Origin::annotations);
        let content = json!({
            "name": release.name, "namespace": release.namespace, "version": number,
            "info": {"status": secret.label("status"), "description": "Its content was lost"},
            "chart": {"metadata": {"apiVersion": "v2", "name": release.name, "version": "0.0.0", "annotations": annotations}},
            "apply_method": if entry.is_some_and(|entry| entry.server_side) { "ssa" } else { "csa" },
        });
        let mut record = Self::decode(pack(secret, &content)?)?;
        (record.revision.is_unreadable, record.revision.is_plain) = (true, false);
        Ok(record)
    }

    /// Of all that the record holds. What cannot be parsed counts as absent.
    pub async fn digests(&self) -> RecordDigests {
        let hooks = self.stored_hooks().unwrap_or_default().into_iter().map(|(digest, _)| digest);
        RecordDigests {
            objects: self.objects().await.unwrap_or_default().iter().map(digest).collect(),
            hooks_and_crds: hooks.chain(self.crds().unwrap_or_default().iter().map(digest)).collect(),
        }
    }

    /// From now on the record gives only what the ledger confirms. `trust` is the verdict on its content.
    pub fn vouch(&mut self, ledger: &Ledger, trust: Trust) {
        ledger.vouch(&mut self.revision, |_| trust);
        if matches!(self.revision.trust, Trust::Padded | Trust::Damaged) {
            self.allowed = ledger.entry_for(&self.revision).map(|entry| entry.digests.clone());
        }
        self.revision.is_plain &= self.revision.trust == Trust::Vouched;
    }

    fn allows(&self, digest: impl FnOnce() -> Digest) -> bool {
        self.allowed.as_ref().is_none_or(|allowed| allowed.contains(&digest()))
    }

    pub fn secret(&self) -> &Value {
        &self.secret
    }

    /// What it counts toward [`super::packing::MAX_HISTORY`].
    pub fn size(&self) -> usize {
        self.manifest_size + self.secret.text("/data/release").len()
    }

    /// The revision's objects, without hooks.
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
        let mut objects = match manifest::read(&text, &format!("the manifest in {}", self.secret.name())) {
            Err(_) if self.revision.trust != Trust::Vouched => Vec::new(),
            objects => objects?,
        };
        objects.retain(|object| self.allows(|| digest(object)));
        if self.revision.trust == Trust::Unknown {
            // With these marks, a forged record could speak for another bundle's objects.
            objects.iter_mut().for_each(post_render::drop_set_id);
        }
        Ok(objects)
    }

    /// Each hook as Helm stores it, with the digest of its object. That is no object's if the two disagree.
    fn stored_hooks(&self) -> Result<Vec<(Digest, Value)>, RecordError> {
        #[derive(Deserialize)]
        struct Whole {
            hooks: Vec<Value>,
        }
        let stored = if self.hooks.is_empty() { Vec::new() } else { unpack::<Whole>(&self.secret)?.hooks };
        let with_digest = |hook: Value| {
            let objects = bundle::objects(hook.text("/manifest").as_bytes(), "a hook").unwrap_or_default();
            let is_declared = |object: &Value, event: &Value| {
                // Older charts say `test-success`.
                event.as_str().is_some_and(|event| object.annotation(marks::HOOK).to_lowercase().contains(event))
            };
            match &objects[..] {
                [object] if hook.items("/events").iter().all(|event| is_declared(object, event)) => {
                    (digest(object), hook)
                }
                _ => (Digest::of(&Value::Null), hook),
            }
        };
        Ok(stored.into_iter().map(with_digest).collect())
    }

    /// The hooks that Helm may run as the bundle's account.
    fn vouched_hooks(&self) -> Result<Vec<Value>, RecordError> {
        let hooks = self.stored_hooks()?.into_iter().filter(|_| self.revision.trust != Trust::Unknown);
        Ok(hooks.filter(|(digest, _)| self.allows(|| digest.clone())).map(|(_, hook)| hook).collect())
    }

    /// Whether one of those runs on this event.
    pub fn has_hook(&self, event: &str) -> bool {
        self.revision.trust != Trust::Unknown && self.hooks.iter().any(|hook| hook.runs_on(event))
    }

    /// The values that the revision was deployed with.
    pub fn values(&self) -> Result<Map<String, Value>, RecordError> {
        #[derive(Deserialize)]
        struct Values {
            config: Option<Map<String, Value>>,
        }
        Ok(unpack::<Values>(&self.secret)?.config.unwrap_or_default())
    }

    /// Teaches `redactor` all that the revision could give away. `values` says where the bundle's come from now.
    pub async fn teach(&self, redactor: &mut Redactor, values: Inputs) -> Result<(), RecordError> {
        #[derive(Deserialize)]
        struct Whole {
            config: Option<Map<String, Value>>,
            chart: Option<Templates>,
            hooks: Option<Vec<Value>>,
        }
        #[derive(Deserialize)]
        struct Templates {
            templates: Option<Vec<Value>>,
        }
        let Whole { config, chart, hooks } = {
            let _turn = turn_to_unpack(&self.secret).await;
            unpack(&self.secret)?
        };
        let stamp = self.revision.stated_origin().and_then(|origin| origin.stamp.as_ref());
        let inputs = if stamp.is_some_and(|stamp| stamp.secret_inputs) { Inputs::Secret } else { values };
        redactor.learn_values(&config.unwrap_or_default(), inputs);
        let templates = chart.and_then(|chart| chart.templates).unwrap_or_default();
        let mut texts = templates.iter().filter_map(|file| BASE64_STANDARD.decode(file.text("/data")).ok());
        if stamp.is_some_and(|stamp| stamp.looks_up_secrets)
            || texts.any(|text| redact::looks_up_secrets(&String::from_utf8_lossy(&text)))
        {
            redactor.mark_lookup();
        }
        for hook in hooks.iter().flatten() {
            redactor.learn_objects(&bundle::objects(hook.text("/manifest").as_bytes(), "a hook").unwrap_or_default());
        }
        redactor.learn_objects(&self.objects().await?);
        Ok(())
    }

    /// The hooks that `helm test` runs.
    pub fn tests(&self) -> Result<Vec<Value>, RecordError> {
        let mut tests = Vec::new();
        for hook in self.vouched_hooks()?.iter().filter(|hook| hook.items("/events").contains(&"test".into())) {
            tests.extend(bundle::objects(hook.text("/manifest").as_bytes(), hook.text("/name"))?);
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
            let objects =
                bundle::objects(&text, &name).or_else(|error| self.allowed.as_ref().map(|_| Vec::new()).ok_or(error));
            crds.extend(objects?.into_iter().filter(post_render::is_crd));
        }
        crds.retain(|crd| self.allows(|| digest(crd)));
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
            Mark::Verdict(Verdict::Failed(cause)) | Mark::TurnedDown(cause) => (Some(FAILED), Some(cause.as_str())),
        };
        let mut secret = self.secret.clone();
        if let Some(description) = description {
            let mut info = unpack::<Whole>(&self.secret)?.info;
            info.extend([("status".into(), "failed".into()), ("description".into(), description.into())]);
            secret = self.with(&[("info", Value::Object(info))])?;
            secret.set_label("status", "failed");
        }
        if mark.failure().is_some() {
            secret.set_label(FAILED_BY, if matches!(mark, Mark::TurnedDown(_)) { "operator" } else { "agent" });
        }
        if label == Some(PASSED) {
            secret.set_label(PASSED_AT, &Timestamp::now().as_second().to_string());
        }
        if let Some(label) = label {
            secret.set_label(label, &self.revision.number.to_string());
        }
        Ok(secret)
    }

    /// The Secret from which Fleet's agent can upgrade, unless it can from this one.
    ///
    /// That agent applies as the newest record says, and never forces. So after a server-side revision it could change
    /// no field that `helm` owns. A client-side upgrade knows no owners.
    pub fn open_to_fleet(&self) -> Result<Option<Value>, RecordError> {
        if !self.asks_for_server_side || self.revision.phase.is_unfinished() || self.revision.is_unreadable {
            return Ok(None);
        }
        let mut secret = self.with(&[("apply_method", "csa".into())])?;
        secret.set_label(SERVER_SIDE, &self.revision.number.to_string());
        Ok(Some(secret))
    }

    /// The Secret with the manifest that Helm is to see, and with no hook that the ledger does not confirm.
    pub async fn listing(&self, listing: &Listing) -> Result<Value, RecordError> {
        let mut changes = match listing {
            Listing::Shown(shown) => vec![("manifest", manifest::write(&self.objects().await?, shown).into())],
            Listing::Replaced { objects, shown } => vec![("manifest", manifest::write(objects, shown).into())],
            Listing::ForUninstall(keys) => self.cut_down_to(keys)?,
        };
        if self.revision.trust != Trust::Vouched {
            changes.push(("hooks", self.vouched_hooks()?.into()));
        }
        let mut secret = self.with(&changes)?;
        if matches!(listing, Listing::ForUninstall(_)) {
            secret.set_label(REMOVING, &self.revision.number.to_string());
        }
        Ok(secret)
    }

    /// No more than an uninstall needs, so that the record fits however full it was.
    fn cut_down_to(&self, keys: &[ObjectKey]) -> Result<Vec<(&'static str, Value)>, RecordError> {
        #[derive(Deserialize)]
        struct Whole {
            chart: Metadata,
        }
        #[derive(Deserialize, serde::Serialize)]
        struct Metadata {
            metadata: Value,
        }
        let bare = |key: &ObjectKey| json!({"apiVersion": key.api_version, "kind": key.kind, "metadata": {"name": key.name, "namespace": key.namespace}});
        let manifest = yaml::stream(&keys.iter().map(bare).collect::<Vec<_>>());
        let chart = json!(unpack::<Whole>(&self.secret)?.chart);
        Ok(vec![("manifest", manifest.into()), ("chart", chart), ("config", json!({}))])
    }

    /// Every other member stays as it is, to the byte.
    fn with(&self, changes: &[(&str, Value)]) -> Result<Value, RecordError> {
        let mut members: BTreeMap<String, Box<RawValue>> = unpack(&self.secret)?;
        for (key, value) in changes {
            members.insert(
                (*key).into(),
                to_raw_value(value).map_err(|_| RecordError::Encode(self.secret.name().into()))?,
            );
        }
        pack(&self.secret, &members)
    }
}

fn is_crd_file(name: &str) -> bool {
    name.starts_with("crds/") && [".yaml", ".yml", ".json"].iter().any(|ending| name.to_lowercase().ends_with(ending))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(release: &str) -> Result<Record, RecordError> {
        let data = BASE64_STANDARD.encode(BASE64_STANDARD.encode(release));
        Record::decode(json!({"metadata": {"name": "r", "labels": {"modifiedAt": "7"}}, "data": {"release": data}}))
    }

    #[test]
    fn an_operators_rollback_is_told_by_its_label_and_in_older_records_by_its_cause() {
        let deployed = record(r#"{"version":2,"info":{"status":"deployed"}}"#).unwrap();
        let is_turned_down = |mark: &Mark, has_label: bool| {
            let mut secret = deployed.marked(mark).unwrap();
            secret["metadata"]["labels"].as_object_mut().unwrap().retain(|key, _| has_label || key != FAILED_BY);
            Record::decode(secret).unwrap().revision.is_turned_down
        };
        let by_agent = |cause: &str| Mark::Verdict(Verdict::Failed(cause.into()));
        let like_an_operator = by_agent("an operator asked for it: bad");
        assert!(is_turned_down(&Mark::TurnedDown("bad".into()), true) && !is_turned_down(&like_an_operator, true));
        assert!(is_turned_down(&like_an_operator, false) && !is_turned_down(&by_agent("it crashes"), false));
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
    fn a_record_tells_fleet_to_go_on_client_side_and_still_knows_its_own_method() {
        let at = |status: &str| {
            record(&json!({"version": 2, "info": {"status": status}, "apply_method": "ssa"}).to_string()).unwrap()
        };
        let opened = Record::decode(at("deployed").open_to_fleet().unwrap().unwrap()).unwrap();
        assert_eq!(unpack::<Stored>(&opened.secret).unwrap().apply_method, "csa");
        assert_eq!(opened.revision, at("deployed").revision);
        assert!(opened.open_to_fleet().unwrap().is_none() && at("pending-upgrade").open_to_fleet().unwrap().is_none());

        let by_fleet = Record::decode(opened.with(&[("version", 3.into())]).unwrap()).unwrap();
        assert!(!by_fleet.revision.server_side, "the label is copied to the next revision, and is not about it");
    }

    #[test]
    fn a_record_that_cannot_be_decoded_is_named_but_not_quoted() {
        let error = record(r#"{"version":"hunter2"}"#).err().unwrap();
        assert_eq!(error.to_string(), "Helm's record r cannot be decoded");
    }
}
