//! From one manifest to another: what the server says to that, and what must be done before Helm can write it.

mod prepare;

use std::collections::{BTreeMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::dry_run::{Answer, DryRun};
use super::error::DeployError;
use super::excuses::Excuses;
use super::{PARALLEL_REQUESTS, autoscalers, candidates};
use crate::api::error::ApiError;
use crate::api::keys::{Identity, ObjectKey, ReleaseKey};
use crate::api::marks;
use crate::api::object::Object;
use crate::bundle::{merge_keys, post_render};
use crate::cluster::downstream::Downstream;
use crate::helm::command::{self, Method};
use crate::lifecycle::Claim;
use crate::lifecycle::event::{Fault, Identities};
use crate::lifecycle::gate::{self, Candidate, Clearance, Protection, Role, Warrant};
use crate::plan::ownership::{self, Holder};
use crate::plan::{desired, merge};

pub struct Transition<'a> {
    /// Acts as the bundle's account.
    cluster: &'a Downstream,
    release: &'a ReleaseKey,
    /// `install`, `upgrade` or `rollback`.
    verb: &'static str,
    /// As the manifest has them.
    before: Vec<Value>,
    old: BTreeMap<Identity, (ObjectKey, usize)>,
    /// As they are handed to Helm, hooks included.
    pub objects: Vec<Value>,
    keys: Vec<ObjectKey>,
    unchanged: Identities,
}

/// What the dry runs have found, when nothing stands in the way for good.
pub struct Plan {
    pub method: Method,
    /// By their places among the objects.
    obstructed: Vec<usize>,
    replaced: Clearance,
    /// Those whose count of replicas passes to an autoscaler.
    scaled: Vec<ObjectKey>,
}

/// How far a check goes.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub warrant: &'a Warrant,
    pub method: Method,
    /// Written ahead of their instances.
    pub crds: &'a [Value],
    /// The releases whose objects it may take over; `None` for any.
    pub adopts: Option<&'a [ReleaseKey]>,
    pub trusts_hooks: bool,
    /// The release's namespace is yet to be created.
    pub lacks_namespace: bool,
    /// Only what Helm's own errors would not mend.
    pub is_brief: bool,
}

impl<'a> Transition<'a> {
    /// With `is_sound` false, a failed revision may have changed any object since `before`.
    pub async fn new(
        cluster: &'a Downstream,
        release: &'a ReleaseKey,
        verb: &'static str,
        (before, is_sound): (Vec<Value>, bool),
        objects: Vec<Value>,
    ) -> Self {
        let old_keys = candidates::keys(cluster, release, &before).await;
        let old = old_keys.into_iter().enumerate().map(|(index, key)| (key.to_identity(), (key, index))).collect();
        let keys = candidates::keys(cluster, release, &objects).await;
        let mut this = Self { cluster, release, verb, before, old, objects, keys, unchanged: Identities::new() };
        if is_sound {
            let same =
                (0..this.keys.len()).filter(|index| this.is_member(*index) && this.old(*index) == this.applied(*index));
            this.unchanged = same.map(|index| this.keys[index].to_identity()).collect();
        }
        this
    }

    fn is_member(&self, index: usize) -> bool {
        !post_render::is_hook(&self.objects[index])
    }

    fn applied(&self, index: usize) -> Value {
        self.as_applied(&self.objects[index], index)
    }

    /// Null if the object is new.
    fn old(&self, index: usize) -> Value {
        self.old
            .get(&self.keys[index].to_identity())
            .map(|(_, at)| self.as_applied(&self.before[*at], index))
            .unwrap_or_default()
    }

    fn as_applied(&self, object: &Value, index: usize) -> Value {
        let mut object = desired::as_applied(post_render::as_stored(object.clone()), self.release);
        object.set_meta("namespace", self.keys[index].namespace.as_str());
        object
    }

    fn members(&self) -> impl Iterator<Item = usize> {
        (0..self.keys.len()).filter(|index| self.is_member(*index))
    }

    fn staying(&self) -> Identities {
        self.members().map(|index| self.keys[index].to_identity()).collect()
    }

    pub fn has_changed(&self, crd: &Value) -> bool {
        let identity = ObjectKey { namespace: String::new(), ..ObjectKey::of(crd) }.to_identity();
        self.old.contains_key(&identity) && !self.unchanged.contains(&identity)
    }

    pub fn keys(&self) -> &[ObjectKey] {
        &self.keys
    }

    /// `left_over` may be deleted too.
    pub fn claim(&self, left_over: &Identities) -> Claim {
        let before = self.old.keys().chain(left_over).cloned().collect();
        Claim::new(self.release, &before, self.staying(), &self.unchanged)
    }

    /// As the manifest has them.
    pub fn leaving(&self) -> Vec<Value> {
        let staying = self.staying();
        let leaving = self.old.iter().filter(|(identity, _)| !staying.contains(*identity));
        leaving.map(|(_, (_, at))| self.before[*at].clone()).collect()
    }

    /// Whether one of the hooks is for this run, at `stage`: `pre` or `post`.
    pub fn hooks(&self, stage: &str) -> impl Iterator<Item = &Value> {
        let event = format!("{stage}-{}", self.verb);
        self.objects.iter().filter(move |object| post_render::runs_on(object, &event))
    }

    fn dry_run<'s>(&'s self, index: usize, old: &'s Value) -> DryRun<'s> {
        DryRun { cluster: self.cluster, key: &self.keys[index], old, new: self.applied(index) }
    }

    async fn ask(&self, indices: &[usize], method: Method) -> Vec<(usize, Answer)> {
        let one = |index: usize| async move {
            (index, self.dry_run(index, &self.old(index)).ask(method == Method::ServerSide).await)
        };
        stream::iter(indices.to_vec()).map(one).buffered(PARALLEL_REQUESTS).collect().await
    }

    /// Sends each changed object as a dry run, and names every refusal at once. It writes nothing.
    pub async fn check(&mut self, scope: Scope<'_>) -> Result<Plan, DeployError> {
        let runs = |object: &Value| {
            post_render::hook_events(self.verb).iter().any(|event| post_render::runs_on(object, event))
        };
        let is_crowded = self.verb == "install" && !command::crowded_kinds(&self.keys).is_empty();
        let has_odd_text = self.objects.iter().any(merge::has_odd_text);
        let is_due = |index: &usize| match &self.objects[*index] {
            object if scope.is_brief && !is_crowded && !has_odd_text => {
                self.is_member(*index)
                    && !merge_keys::is_built_in(object.api_version())
                    && merge::has_null(&object["spec"])
            }
            _ if self.is_member(*index) => !self.unchanged.contains(&self.keys[*index].to_identity()),
            hook => runs(hook),
        };
        let due: Vec<usize> = (0..self.keys.len()).filter(is_due).collect();
        let scaled = self.scaled(&due).await.map_err(DeployError::during("look for autoscalers"))?;
        let mut method = scope.method;
        if method == Method::Replace && !(scaled.is_empty() && self.can_replace_all().await?) {
            method = Method::ClientSide;
        }
        if method == Method::ServerSide && has_odd_text {
            method = Method::ClientSide;
        }
        if method == Method::ClientSide
            && due.iter().any(|index| {
                merge::is_ambiguous(&self.old(*index), &self.applied(*index)) && !self.old(*index).is_null()
            })
        {
            method = Method::ServerSide;
        }
        let mut answers = self.ask(&due, method).await;
        if answers.iter().any(|(_, answer)| matches!(answer, Answer::ClientSideOnly)) && !self.has_new_version() {
            method = Method::ClientSide;
            answers = self.ask(&due, method).await;
        }
        if method == Method::ServerSide && is_crowded {
            // So Helm creates them one by one.
            method = Method::ClientSide;
        }
        let (mut obstructed, mut immutable, mut refused) = (Vec::new(), Vec::new(), Vec::new());
        for (index, answer) in answers {
            match answer {
                Answer::Accepted | Answer::ClientSideOnly => {}
                Answer::WithoutNulls(fields) => {
                    for field in &fields {
                        merge::drop_null(&mut self.objects[index], &merge::steps(field));
                    }
                }
                // Helm refuses an object that the install may not adopt.
                Answer::Obstructed { .. } | Answer::Immutable(..) if !self.may_adopt(index, scope).await? => {}
                Answer::Obstructed { .. } => obstructed.push(index),
                Answer::Immutable(error, live) => immutable.push((index, error, live)),
                Answer::Refused(error)
                    if scope.lacks_namespace
                        && self.keys[index].namespace == self.release.namespace
                        && error.code() == 404 => {}
                Answer::Refused(error) => refused.push((index, error)),
            }
        }
        let candidate = |(index, _, live): &(usize, ApiError, Value)| Candidate {
            stored: self.objects[*index].clone(),
            ..Candidate::new(Role::Replaced, live.clone())
        };
        let replaced = gate::clear(scope.warrant, immutable.iter().map(candidate).collect());
        let fixed = immutable.into_iter().filter_map(|(index, error, _)| {
            let (_, why) = replaced.protected().iter().find(|(each, _)| each.key == self.keys[index])?;
            (*why != Protection::Rehearsal).then_some((index, error, *why))
        });
        self.judge(scope, &due, &refused, &fixed.collect::<Vec<_>>())?;
        Ok(Plan { method, obstructed, replaced, scaled })
    }

    /// An apply in another version may fail until its fields have been taken over.
    fn has_new_version(&self) -> bool {
        self.keys
            .iter()
            .any(|key| self.old.get(&key.to_identity()).is_some_and(|(old, _)| old.api_version != key.api_version))
    }

    async fn may_adopt(&self, index: usize, scope: Scope<'_>) -> Result<bool, DeployError> {
        let (Some(former), key) = (scope.adopts, &self.keys[index]) else { return Ok(true) };
        let live = self.cluster.as_account(None).read(key).await.map_err(DeployError::during(format!("read {key}")))?;
        Ok(live.is_some_and(|live| {
            former.iter().chain([self.release]).any(|each| ownership::holder(&live, each, "") == Holder::Us)
        }))
    }

    fn judge(
        &self,
        scope: Scope<'_>,
        due: &[usize],
        refused: &[(usize, ApiError)],
        fixed: &[(usize, ApiError, Protection)],
    ) -> Result<(), DeployError> {
        if refused.is_empty() && fixed.is_empty() {
            return Ok(());
        }
        // What is itself refused only for want of its namespace still arrives.
        let is_out: HashSet<usize> =
            refused.iter().filter(|(_, error)| !error.is_absent()).map(|(index, _)| *index).collect();
        let (staying, sound) = (self.staying(), || due.iter().filter(|index| !is_out.contains(index)));
        let leaving = self.old.iter().filter(|(identity, _)| !staying.contains(*identity)).map(|(_, (key, _))| key);
        let excuses = Excuses {
            changing: sound()
                .map(|index| &self.keys[*index])
                .chain(leaving.filter(|key| key.group().starts_with("admission")))
                .collect(),
            crds: scope
                .crds
                .iter()
                .chain(self.objects.iter().filter(|each| post_render::is_crd(each) && post_render::is_hook(each)))
                .collect(),
            has_first_hook: scope.trusts_hooks && self.hooks("pre").any(post_render::is_task),
            has_webhook: self.before.iter().any(Excuses::is_webhook),
        };
        let (mut lines, mut fault, mut awaits_kinds) = (Vec::new(), Fault::Transient, false);
        for (index, error) in
            refused.iter().filter(|(index, error)| !excuses.cover(&self.keys[*index], &self.objects[*index], error))
        {
            let key = &self.keys[*index];
            if error.proves_invalid() {
                fault = Fault::Bundle;
            }
            // Its CRD may be another bundle's, which is about to arrive or to be upgraded.
            awaits_kinds |= !merge_keys::is_built_in(&key.api_version) && (error.proves_invalid() || error.is_absent());
            lines.push(format!("{key}: {error}"));
        }
        for (index, error, why) in fixed.iter().filter(|_| !excuses.cover_immutable()) {
            let remedy = match why {
                Protection::Unwarranted => {
                    format!("annotate it with {}: \"true\" to have it made anew", marks::RECREATE)
                }
                other => format!("it is never made anew, since {other}"),
            };
            fault = Fault::Bundle;
            // The server quotes the whole of what is immutable, so the fields come first.
            lines.push(format!("{}: {} is immutable; {remedy}", self.keys[*index], error.fields().join(", ")));
        }
        if lines.is_empty() {
            return Ok(());
        }
        Err(DeployError::Judged {
            fault,
            awaits_kinds,
            message: format!("the API server refuses {}", lines.join("; ")).into(),
        })
    }

    async fn scaled(&self, due: &[usize]) -> Result<Vec<ObjectKey>, ApiError> {
        let drops_replicas = |index: &&usize| {
            self.objects[**index]["spec"]["replicas"].is_null() && self.old(**index)["spec"]["replicas"].is_number()
        };
        let mut scaled = Vec::new();
        for index in due.iter().filter(drops_replicas) {
            let (key, scalers) = (
                &self.keys[*index],
                self.members().filter(|each| self.objects[*each]["spec"]["scaleTargetRef"].is_object()),
            );
            let arriving: Vec<Value> = scalers.map(|each| self.applied(each)).collect();
            if autoscalers::exist(&self.cluster.as_account(None), key, &arriving).await? {
                scaled.push(key.clone());
            }
        }
        Ok(scaled)
    }

    /// Helm replaces every object or none, and a bound claim or a Job cannot be.
    async fn can_replace_all(&self) -> Result<bool, DeployError> {
        let one = |index: usize| async move { self.dry_run(index, &Value::Null).can_replace().await };
        let all = stream::iter(self.members().collect::<Vec<_>>())
            .map(one)
            .buffered(PARALLEL_REQUESTS)
            .try_all(std::future::ready);
        all.await.map_err(DeployError::during("try replacing the release's objects"))
    }

    /// The objects that cannot go back and must not be made anew, as they are now.
    pub async fn irreversible(&self, warrant: &Warrant, method: Method) -> Vec<(usize, Value)> {
        let mut found = Vec::new();
        for (index, answer) in self.ask(&self.members().collect::<Vec<_>>(), method).await {
            if let (Answer::Immutable(_, live), Some((_, at))) = (answer, self.old.get(&self.keys[index].to_identity()))
                && gate::clear(warrant, vec![Candidate::new(Role::Replaced, live)]).deletions().is_empty()
            {
                found.push((index, self.before[*at].clone()));
            }
        }
        found
    }
}
