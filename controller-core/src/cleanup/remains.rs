//! What belongs to a bundle besides its release: copies of `downstreamResources`, the namespace, and the ledger.

use futures::TryStreamExt;
use serde_json::{Value, json};

use crate::api::error::ApiError;
use crate::api::keys::ObjectKey;
use crate::api::ledger::Ledger;
use crate::api::marks;
use crate::api::object::Object;
use crate::change::deletion::DeleteReason;
use crate::change::remains;
use crate::change::transition::Transition;
use crate::cluster::downstream::Downstream;
use crate::cluster::releases::History;
use crate::deployer::error::DeployError;
use crate::deployer::execution::{self, Execution};
use crate::deployer::session::Session;
use crate::deployer::{copies, inquiry};
use crate::lifecycle::gate::{DeleteRequest, purpose};

/// The metadata of the copies in `namespace`, or everywhere if that is empty.
pub async fn copies(cluster: &Downstream, namespace: &str) -> Result<Vec<Value>, ApiError> {
    let mut found = Vec::new();
    for kind in copies::kinds() {
        let url = kind.all(namespace).query("labelSelector", marks::COPIED_FOR);
        found.extend(cluster.as_account(None).list_metadata(&kind, url).try_collect::<Vec<_>>().await?);
    }
    Ok(found)
}

/// Deletes only Helm's records and the ledger. The objects lose the mark that the sweeps go by.
pub async fn forget(
    cluster: &Downstream,
    history: &History,
    request: &DeleteRequest<purpose::Forget>,
    session: &Session,
) -> Result<(), DeployError> {
    // Even under `keepResources`: the upgrade that set it may have failed before it took the marks off.
    if history.records.iter().any(|record| record.revision.stamp().is_some()) {
        let disowned = disown(cluster, &request.scope().retention.bundle, &history.ledger).await;
        disowned.map_err(DeployError::during("mark the release's objects as kept"))?;
    }
    let mut execution = Execution::new(cluster, request, history);
    let none = Transition::default();
    execution.perform(&none, session, |change, facts| copies::of(change, cluster).plan_keeping(facts)).await?;
    // Or a kill could leave a ledger by which a later release of this name would delete them.
    let emptied = Ledger { objects: Vec::new(), copies: Vec::new(), ..history.ledger.clone() };
    cluster.write_ledger(&emptied).await.map_err(DeployError::during("write the ledger"))?;
    // The oldest go first, so that an interruption leaves the release recognisable.
    cluster.delete_records(request, history.records.iter().collect()).await?;
    close_ledger(cluster, history, request, session).await
}

async fn disown(cluster: &Downstream, bundle: &str, ledger: &Ledger) -> Result<(), ApiError> {
    let copies = copies(cluster, &ledger.release.namespace).await?;
    let copies = copies.iter().filter(|copy| copy.label(marks::COPIED_FOR) == bundle).map(ObjectKey::of);
    let patch = json!({"metadata": {"annotations": {marks::AGENT: null}}});
    for key in copies.chain(ledger.objects.iter().map(|entry| entry.key.clone())).collect::<Vec<_>>() {
        let live = inquiry::find(&cluster.as_account(None), &key, false).await?.live;
        if live.is_some_and(|live| live.annotation(marks::AGENT) == cluster.agent_namespace()) {
            cluster.merge(&cluster.url(&key).await?.by(marks::HELM_MANAGER), &patch).await?;
        }
    }
    Ok(())
}

/// Deletes the bundle's copies, the namespace if the request covers it, and the ledger. Returns whether the namespace
/// was deleted.
pub async fn delete(
    cluster: &Downstream,
    history: &History,
    request: &DeleteRequest<purpose::Cleanup>,
    session: &Session,
) -> Result<bool, DeployError> {
    let found = copies(cluster, &request.release().namespace).await.map_err(DeployError::during("list the copies"))?;
    let (mut execution, none) = (Execution::new(cluster, request, history), Transition::default());
    execution.perform(&none, session, |change, _| Ok(copies::of(change, cluster).plan_removal(&found))).await?;
    let mut is_deleted = false;
    if matches!(request.scope().reason, DeleteReason::Remains { namespace: true, .. }) {
        let plan = execution.perform(&none, session, remains::plan_namespace).await?;
        execution::announce_retained(&plan, session);
        is_deleted = plan.deletions().next().is_some();
    }
    close_ledger(cluster, history, request, session).await?;
    Ok(is_deleted)
}

pub async fn close_ledger<P>(
    cluster: &Downstream,
    history: &History,
    request: &DeleteRequest<P>,
    session: &Session,
) -> Result<(), DeployError> {
    let none = Transition::default();
    let mut execution = Execution::new(cluster, request, history);
    execution.perform(&none, session, |change, facts| copies::of(change, cluster).plan_closing(facts)).await.map(drop)
}
