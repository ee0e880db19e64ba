//! What deploying a local folder would change.

use futures::{StreamExt, stream};
use serde_json::Value;

use super::agents::Inspector;
use super::diff::{Diff, ObjectDiff};
use super::error::{Cause, InspectError};
use super::mask;
use super::observe::{Release, acting_for, reach_for};
use super::preflight::is_about_the_bundle;
use super::render::{Rendering, Tools};
use crate::folder::Packed;
use controller_core::api::error::ApiError;
use controller_core::api::keys::{ObjectKey, ReleaseKey};
use controller_core::api::object::Object;
use controller_core::api::{marks, names};
use controller_core::bundle::post_render;
use controller_core::bundle::redact::Redactor;
use controller_core::change::ChartCrd;
use controller_core::change::deletion::DeleteDecision;
use controller_core::cluster::downstream::Downstream;
use controller_core::deployer::rehearse::DeployPreview;
use controller_core::deployer::{PARALLEL_REQUESTS, namespace};
use controller_core::detect::snapshot::Wanted;
use controller_core::plan::compare::{self, Policy};
use controller_core::plan::desired;
use controller_core::plan::ownership::{self, Holder};
use controller_core::plan::rules::IgnoreRules;

/// One object before and after, not yet masked.
#[derive(Default)]
struct Step {
    key: ObjectKey,
    live: Option<Value>,
    after: Option<Value>,
    note: String,
    /// The server refuses the dry run, or the object cannot be read.
    error: Option<ApiError>,
    /// The user may not send a dry run.
    is_guess: bool,
    /// It leaves the bundle, and is kept for a while.
    is_retained: bool,
}

pub(super) struct Preview<'a> {
    pub cluster: &'a Downstream,
    pub account: &'a Downstream,
    pub release: &'a ReleaseKey,
    /// What is deployed now.
    pub before: &'a Wanted,
    /// A rehearsal has judged what the server calls invalid. It knows which objects a deploy makes anew.
    pub is_rehearsed: bool,
}

impl Inspector {
    /// Renders the folder against the cluster, and compares it by dry runs. It writes nothing.
    pub(super) async fn preview_packed(&self, packed: Packed, tools: &Tools) -> Result<Diff, InspectError> {
        let (name, release) = (packed.deployment.name(), &packed.deployment.release());
        let mut diff = Diff { bundle: name.into(), ..Diff::default() };
        let deployed = match self.entry(name).await {
            Err(Cause::NoBundle { .. }) => None,
            found => Some(found?),
        };
        let (cluster, before) = if let Some(monitor) = deployed {
            let cluster = self.cluster(monitor.agent_namespace());
            let before = Release::read(&cluster, &monitor).await?.wanted;
            (cluster, before)
        } else {
            diff.warnings
                .push("this would be a new bundle; to compare with one that is deployed, name it with --name".into());
            (self.cluster(&self.catalog().await?.namespace), Wanted::default())
        };
        let (cluster, mut redactor) = (&cluster, before.redactor.clone());
        let account = &acting_for(cluster, &packed.deployment.spec.options.service_account).await;
        let set_id = &set_id(name, &before);
        let is_upgrade = !before.objects.is_empty() && before.spec.release == *release;
        let rendering = Rendering {
            packed: &packed,
            agent_namespace: cluster.agent_namespace(),
            set_id,
            cluster: Some(account),
            reach: &reach_for(cluster, &packed.deployment.spec.options.service_account, &tools.tenant_hosts).await,
            is_upgrade,
        };
        let mut rendered = rendering.run(tools, &mut redactor).await?;
        diff.warnings.append(&mut rendered.warnings);

        let forecast = DeployPreview {
            cluster: account,
            deployment: &packed.deployment,
            history: &cluster.history(release).await.map_err(Cause::from)?,
            chart_crds: &rendered.crds.iter().map(|crd| ChartCrd::new(crd.clone(), false)).collect::<Vec<_>>(),
            upgrade_crds: false,
            launch_check: None,
            has_namespace: namespace::check(cluster, &packed.deployment).await.is_ok_and(|found| found.is_some()),
        };
        let planned =
            forecast.of(rendered.objects.clone(), &mut redactor).await.and_then(|rehearsed| rehearsed.outcome);
        let mut is_rehearsed = true;
        let departures = planned.unwrap_or_else(|error| {
            let message = error.failure(&redactor).message;
            is_rehearsed = is_about_the_bundle(&error, &message, cluster.agent_namespace());
            if is_rehearsed {
                diff.errors.push(message);
            } else {
                diff.warnings.push(format!(
                    "what would be deleted is not shown, since the deploy cannot be tried from here: {message}"
                ));
            }
            Vec::new()
        });
        let preview = Preview { cluster, account, release, before: &before, is_rehearsed };
        preview.compare(&rendered.crds, rendered.objects, &departures, &mut redactor, &mut diff).await;
        Ok(diff)
    }
}

/// Only what is deployed tells the agent's scope.
pub(super) fn set_id(bundle: &str, deployed: &Wanted) -> String {
    let on_record = deployed.objects.iter().map(|each| each.annotation(marks::SET_ID)).find(|id| !id.is_empty());
    on_record.map_or_else(|| names::set_id(bundle, ""), String::from)
}

impl Preview<'_> {
    /// Adds to `diff` what applying the `rendered` objects would change.
    pub async fn compare(
        &self,
        crds: &[Value],
        rendered: Vec<Value>,
        departures: &[(ObjectKey, DeleteDecision)],
        redactor: &mut Redactor,
        diff: &mut Diff,
    ) {
        let Self { cluster, release, .. } = *self;
        let (hooks, mut objects): (Vec<Value>, Vec<Value>) = rendered.into_iter().partition(post_render::is_hook);
        if !hooks.is_empty() {
            diff.warnings.push("hooks are not compared; `mooring render` shows them".into());
        }
        cluster.place(&mut objects, &release.namespace).await;
        let objects: Vec<Value> = objects.into_iter().map(|object| desired::as_applied(object, release)).collect();
        let steps = self.steps(crds, &objects, departures).await;
        steps.iter().filter_map(|step| step.live.as_ref()).for_each(|live| redactor.learn_object(live));
        if steps.iter().any(|step| step.is_guess) {
            diff.warnings.push("dry runs are forbidden here, so the server's defaults may show as changes".into());
        }
        for step in steps {
            let failure = |error| redactor.text(&format!("{}: {error}", step.key)).into();
            diff.errors
                .extend(step.error.as_ref().filter(|error| !(self.is_rehearsed && error.is_invalid())).map(failure));
            diff.objects.extend(step.shown(redactor));
        }
        diff.objects.sort_by(|one, other| one.object.cmp(&other.object));
    }

    async fn steps(&self, crds: &[Value], objects: &[Value], departures: &[(ObjectKey, DeleteDecision)]) -> Vec<Step> {
        let applied = stream::iter(objects).map(|object| self.apply(object));
        let mut steps: Vec<Step> = applied.buffered(PARALLEL_REQUESTS).collect().await;
        for (key, decision) in departures {
            if matches!(decision, DeleteDecision::Delete | DeleteDecision::Retain) {
                steps.push(Step { is_retained: *decision == DeleteDecision::Retain, ..self.read(key.clone()).await });
            }
        }
        // Helm creates a chart's CRDs on install, and leaves those alone that exist.
        for crd in crds.iter().filter(|_| self.before.objects.is_empty()) {
            let step = self.read(ObjectKey::of(crd)).await;
            if step.live.is_none() {
                steps.push(Step { after: step.error.is_none().then(|| crd.clone()), ..step });
            }
        }
        steps
    }

    async fn read(&self, key: ObjectKey) -> Step {
        match self.cluster.read(&key).await {
            Ok(live) => Step { key, live, ..Step::default() },
            Err(error) => Step { key, error: Some(error), ..Step::default() },
        }
    }

    async fn apply(&self, object: &Value) -> Step {
        let mut step = self.read(ObjectKey::of(object)).await;
        if step.error.is_some() {
            return step;
        }
        let dry_run = async {
            let url = self.account.url(&step.key).await?.by(marks::HELM_MANAGER).dry_run(true);
            self.account.apply(url, object).await
        };
        let answer = match dry_run.await {
            Ok(answer) => Some(answer),
            Err(error) => {
                step.is_guess = error.lacks_rights();
                // A new object's namespace or CRD does not exist until the deploy.
                step.error = Some(error).filter(|error| !step.is_guess && !error.is_absent());
                None
            }
        };
        let Some(live) = &step.live else { return Step { after: Some(object.clone()), ..step } };
        let is_exact = answer.is_some() && ownership::consolidation(live, object).is_none();
        let mut after = answer.unwrap_or_else(|| {
            let policy = Policy { rules: &IgnoreRules::default(), trusted: None, widen: false };
            compare::compare(object, live, policy).map_or_else(|| live.clone(), |comparison| comparison.target)
        });
        let former = self.before.objects.iter().find(|each| ObjectKey::of(each).identity() == step.key.identity());
        if let Some(former) = former.filter(|_| !is_exact) {
            drop_departed(former, object, &mut after);
        }
        step.note = match ownership::holder(live, self.release, "") {
            Holder::Other(other) => format!("it belongs to {other}"),
            Holder::Nobody => "it was made outside the release".into(),
            Holder::Us | Holder::UsUnmarked => String::new(),
        };
        Step { after: Some(after), ..step }
    }
}

impl Step {
    fn shown(self, redactor: &Redactor) -> Option<ObjectDiff> {
        let change = match (&self.live, &self.after) {
            (None, _) => "would be created",
            (_, None) if self.is_retained => "would be retained",
            (_, None) => "would be deleted",
            _ => "would be changed",
        };
        let [live, after] = [self.live, self.after].map(|side| side.map(without_marks));
        let (live, desired) = mask::sides(live.as_ref(), after.as_ref(), redactor);
        (live != desired).then(|| ObjectDiff {
            object: self.key,
            change,
            note: self.note,
            changed_by: Vec::new(),
            live,
            desired,
        })
    }
}

/// The marks of Helm and the agent do not come from the folder.
fn without_marks(mut object: Value) -> Value {
    let annotations = [marks::AGENT, marks::SET_ID, marks::RELEASE_NAME, marks::RELEASE_NAMESPACE];
    let Some(Value::Object(metadata)) = object.get_mut("metadata") else { return object };
    for (section, keys) in [("annotations", &annotations[..]), ("labels", &[marks::SET_HASH, marks::MANAGED_BY])] {
        if let Some(Value::Object(members)) = metadata.get_mut(section) {
            members.retain(|key, _| !keys.contains(&key.as_str()));
            if members.is_empty() {
                metadata.remove(section);
            }
        }
    }
    object
}

/// Removes what `former` declared and `next` does not. A dry run does so only where Helm's apply is the sole owner,
/// which on an inherited or client-side release it is not.
fn drop_departed(former: &Value, next: &Value, after: &mut Value) {
    match (former, after) {
        (Value::Object(declared), Value::Object(members)) => members.retain(|key, member| {
            let Some(was) = declared.get(key).filter(|was| !was.is_null()) else { return true };
            drop_departed(was, &next[key], member);
            let has_rest = member.as_object().is_some_and(|rest| !rest.is_empty())
                || (member.as_array().is_some_and(|rest| !rest.is_empty()) && member != was);
            !next[key].is_null() || has_rest
        }),
        (Value::Array(declared), Value::Array(items)) => items.retain_mut(|item| {
            let is_it =
                |each: &&Value| if item["name"].is_string() { each["name"] == item["name"] } else { **each == *item };
            match (declared.iter().find(is_it), next.items("").iter().find(is_it)) {
                (Some(was), Some(stays)) => {
                    drop_departed(was, stays, item);
                    true
                }
                (was, _) => was.is_none(),
            }
        }),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_leaves_the_bundle_goes_and_what_others_added_stays() {
        let former = json!({"data": {"a": "1", "b": "2"}, "labels": {"x": "1"}, "env": [{"name": "A", "value": "1"}, {"name": "B"}]});
        let next = json!({"data": {"a": "1"}, "env": [{"name": "A"}]});
        let mut after = json!({
            "data": {"a": "1", "b": "2", "theirs": "3"},
            "labels": {"x": "1"},
            "env": [{"name": "THEIRS"}, {"name": "A", "value": "1"}, {"name": "B"}],
        });
        drop_departed(&former, &next, &mut after);
        assert_eq!(after, json!({"data": {"a": "1", "theirs": "3"}, "env": [{"name": "THEIRS"}, {"name": "A"}]}));
    }
}
