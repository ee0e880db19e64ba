//! From an object, up through its owners, to the release and bundle that it came from.

use serde::Serialize;
use serde_json::Value;

use super::agents::Inspector;
use super::error::{Cause, InspectError};
use controller_core::api::error::ApiError;
use controller_core::api::keys::{ObjectKey, ReleaseKey};
use controller_core::api::object::Object;
use controller_core::api::{marks, names};
use controller_core::cluster::downstream::Downstream;
use controller_core::cluster::resource::{Kind, Url};

/// Owners can form a circle.
const MAX_OWNERS: usize = 10;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Trace {
    pub object: ObjectKey,
    /// The nearest first.
    pub owners: Vec<ObjectKey>,
    /// Absent if it came from no bundle.
    pub bundle: Option<String>,
    pub commit: String,
    pub release: String,
    pub agent_namespace: String,
    pub note: String,
}

impl Inspector {
    /// `object` is `KIND/NAME`, as for kubectl. Without `namespace`, the context's is used.
    pub async fn trace(&self, object: &str, namespace: Option<&str>) -> Result<Trace, InspectError> {
        let parts = object.split_once('/').filter(|(kind, name)| !kind.is_empty() && !name.is_empty());
        let (kind, name) =
            parts.ok_or_else(|| Cause::Input(format!("{object:?} is not a kind and a name, such as deploy/web")))?;
        let cluster = &self.cluster("");
        let found = resolve(cluster, kind).await.map_err(Cause::during("look up the kind"))?;
        let kind = found.ok_or_else(|| Cause::Input(format!("the cluster has no kind {kind:?}")))?;
        let namespace = if kind.namespaced { namespace.unwrap_or(&self.client.config().default_namespace) } else { "" };
        let object = ObjectKey::new(&kind.api_version, &kind.name, namespace, name);
        let hint = if kind.namespaced { "; give its namespace with -n" } else { "" };
        let mut live =
            metadata(cluster, &object).await?.ok_or_else(|| Cause::Input(format!("{object} is not found{hint}")))?;

        let mut trace = Trace { object, ..Trace::default() };
        while !self.attribute(cluster, &live, &mut trace).await? && trace.owners.len() < MAX_OWNERS {
            let owners = live.items("/metadata/ownerReferences");
            let Some(owner) = owners.iter().find(|each| each["controller"] == true).or(owners.first()) else { break };
            let served = cluster
                .served_kind(owner.api_version(), owner.kind())
                .await
                .map_err(Cause::during("look up an owner"))?;
            let namespace = if served.is_some_and(|kind| !kind.namespaced) { "" } else { namespace };
            let key = ObjectKey::new(owner.api_version(), owner.kind(), namespace, owner.text("/name"));
            let next = metadata(cluster, &key).await?.filter(|found| found.uid() == owner.text("/uid"));
            let Some(next) = next else { break };
            trace.owners.push(key);
            live = next;
        }
        Ok(trace)
    }

    /// Returns whether `live` settles it. Controllers copy Helm's annotations, so only the manifest is proof.
    async fn attribute(&self, cluster: &Downstream, live: &Value, trace: &mut Trace) -> Result<bool, Cause> {
        let key = trace.owners.last().unwrap_or(&trace.object);
        let release = ReleaseKey::new(live.annotation(marks::RELEASE_NAMESPACE), live.annotation(marks::RELEASE_NAME));
        if !names::is_dns_label(&release.namespace) || !names::is_release_name(&release.name) {
            let Some(bundle) = Some(live.label(marks::COPIED_FOR)).filter(|name| !name.is_empty()) else {
                return Ok(false);
            };
            (trace.bundle, trace.note) =
                (Some(bundle.into()), "a copy of one of the bundle's downstreamResources".into());
            return Ok(true);
        }
        let history = cluster.history(&release).await?;
        let mut holder = None;
        for record in history.records.iter().rev() {
            let objects = record.objects().await.map_err(|error| Cause::Storage(error.into()))?;
            if cluster
                .declare(objects, &release.namespace)
                .await
                .iter()
                .any(|each| each.key.identity() == key.identity())
            {
                holder = Some(&record.revision);
                break;
            }
        }
        let Some(revision) = holder else {
            trace.note = format!("its annotations name the release {release}, but no revision of that has it");
            return Ok(false);
        };
        trace.release = release.at(revision.number);
        let Some(origin) = history.records.iter().rev().find_map(|record| record.revision.origin.as_ref()) else {
            trace.note = "its release was installed with helm".into();
            return Ok(true);
        };
        trace.note = match history.newest() {
            Some(newest) if newest.revision.number != revision.number => "the newest revision no longer has it",
            _ if revision.origin.is_none() => "this revision was made by hand, with helm",
            _ => "",
        }
        .into();
        // A commit that leaves the bundle unchanged makes no revision, so only the agent knows of it.
        let monitor = self.monitor_in(&origin.agent_namespace, &origin.bundle).await.ok().flatten();
        let reported =
            monitor.filter(|monitor| monitor.report.release == trace.release).map(|monitor| monitor.report.commit);
        trace.commit = reported.or_else(|| Some(revision.origin.as_ref()?.commit.clone())).unwrap_or_default();
        (trace.bundle, trace.agent_namespace) = (Some(origin.bundle.clone()), origin.agent_namespace.clone());
        Ok(true)
    }
}

async fn metadata(cluster: &Downstream, key: &ObjectKey) -> Result<Option<Value>, Cause> {
    let read = async { cluster.find_metadata(&cluster.url(key).await?).await };
    match read.await {
        Err(error) if error.is_absent() => Ok(None),
        found => found.map_err(Cause::during(format!("read {key}"))),
    }
}

/// The first match, in the server's order of groups.
async fn resolve(cluster: &Downstream, spelled: &str) -> Result<Option<Kind>, ApiError> {
    let (word, qualifier) = spelled.split_once('.').unwrap_or((spelled, ""));
    let groups = cluster.get(&Url::fixed("/apis")).await?;
    let versions = groups.items("/groups").iter().map(|group| group.text("/preferredVersion/groupVersion"));
    for api_version in std::iter::once("v1").chain(versions).filter(|version| is_qualified_by(version, qualifier)) {
        // One API that is down must not hide the others.
        let Ok(group) = cluster.get(&Url::of_group(api_version)).await else { continue };
        if let Some(resource) = group.items("/resources").iter().find(|resource| is_called(resource, word)) {
            let kind = Kind::namespaced(api_version, resource.kind(), resource.text("/name"));
            return Ok(Some(Kind { namespaced: resource["namespaced"] == true, ..kind }));
        }
    }
    Ok(None)
}

fn is_qualified_by(api_version: &str, qualifier: &str) -> bool {
    let (group, version) = api_version.split_once('/').unwrap_or((api_version, ""));
    ["", group, &format!("{version}.{group}")].contains(&qualifier)
}

fn is_called(resource: &Value, word: &str) -> bool {
    let short = resource.items("/shortNames").iter().filter_map(Value::as_str);
    let mut names = [resource.kind(), resource.text("/name")].into_iter().chain(short);
    !resource.text("/name").contains('/') && names.any(|name| name.eq_ignore_ascii_case(word))
}
