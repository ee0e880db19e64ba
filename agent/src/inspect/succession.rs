//! Whether Fleet's agent has taken the cluster back. What Mooring has left is then no longer current.

use futures::TryStreamExt;
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::agents::Inspector;
use super::error::Cause;
use controller_core::api::drift_monitor::CONTACT_LEASE;
use controller_core::api::keys::ReleaseKey;
use controller_core::api::marks::{FLEET_MANAGER, OWN_MANAGER};
use controller_core::api::object::Object;
use controller_core::cluster::lease;
use controller_core::cluster::resource::Kind;
use controller_core::helm::record;
use controller_core::plan::managers::last_write;

impl Inspector {
    /// Fails if Fleet's agent has worked in the namespace since Mooring last did. What cannot be read shows nothing.
    pub(super) async fn require_current(&self, namespace: &str) -> Result<(), Cause> {
        let read = async |name| self.client.find(&Kind::leases().one(namespace, name)).await.ok().flatten();
        let (leader, contact) = tokio::join!(read(lease::NAME), read(CONTACT_LEASE));
        let Some(last_word) = contact.and_then(|contact| last_write(&contact, OWN_MANAGER)) else { return Ok(()) };
        let has_gone_back = match leader {
            Some(leader) => !lease::is_mooring(&leader) && last_write(&leader, FLEET_MANAGER) > Some(last_word),
            None => self.has_fleet_deployed(namespace, last_word).await,
        };
        if has_gone_back { Err(Cause::Succeeded(namespace.into())) } else { Ok(()) }
    }

    /// Without leader election, only the last deploy tells which agent is at work.
    async fn has_fleet_deployed(&self, namespace: &str, since: Timestamp) -> bool {
        let (cluster, kind) = (self.cluster(namespace), Kind::secrets());
        let listed = self.client.list_metadata(&kind, kind.all("").query("labelSelector", record::SELECTOR));
        let mut records: Vec<Value> = listed.try_collect().await.unwrap_or_default();
        let created = |record: &Value| record.text("/metadata/creationTimestamp").parse::<Timestamp>().ok();
        records.retain(|record| created(record) > Some(since));
        records.sort_by_cached_key(created);
        for each in records.iter().rev() {
            let release = ReleaseKey::new(each.namespace(), each.label("name"));
            let record = cluster.peek(&release, each.label("version").parse().unwrap_or_default()).await;
            let deploy = record.ok().flatten().map(|record| record.revision).filter(|revision| !revision.rollback);
            if let Some(origin) = deploy.as_ref().and_then(|revision| revision.origin_in(namespace)) {
                return origin.stamp.is_none();
            }
        }
        false
    }
}
