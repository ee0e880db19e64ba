//! The releases that an agent has deployed, found in Helm's storage alone.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};

use super::agents::Inspector;
use super::error::Cause;
use controller_core::api::keys::ReleaseKey;
use controller_core::api::object::Object;
use controller_core::api::revision::{Origin, Phase};
use controller_core::cluster::downstream::Downstream;
use controller_core::cluster::releases::StorageError;
use controller_core::cluster::resource::Kind;
use controller_core::deployer::PARALLEL_REQUESTS;
use controller_core::helm::record;

/// A release, as of the newest revision that an agent made.
#[derive(Default)]
pub(super) struct Installed {
    pub release: ReleaseKey,
    pub revision: u32,
    pub origin: Origin,
    pub has_values: bool,
    pub written_at: i64,
}

impl Inspector {
    /// The namespace of the only agent, or of the chosen one, and its releases in the order of their last write.
    pub(super) async fn installed(&self) -> Result<Option<(String, Vec<Installed>)>, Cause> {
        let (cluster, kind) = (&self.cluster(""), Kind::secrets());
        let records = cluster.list_metadata(&kind, kind.all("").query("labelSelector", record::SELECTOR));
        let records: Vec<_> = records
            .try_collect()
            .await
            .map_err(Cause::during("search Helm's records for the releases of Fleet's agent"))?;
        let mut releases = BTreeMap::<ReleaseKey, BTreeSet<u32>>::new();
        for record in &records {
            let release = ReleaseKey::new(record.namespace(), record.label("name"));
            releases.entry(release).or_default().extend(record.label("version").parse::<u32>().ok());
        }
        let reads = stream::iter(releases).map(|(release, numbers)| newest_by_an_agent(cluster, release, numbers));
        let found: Vec<Option<Installed>> = reads.buffered(PARALLEL_REQUESTS).try_collect().await?;
        let is_meant =
            |agent: &String| !agent.is_empty() && self.agent_namespace.as_ref().is_none_or(|chosen| chosen == agent);
        let mut found: Vec<Installed> =
            found.into_iter().flatten().filter(|each| is_meant(&each.origin.agent_namespace)).collect();
        let agents = found.iter().map(|each| each.origin.agent_namespace.clone()).collect();
        let Some(namespace) = self.choose(agents)? else { return Ok(None) };
        found.retain(|each| each.origin.agent_namespace == namespace);
        found.sort_by_key(|each| each.written_at);
        Ok(Some((namespace, found)))
    }
}

async fn newest_by_an_agent(
    cluster: &Downstream,
    release: ReleaseKey,
    numbers: BTreeSet<u32>,
) -> Result<Option<Installed>, StorageError> {
    for number in numbers.into_iter().rev() {
        let record = match cluster.peek(&release, number).await {
            // A record that nobody can decode is nobody's.
            Err(StorageError::Record(_)) => break,
            read => read?,
        };
        let Some(record) = record else { continue };
        if record.revision.phase == Phase::Uninstalled {
            break;
        }
        if let Some(origin) = record.revision.origin.clone() {
            let has_values = !record.values().is_ok_and(|values| values.is_empty());
            let written_at = record.revision.written_at;
            return Ok(Some(Installed { release, revision: number, origin, has_values, written_at }));
        }
    }
    Ok(None)
}
