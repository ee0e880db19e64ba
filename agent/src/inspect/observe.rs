//! The two snapshots of one whole bundle, read as the agent reads them.

use futures::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::agents::Monitor;
use super::error::Cause;
use controller_core::api::keys::ObjectKey;
use controller_core::api::names;
use controller_core::api::revision::Revision;
use controller_core::bundle::redact::{Inputs, Redactor};
use controller_core::cluster::downstream::Downstream;
use controller_core::cluster::host_list::HostList;
use controller_core::cluster::releases::History;
use controller_core::cluster::resource::{Kind, Url};
use controller_core::deployer::PARALLEL_REQUESTS;
use controller_core::deployer::inputs::ValueSource;
use controller_core::detect::finding::FindingId;
use controller_core::detect::release_state::Known;
use controller_core::detect::snapshot::{Observed, ObservedObject, Wanted};
use controller_core::monitor::examine::{self, Examiner};
use controller_core::monitor::release::Manifest;
use controller_core::plan::managers::DeployWrites;
use controller_core::upstream::download::Reach;

pub(super) struct Release {
    pub wanted: Wanted,
    /// Has no objects until [`Self::examine`] has run.
    pub observed: Observed,
    pub trusted: Option<DeployWrites>,
    /// The deployment that the objects are held to, if that is known.
    pub deployment_id: Option<String>,
    baseline: Option<u32>,
    server_side: bool,
    extras: Vec<ObjectKey>,
}

impl Release {
    /// Reads Helm's storage, and the Secrets whose values must be masked.
    pub async fn read(cluster: &Downstream, monitor: &Monitor) -> Result<Self, Cause> {
        let (spec, report) = (&monitor.spec, &monitor.report);
        let can_exist = names::is_dns_label(&spec.release.namespace) && names::is_release_name(&spec.release.name);
        let history = if can_exist { cluster.history(&spec.release).await? } else { History::default() };
        let known = |revision| Known { deployment_id: report.deployment_id.clone(), revision, seen_here: true };
        let observed = Observed {
            now: Timestamp::now().as_second(),
            revisions: history.revisions(),
            known: spec.release.revision_in(&report.release).filter(|_| !report.deployment_id.is_empty()).map(known),
            values_outdated: report.findings.iter().any(|each| each.id == FindingId::ValuesOutdated.name()),
            rendered_for: report.kube_version.clone(),
            ..Observed::default()
        };
        let mut wanted = Wanted {
            bundle: monitor.name().into(),
            agent_namespace: monitor.agent_namespace().into(),
            spec: spec.clone(),
            ..Wanted::default()
        };
        let state = wanted.expectation(&observed).release_state(&observed.revisions, observed.now);
        let manifest = match state.baseline {
            Some(baseline) => Manifest::load(cluster, &spec.release, &history, baseline).await?,
            None => Manifest::default(),
        };
        (wanted.objects, wanted.redactor) = (manifest.objects, history.secrets(monitor.inputs()).await);
        learn_sources(cluster, monitor, &mut wanted.redactor).await;
        let server_side = history.newest().is_some_and(|newest| newest.revision.server_side);
        Ok(Self {
            trusted: wanted.trusted_writes(&observed),
            wanted,
            observed,
            deployment_id: state.deployment_id,
            baseline: state.baseline,
            server_side,
            extras: manifest.extras,
        })
    }

    /// The revision that the objects are held to.
    pub fn baseline(&self) -> Option<&Revision> {
        self.observed.revisions.iter().find(|revision| Some(revision.number) == self.baseline)
    }

    /// Reads every object, and asks the server about those that differ.
    pub async fn examine(&mut self, cluster: &Downstream, monitor: &Monitor) {
        let keys: Vec<ObjectKey> = self.wanted.objects.iter().map(ObjectKey::of).chain(self.extras.clone()).collect();
        let reads = stream::iter(&keys).map(|key| examine::read(cluster, key));
        let mut objects: Vec<ObservedObject> = reads.buffered(PARALLEL_REQUESTS).collect().await;
        objects.iter().filter_map(|each| each.live.as_ref()).for_each(|live| self.wanted.redactor.learn_object(live));
        objects.iter_mut().skip(self.wanted.objects.len()).for_each(|object| object.extra = true);

        let account = &acting_for(cluster, &monitor.spec.service_account).await;
        let examiner =
            Examiner { cluster: account, wanted: &self.wanted, trusted: self.trusted, server_side: self.server_side };
        let pairs = stream::iter(objects.iter_mut().zip(&self.wanted.objects));
        let all = pairs.for_each_concurrent(PARALLEL_REQUESTS, |(object, desired)| async move {
            object.expired = object.live.is_none() && has_expired(desired, monitor);
            examiner.examine(desired, object, false).await;
        });
        all.await;
        self.observed.objects = objects;
    }
}

/// Only the agent, which watched the Job go, knows whether it had finished.
fn has_expired(desired: &Value, monitor: &Monitor) -> bool {
    let (key, missing) = (Some(ObjectKey::of(desired)), FindingId::ObjectMissing.name());
    examine::can_expire(desired) && !monitor.report.findings.iter().any(|each| each.object == key && each.id == missing)
}

/// The bundle's service account, since admission may treat each user differently; else the user, who may not be it.
pub(super) async fn acting_for(cluster: &Downstream, named: &str) -> Downstream {
    match cluster.for_bundle(named).await {
        Ok(account) if account.impersonated().is_none() || account.get(&Url::fixed("/version")).await.is_ok() => {
            account
        }
        _ => cluster.clone(),
    }
}

/// What the agent would let the bundle download from, whether or not the user may act as its account.
pub(super) async fn reach_for(cluster: &Downstream, named: &str, tenant_hosts: &HostList) -> Reach {
    cluster.for_bundle(named).await.map(|account| Reach::of(&account, tenant_hosts)).unwrap_or_default()
}

/// The sources may have changed since the last deploy.
async fn learn_sources(cluster: &Downstream, monitor: &Monitor, redactor: &mut Redactor) {
    for at in monitor.spec.secret_values.iter().cloned() {
        if let Ok((Ok(values), _)) = (ValueSource { kind: Kind::secrets(), at }).read(cluster).await {
            redactor.learn_values(&values, Inputs::Secret);
        }
    }
}
