//! Answers a planner's questions from the cluster. Nothing is written.

use std::collections::{BTreeSet, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::dry_run::DryRun;
use super::error::DeployError;
use super::{PARALLEL_REQUESTS, autoscalers, pods};
use crate::api::error::ApiError;
use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::marks;
use crate::api::object::{Object, group_of};
use crate::bundle::merge_keys;
use crate::change::facts::{DataHolders, DryRunResult, Fact, Facts, Found, Halt, Question};
use crate::change::transition::Transition;
use crate::cluster::discovery;
use crate::cluster::downstream::Downstream;
use crate::cluster::resource::Kind;

#[derive(Clone, Copy)]
pub struct Inquiry<'a> {
    /// Acts as the bundle's account, which sends the dry runs. Everything else is read as the agent.
    pub cluster: &'a Downstream,
    pub transition: &'a Transition,
}

impl Inquiry<'_> {
    /// Calls the planner until it has all the facts that it asks for.
    pub async fn plan<T>(self, planner: impl Fn(&Facts) -> Result<T, Halt>) -> Result<T, DeployError> {
        let mut facts = Facts::default();
        loop {
            let questions = match planner(&facts) {
                Ok(plan) => return Ok(plan),
                Err(Halt::Refuse(refusal)) => return Err(DeployError::Refused(refusal)),
                Err(Halt::Ask(questions)) => questions,
            };
            let answer = |question: Question| async move {
                let fact = self.answer(&question).await.map_err(DeployError::during(self.describe(&question)))?;
                Ok::<_, DeployError>((question, fact))
            };
            let mut answers: Vec<_> =
                stream::iter(questions).map(answer).buffered(PARALLEL_REQUESTS).try_collect().await?;
            self.confirm_kinds(&mut answers).await.map_err(DeployError::during("look up the release's kinds"))?;
            for (question, fact) in answers {
                facts.add(question, fact);
            }
        }
    }

    fn describe(self, question: &Question) -> String {
        match question {
            Question::Metadata(key) | Question::Whole(key) | Question::IsInUse(key) => format!("read {key}"),
            Question::MayWrite { key, .. } => format!("look up another bundle's rights to {key}"),
            Question::DryRun { index, .. } | Question::CanReplace(index) => {
                format!("try {}", self.transition.after[*index].key)
            }
            Question::IsAutoscaled(_) => "look for autoscalers".into(),
            Question::HookRuns(index) => format!("look at the hook {}", self.transition.after[*index].key),
            Question::Data(_) => "look for claims and volumes".into(),
            Question::Contents(name) => format!("look into the namespace {name}"),
            Question::RecordWrite(_) | Question::HasRecords(_) | Question::SharesNamespace(_) => {
                "use Helm's storage".into()
            }
            Question::Retained => "list the data that is retained".into(),
        }
    }

    async fn answer(self, question: &Question) -> Result<Fact, ApiError> {
        let (agent, transition) = (&self.cluster.as_account(None), self.transition);
        Ok(match question {
            Question::Metadata(key) => Fact::Object(find(agent, key, false).await?),
            Question::Whole(key) => Fact::Object(find(agent, key, true).await?),
            Question::DryRun { index, server_side } => {
                Fact::DryRun(DryRun::of(self.cluster, transition, *index).ask(*server_side).await)
            }
            Question::CanReplace(index) => {
                Fact::Flag(DryRun::of(self.cluster, transition, *index).can_replace().await?)
            }
            Question::IsAutoscaled(index) => {
                let is_scaler = |each: &usize| transition.after[*each].body["spec"]["scaleTargetRef"].is_object();
                let arriving: Vec<Value> =
                    transition.members().filter(is_scaler).map(|each| transition.applied(each)).collect();
                Fact::Flag(autoscalers::exist(agent, &transition.after[*index].key, &arriving).await?)
            }
            Question::HookRuns(index) => Fact::Flag(pods::is_at_work(agent, &transition.after[*index].key).await?),
            Question::RecordWrite(release) => Fact::DryRun(try_record(self.cluster, release).await),
            Question::Data(namespace) => Fact::Data(data_holders(agent, namespace).await?),
            Question::Contents(namespace) => Fact::Contents(contents(agent, namespace).await?),
            Question::HasRecords(release) => Fact::Flag(agent.has_records(release).await?),
            Question::SharesNamespace(release) => Fact::Flag(agent.shares_namespace(release).await?),
            Question::MayWrite { account, key } => Fact::Flag(may_write(agent, account, key).await?),
            Question::IsInUse(key) => Fact::Flag(is_in_use(agent, key).await?),
            Question::Retained => Fact::Retained(agent.retained().await?),
        })
    }

    /// An object may be absent because its CRD has gone since the kind was looked up.
    async fn confirm_kinds(self, answers: &mut [(Question, Fact)]) -> Result<(), ApiError> {
        let mut asked = HashSet::new();
        for (question, fact) in answers {
            if let (Question::Metadata(key), Fact::Object(Found { is_served: is_served @ true, live: None })) =
                (&*question, fact)
                && !merge_keys::is_built_in(&key.api_version)
            {
                if asked.insert((key.api_version.clone(), key.kind.clone())) {
                    self.cluster.forget_kind(&key.api_version, &key.kind);
                }
                *is_served = self.cluster.served_kind(&key.api_version, &key.kind).await?.is_some();
            }
        }
        Ok(())
    }
}

pub async fn find(agent: &Downstream, key: &ObjectKey, is_whole: bool) -> Result<Found, ApiError> {
    let Some(kind) = agent.served_kind(&key.api_version, &key.kind).await? else { return Ok(Found::default()) };
    let url = kind.one(&key.namespace, &key.name);
    let live = match () {
        // The key was made while the kind's scope was a guess, and names no object.
        () if kind.namespaced == key.namespace.is_empty() => None,
        () if is_whole => agent.find(&url).await?,
        () => agent.find_metadata(&url).await?,
    };
    Ok(Found { is_served: true, live })
}

async fn try_record(account: &Downstream, release: &ReleaseKey) -> DryRunResult {
    let metadata = json!({"name": release.record_name(0), "labels": {"owner": "helm", "name": release.name}});
    let record = json!({"apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1", "metadata": metadata});
    let tried = account.create(&Kind::secrets().all(&release.namespace).dry_run(true), &record).await;
    tried.map_or_else(DryRunResult::Refused, |_| DryRunResult::Accepted)
}

async fn may_write(agent: &Downstream, account: &str, key: &ObjectKey) -> Result<bool, ApiError> {
    let account = agent.for_bundle(account).await?;
    if account.impersonated().is_none() {
        return Ok(true);
    }
    match account.merge(&agent.url(key).await?.by(marks::HELM_MANAGER).dry_run(true), &json!({})).await {
        Err(error) if error.lacks_rights() => Ok(false),
        answer => answer.map(|_| true),
    }
}

/// Follows each claim's and volume's owners upwards, as the garbage collector would follow them down.
async fn data_holders(agent: &Downstream, namespace: &str) -> Result<DataHolders, ApiError> {
    let claims = Kind::namespaced("v1", "PersistentVolumeClaim", "persistentvolumeclaims");
    let volumes = Kind::cluster_scoped("v1", "PersistentVolume", "persistentvolumes");
    let mut open = Vec::new();
    for kind in std::iter::once(claims).chain(namespace.is_empty().then_some(volumes)) {
        open.extend(agent.list_metadata(&kind, kind.all(namespace)).try_collect::<Vec<_>>().await?);
    }
    // The claim of a Pod's ephemeral volume is meant to go with that Pod.
    let is_pod = |owner: &Value| (owner.api_version(), owner.kind()) == ("v1", "Pod");
    open.retain(|data| !data.is_terminating() && !data.items("/metadata/ownerReferences").iter().any(is_pod));
    let namespaces: BTreeSet<String> = open.iter().map(|data| data.namespace().into()).collect();
    let mut holders = DataHolders { namespaces, ..DataHolders::default() };
    while let Some(owned) = open.pop() {
        for owner in owned.items("/metadata/ownerReferences") {
            if !holders.uids.insert(owner.text("/uid").into()) {
                continue;
            }
            let Some(kind) = agent.served_kind(owner.api_version(), owner.kind()).await? else { continue };
            holders.crds.insert(format!("{}.{}", kind.plural, group_of(&kind.api_version)));
            open.extend(agent.find_metadata(&kind.one(owned.namespace(), owner.text("/name"))).await?);
        }
    }
    Ok(holders)
}

/// Only the cluster knows what is in a namespace: another release may be deploying, held, forgotten, or another agent's.
async fn contents(agent: &Downstream, namespace: &str) -> Result<Option<Vec<Value>>, ApiError> {
    let stores_objects = |api_version: &str| !group_of(api_version).ends_with("metrics.k8s.io");
    let (kinds, unreadable) = discovery::listable_kinds(agent).await?;
    if unreadable.iter().any(|(api_version, _)| stores_objects(api_version)) {
        return Ok(None);
    }
    let mut contents = Vec::new();
    for kind in kinds.iter().filter(|kind| kind.namespaced && kind.name != "Event" && stores_objects(&kind.api_version))
    {
        let slim = |mut object: Value| {
            object.set_meta("managedFields", Value::Null);
            object
        };
        match agent.list_metadata(kind, kind.all(namespace)).map_ok(slim).try_collect::<Vec<_>>().await {
            Ok(objects) => contents.extend(objects),
            // The kind has gone meanwhile, or is one of those views that cannot be listed so.
            Err(error) if matches!(error.code(), 400 | 404 | 405) => {}
            // Its aggregated server, or its conversion webhook, is down.
            Err(error) if error.code() >= 500 && !merge_keys::is_built_in(&kind.api_version) => return Ok(None),
            Err(error) => return Err(error),
        }
    }
    Ok(Some(contents))
}

async fn is_in_use(agent: &Downstream, key: &ObjectKey) -> Result<bool, ApiError> {
    if key.kind == "PersistentVolume" {
        return Ok(agent.read(key).await?.is_some_and(|volume| volume.text("/status/phase") == "Bound"));
    }
    let mounts = |pod: Value| {
        let names_it = |volume: &Value| volume.text("/persistentVolumeClaim/claimName") == key.name;
        let has_ended = ["Succeeded", "Failed"].contains(&pod.text("/status/phase"));
        std::future::ready(!has_ended && pod.items("/spec/volumes").iter().any(names_it))
    };
    let kind = Kind::namespaced("v1", "Pod", "pods");
    agent.list(&kind, kind.all(&key.namespace)).try_any(mounts).await
}
