//! Live objects against what their releases hold them to.

use serde::Serialize;
use serde_json::Value;

use super::agents::{Inspector, Monitor};
use super::error::{Cause, InspectError};
use super::mask;
use super::observe::Release;
use controller_core::api::drift_monitor::{Author, FindingReport};
use controller_core::api::keys::ObjectKey;
use controller_core::api::options::{ComparePatch, PatchOperation};
use controller_core::detect::finding::{Finding, FindingId};
use controller_core::detect::objects::ComparedObject;
use controller_core::detect::snapshot::Wanted;
use controller_core::detect::{default_detectors, detect_all};
use controller_core::plan::compare::Comparison;

/// How one bundle differs.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diff {
    pub bundle: String,
    /// What is wrong with the release as a whole.
    pub release: Vec<FindingReport>,
    pub objects: Vec<ObjectDiff>,
    /// The bundle's own, and those that would accept `objects`.
    pub compare_patches: Vec<ComparePatch>,
    pub warnings: Vec<String>,
    /// What could not be compared. With any, the bundle cannot be called the same.
    pub errors: Vec<String>,
}

/// One object that differs. Both sides are masked.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectDiff {
    pub object: ObjectKey,
    /// Such as `modified`, `missing`, `extra` or `would be created`.
    pub change: &'static str,
    pub note: String,
    pub changed_by: Vec<Author>,
    pub live: Option<Value>,
    pub desired: Option<Value>,
}

impl Diff {
    /// Whether anything is known to differ.
    pub fn differs(&self) -> bool {
        !self.release.is_empty() || !self.objects.is_empty()
    }
}

impl Inspector {
    /// Compares one bundle, or all, afresh. It sends dry runs, and writes nothing.
    pub async fn diff(&self, bundle: Option<&str>) -> Result<Vec<Diff>, InspectError> {
        let monitors = match bundle {
            Some(bundle) => vec![self.entry(bundle).await?],
            None => self.catalog().await?.monitors,
        };
        let Some(first) = monitors.first() else { return Ok(Vec::new()) };
        let cluster = self.cluster(first.agent_namespace());
        let mut diffs = Vec::new();
        for monitor in &monitors {
            let mut diff = Diff { bundle: monitor.name().into(), ..Diff::default() };
            diff.warnings.extend(monitor.caveat.clone());
            if is_gone(monitor) {
                diff.warnings.push("the manager no longer has this bundle; see `mooring removals`".into());
            } else {
                let examined = async {
                    let mut release = Release::read(&cluster, monitor).await?;
                    release.examine(&cluster, monitor).await;
                    Ok::<_, Cause>(release)
                };
                match examined.await {
                    Ok(release) => compare(&release, &mut diff),
                    Err(error) => diff.errors.push(error.to_string()),
                }
            }
            diffs.push(diff);
        }
        Ok(diffs)
    }
}

fn is_gone(monitor: &Monitor) -> bool {
    let is_leaving = monitor.report.held_removals.iter().any(|held| held.release == monitor.spec.release);
    monitor.spec.deployment_id.is_empty() || is_leaving
}

fn compare(release: &Release, diff: &mut Diff) {
    let detection = detect_all(&default_detectors(), &release.wanted, &release.observed);
    diff.errors.extend(detection.error);
    diff.compare_patches.clone_from(&release.wanted.spec.compare_patches);
    for finding in detection.findings {
        if !finding.id.is_out_of_sync() {
            diff.warnings.push(finding.title);
        } else if let Some((object, patch)) = of_object(release, &finding) {
            diff.objects.push(object);
            diff.compare_patches.push(patch);
        } else {
            diff.release.push(finding.report());
        }
    }
    diff.objects.sort_by(|one, other| one.object.cmp(&other.object));
}

fn of_object(release: &Release, finding: &Finding) -> Option<(ObjectDiff, ComparePatch)> {
    let (key, wanted) = (finding.object.as_ref()?, &release.wanted);
    let index = release.observed.objects.iter().position(|each| each.key == *key)?;
    // The observed objects are the wanted ones in order, then the extras.
    let (observed, desired) = (release.observed.objects.get(index)?, wanted.objects.get(index));
    let subject = desired.map(|desired| ComparedObject { wanted, desired, observed, trusted: release.trusted });
    let drift = subject.and_then(|subject| subject.drift());
    let target = drift.as_ref().map(|drift| &drift.target).or(observed.live.as_ref());
    let (change, note, target) = match finding.id {
        FindingId::ObjectMissing => ("missing", "", desired),
        FindingId::ObjectExtra => ("extra", finding.details.as_str(), None),
        FindingId::ObjectNotOwned => ("not owned by the release", finding.details.as_str(), target),
        _ => ("modified", "", target),
    };
    let pointers = subject.zip(drift.as_ref()).filter(|_| finding.id == FindingId::ObjectModified);
    let patch = pointers.and_then(|(subject, drift)| accepting(subject, drift)).unwrap_or_else(|| ComparePatch {
        operations: vec![PatchOperation { op: "ignore".into(), ..PatchOperation::default() }],
        ..selecting(key)
    });
    let (live, desired) = mask::sides(observed.live.as_ref(), target, &wanted.redactor);
    let changed_by = finding.changed_by.clone();
    Some((ObjectDiff { object: key.clone(), change, note: note.into(), changed_by, live, desired }, patch))
}

fn selecting(key: &ObjectKey) -> ComparePatch {
    let ObjectKey { api_version, kind, namespace, name } = key.clone();
    ComparePatch { api_version, kind, namespace, name, ..ComparePatch::default() }
}

/// The narrowest patch under which the comparison is proven to find nothing.
///
/// A difference names a list element by its live place and a rule by its desired one, and the two may not agree.
fn accepting(subject: ComparedObject<'_>, drift: &Comparison) -> Option<ComparePatch> {
    let is_index = |step: &str| step.parse::<usize>().is_ok();
    let exact = |pointer: &str| pointer.to_owned();
    let any_place = |pointer: &str| {
        pointer.split('/').map(|step| if is_index(step) { "*" } else { step }).collect::<Vec<_>>().join("/")
    };
    let spellings: [&dyn Fn(&str) -> String; 2] = [&exact, &any_place];
    spellings.into_iter().find_map(|spell| {
        let mut json_pointers: Vec<String> = drift.differences.iter().map(|each| spell(&each.pointer)).collect();
        json_pointers.sort();
        json_pointers.dedup();
        let patch = ComparePatch { json_pointers, ..selecting(&subject.observed.key) };
        let mut wanted = Wanted { spec: subject.wanted.spec.clone(), ..Wanted::default() };
        wanted.spec.compare_patches.push(patch.clone());
        ComparedObject { wanted: &wanted, ..subject }.drift().is_none().then_some(patch)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use controller_core::detect::snapshot::ObservedObject;

    fn suggested(live_containers: &Value) -> Vec<String> {
        let pod = |containers: &Value| json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": containers}});
        let desired = pod(&json!([{"name": "app", "image": "a:1"}]));
        let observed = ObservedObject {
            key: ObjectKey::of(&desired),
            live: Some(pod(live_containers)),
            ..ObservedObject::default()
        };
        let subject = ComparedObject {
            wanted: &Wanted::default(),
            desired: &desired,
            observed: &observed,
            trusted: Some(controller_core::plan::managers::DeployWrites::ALL),
        };
        accepting(subject, &subject.drift().unwrap()).unwrap().json_pointers
    }

    #[test]
    fn a_suggestion_holds_also_behind_an_injected_container() {
        let edited = json!({"name": "app", "image": "a:2"});
        assert_eq!(suggested(&json!([edited])), ["/spec/containers/0/image"]);
        assert_eq!(suggested(&json!([{"name": "proxy"}, edited])), ["/spec/containers/*/image"]);
    }
}
