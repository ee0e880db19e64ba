//! The detectors' two inputs as files, for a support case.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::agents::Inspector;
use super::error::{Cause, InspectError};
use super::observe::Release;
use controller_core::api::drift_monitor::FindingReport;
use controller_core::api::keys::ObjectKey;
use controller_core::api::names::sha256_hex;
use controller_core::api::object::Object;
use controller_core::api::revision::Revision;
use controller_core::bundle::redact::{MASK, Redactor};
use controller_core::detect::finding::Finding;
use controller_core::detect::snapshot::{Observed, Wanted};
use controller_core::detect::{default_detectors, detect_all};
use controller_core::monitor::versions;

const SPEC: &str = "mooring.dev/spec-snapshot/v1";
const STATUS: &str = "mooring.dev/status-snapshot/v1";

/// Two JSON texts. In place of each Secret value stands a hash, whose salt is kept nowhere.
#[derive(Debug)]
pub struct Snapshot {
    /// What is wanted.
    pub spec: String,
    /// What was observed.
    pub status: String,
    /// From taking it.
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Detected {
    pub bundle: String,
    pub out_of_sync: bool,
    pub findings: Vec<FindingReport>,
    /// With one, the bundle cannot be called clean.
    pub error: Option<String>,
}

impl Inspector {
    /// Reads one bundle afresh, as [`Self::diff`] does.
    pub async fn snapshot(&self, bundle: &str) -> Result<Snapshot, InspectError> {
        let monitor = self.entry(bundle).await?;
        let (cluster, mut warnings) = (self.cluster(monitor.agent_namespace()), Vec::new());
        let mut release = Release::read(&cluster, &monitor).await?;
        release.examine(&cluster, &monitor).await;
        let Release { mut wanted, mut observed, .. } = release;
        observed.kube_version = cluster.version().await.map_err(Cause::during("read the cluster's version"))?;
        match versions::kubelets(&cluster).await {
            Ok(kubelets) => observed.kubelets = kubelets,
            Err(error) => warnings.push(format!("the kubelets' versions are left out: {error}")),
        }

        let mut salt = [0; 32];
        getrandom::fill(&mut salt)
            .map_err(|error| Cause::Input(format!("cannot get random bytes for the salt: {error}")))?;
        let before = titles(&wanted, &observed);
        Salted { redactor: std::mem::take(&mut wanted.redactor), salt }.mask(&mut wanted, &mut observed);
        if titles(&wanted, &observed) != before {
            warnings
                .push("masking has changed what the detectors find; send the output of `mooring diff` along".into());
        }
        Ok(Snapshot {
            spec: seal(SPEC, bundle, json!(wanted)),
            status: seal(STATUS, bundle, json!(observed)),
            warnings,
        })
    }
}

impl Snapshot {
    /// Runs the agent's detectors on the two texts of a snapshot.
    pub fn detect(spec: &[u8], status: &[u8]) -> Result<Detected, InspectError> {
        let (bundle, wanted) = open::<Wanted>(spec, SPEC, "spec")?;
        let (other, observed) = open::<Observed>(status, STATUS, "status")?;
        if bundle != other {
            return Err(Cause::Input(format!("the spec is of the bundle {bundle}, and the status of {other}")).into());
        }
        let detection = detect_all(&default_detectors(), &wanted, &observed);
        let out_of_sync = detection.findings.iter().any(|finding| finding.id.is_out_of_sync());
        Ok(Detected {
            bundle,
            out_of_sync,
            findings: detection.findings.iter().map(Finding::report).collect(),
            error: detection.error,
        })
    }
}

fn titles(wanted: &Wanted, observed: &Observed) -> Vec<String> {
    detect_all(&default_detectors(), wanted, observed).findings.into_iter().map(|finding| finding.title).collect()
}

fn seal(format: &str, bundle: &str, mut body: Value) -> String {
    (body["format"], body["bundle"]) = (format.into(), bundle.into());
    format!("{body:#}\n")
}

/// Every field has a default, so without `format` any JSON would open as a clean bundle.
pub(super) fn open<T: DeserializeOwned>(text: &[u8], format: &str, which: &str) -> Result<(String, T), Cause> {
    let wrong =
        |cause: String| Cause::Input(format!("the {which} file is not one that `mooring snapshot` wrote: {cause}"));
    let body: Value = serde_json::from_slice(text).map_err(|error| wrong(error.to_string()))?;
    if body["format"] != format {
        return Err(wrong(format!("its format is {:?}, not {format:?}", body.text("/format"))));
    }
    Ok((body.text("/bundle").into(), serde_json::from_value(body).map_err(|error| wrong(error.to_string()))?))
}

struct Salted {
    redactor: Redactor,
    salt: [u8; 32],
}

impl Salted {
    fn mask(&self, wanted: &mut Wanted, observed: &mut Observed) {
        let seen = observed.objects.iter_mut().flat_map(|object| object.live.iter_mut().chain(&mut object.answer));
        wanted.objects.iter_mut().chain(seen).for_each(|object| self.object(object));
        // A weak secret could be guessed from a plain hash of what holds it.
        for Revision { manifest_hash, origin, .. } in &mut observed.revisions {
            *manifest_hash = self.hash(manifest_hash);
            if let Some(stamp) = origin.as_mut().and_then(|origin| origin.stamp.as_mut()) {
                stamp.inputs = self.hash(&stamp.inputs);
            }
        }
    }

    /// An empty value stays so, since the comparison treats it as unset.
    fn hash(&self, value: &str) -> String {
        if value.is_empty() {
            String::new()
        } else {
            format!("{MASK}{:.16}", sha256_hex([&self.salt, value.as_bytes()].concat()))
        }
    }

    fn object(&self, object: &mut Value) {
        self.redactor.reported_object(&ObjectKey::of(object), object, &|value| self.hash(value));
        let entries = object.pointer_mut("/metadata/managedFields").and_then(Value::as_array_mut);
        entries.into_iter().flatten().for_each(|entry| self.element_keys(entry));
    }

    /// `managedFields` names a list's elements by their values, which must be masked alike.
    fn element_keys(&self, fields: &mut Value) {
        let Value::Object(members) = fields else { return };
        for (mut key, mut below) in std::mem::take(members) {
            if let Some((prefix @ ("k" | "v"), text)) = key.split_once(':') {
                let mut holder = json!({"element": serde_json::from_str::<Value>(text).unwrap_or_default()});
                self.redactor.reported_object(&ObjectKey::default(), &mut holder, &|value| self.hash(value));
                key = format!("{prefix}:{}", holder["element"]);
            }
            self.element_keys(&mut below);
            members.insert(key, below);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST_SPEC: &[u8] = include_bytes!("fixtures/v1.spec.json");
    const FIRST_STATUS: &[u8] = include_bytes!("fixtures/v1.status.json");

    #[test]
    fn the_first_format_opens() {
        let detected = Snapshot::detect(FIRST_SPEC, FIRST_STATUS).unwrap();
        let mut found: Vec<_> =
            detected.findings.iter().map(|each| (&*each.id, &*each.object.as_ref().unwrap().kind)).collect();
        found.sort_unstable();
        assert_eq!(
            found,
            [("ObjectMissing", "Service"), ("ObjectModified", "ConfigMap"), ("ObjectModified", "Secret")]
        );
        assert_eq!(detected.error, None);
    }

    #[test]
    fn swapped_or_foreign_files_are_refused() {
        for (spec, status) in [(FIRST_STATUS, FIRST_SPEC), (b"{}", FIRST_STATUS), (FIRST_SPEC, b"[1]"), (b"", b"")] {
            assert!(Snapshot::detect(spec, status).unwrap_err().to_string().contains("is not one that"));
        }
    }

    #[test]
    fn a_value_is_masked_alike_in_a_list_and_in_its_managed_fields_and_differently_under_another_salt() {
        let masked = |salt| {
            let mut redactor = Redactor::default();
            redactor.learn_values(
                json!({"a": "hunter2"}).as_object().unwrap(),
                controller_core::bundle::redact::Inputs::Secret,
            );
            let fields = json!({"f:spec": {"f:users": {r#"k:{"name":"hunter2"}"#: {}}}});
            let mut object = json!({"metadata": {"managedFields": [{"fieldsV1": fields}]}, "spec": {"users": [{"name": "hunter2"}]}});
            Salted { redactor, salt: [salt; 32] }.object(&mut object);
            object
        };
        let (one, text) = (masked(1), masked(1).to_string());
        assert_eq!((text.contains("hunter2"), text.matches(one.text("/spec/users/0/name")).count()), (false, 2));
        assert_ne!(one, masked(2));
    }
}
