//! The one moment at which the agent trusts Helm's records as it finds them: when it follows an agent with no ledger.

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use crate::api::error::ApiError;
use crate::api::keys::ReleaseKey;
use crate::api::object::Object;
use crate::cluster::downstream::{Downstream, Vouching};
use crate::cluster::lease;
use crate::cluster::releases::StorageError;
use crate::cluster::resource::Kind;
use crate::deployer::PARALLEL_REQUESTS;

/// The ConfigMap that names the last takeover that is complete.
const MARKER: &str = "mooring-takeover";

/// `releases` are all that have records on the cluster.
pub async fn complete(cluster: &Downstream, releases: Vec<ReleaseKey>) -> Result<(), ApiError> {
    let namespace = cluster.agent_namespace();
    let lease = cluster.find(&Kind::leases().one(namespace, lease::NAME)).await?.unwrap_or_default();
    let id = lease::takeover_id(&lease);
    let marker = cluster.find(&Kind::config_maps().one(namespace, MARKER)).await?;
    if marker.is_some_and(|marker| marker.text("/data/id") == id) {
        return Ok(());
    }
    let as_found = &cluster.vouching_by(Vouching::AsFound);
    let inherit = |release: ReleaseKey| async move {
        match as_found.history(&release).await {
            Ok(history) if !history.ledger.revisions.is_empty() => cluster.write_ledger(&history.ledger).await,
            // A release that cannot be read now cannot be worked on either.
            Ok(_) | Err(StorageError::Record(_)) => Ok(()),
            Err(StorageError::Api(error)) => Err(error),
        }
    };
    stream::iter(releases).map(inherit).buffer_unordered(PARALLEL_REQUESTS).try_collect::<()>().await?;
    cluster
        .put_own(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": MARKER}, "data": {"id": id}}))
        .await
}
