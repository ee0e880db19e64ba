//! Reading and mending Helm's storage on the cluster.

use futures::TryStreamExt;
use serde_json::{Value, json};

use super::downstream::Downstream;
use super::resource::Kind;
use crate::api::error::ApiError;
use crate::api::keys::ReleaseKey;
use crate::api::marks;
use crate::api::object::Object;
use crate::api::revision::{Phase, Revision};
use crate::helm::record::{self, Record, RecordError};
use crate::lifecycle::gate::{self, Candidate, Role, Warrant};

#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    #[error("cannot use Helm's storage: {0}")]
    Api(#[from] ApiError),
    #[error(transparent)]
    Record(#[from] RecordError),
}

/// The records of one release, oldest first.
#[derive(Default)]
pub struct History(pub Vec<Record>);

impl History {
    pub fn revisions(&self) -> Vec<Revision> {
        self.0.iter().map(|record| record.revision.clone()).collect()
    }

    pub fn get(&self, number: u32) -> Option<&Record> {
        self.0.iter().find(|record| record.revision.number == number)
    }

    /// The revision that Helm upgrades from; `None` for a release that never ran, or was uninstalled.
    pub fn base(&self) -> Option<&Record> {
        let newest = self.0.last()?;
        let since_uninstall = || self.0.iter().rev().take_while(|record| record.revision.phase != Phase::Uninstalled);
        let deployed = since_uninstall().find(|record| record.revision.phase == Phase::Deployed);
        deployed
            .or_else(|| since_uninstall().any(|record| record.revision.phase == Phase::Superseded).then_some(newest))
    }

    /// Whether no failed revision has written to the objects since the base.
    pub fn is_sound(&self) -> bool {
        let mut since_base = self.0.iter().rev().take_while(|record| record.revision.phase != Phase::Deployed);
        !since_base.any(|record| record.revision.reached_objects)
    }

    /// How Helm has last applied the release; `None` if there is nothing to upgrade.
    pub fn is_server_side(&self) -> Option<bool> {
        self.base().and(self.0.last()).map(|newest| newest.revision.server_side)
    }

    /// Each record's revision and resource version, to tell whether anything has changed.
    pub fn versions(&self) -> Vec<(u32, String)> {
        self.0.iter().map(|record| (record.revision.number, record.secret().resource_version().to_owned())).collect()
    }

    async fn add(&mut self, secret: Value) -> Result<(), RecordError> {
        let _turn = record::turn_to_unpack(&secret).await;
        let record = Record::decode(secret)?;
        if self.0.iter().chain([&record]).map(Record::size).sum::<usize>() > record::MAX_HISTORY {
            return Err(RecordError::TooMany(record.secret().name().into()));
        }
        self.0.push(record);
        self.0.sort_by_key(|record| record.revision.number);
        Ok(())
    }
}

impl Downstream {
    pub async fn history(&self, release: &ReleaseKey) -> Result<History, StorageError> {
        let (kind, mut history) = (Kind::secrets(), History::default());
        let url =
            kind.all(&release.namespace).query("labelSelector", &format!("{},name={}", record::SELECTOR, release.name));
        let mut secrets = std::pin::pin!(self.list_large(&kind, url));
        while let Some(secret) = secrets.try_next().await? {
            history.add(secret).await?;
        }
        Ok(history)
    }

    /// Reads known revisions by name, which spares the server a scan of the namespace.
    pub async fn history_of(&self, release: &ReleaseKey, revisions: &[u32]) -> Result<History, StorageError> {
        let mut history = History::default();
        for revision in revisions {
            if let Some(secret) =
                self.find(&Kind::secrets().one(&release.namespace, &release.record_name(*revision))).await?
            {
                history.add(secret).await?;
            }
        }
        Ok(history)
    }

    pub async fn has_records(&self, release: &ReleaseKey) -> Result<bool, ApiError> {
        self.any_record(&release.namespace, &format!("{},name={}", record::SELECTOR, release.name)).await
    }

    /// Whether any release lives in the namespace, but for the one named `besides`.
    pub async fn has_release_in(&self, namespace: &str, besides: Option<&str>) -> Result<bool, ApiError> {
        let others = besides.map(|name| format!(",name!={name}")).unwrap_or_default();
        self.any_record(namespace, &format!("{}{others}", record::SELECTOR)).await
    }

    async fn any_record(&self, namespace: &str, selector: &str) -> Result<bool, ApiError> {
        let kind = Kind::secrets();
        let mut records =
            std::pin::pin!(self.list_metadata(&kind, kind.all(namespace).query("labelSelector", selector)));
        Ok(records.try_next().await?.is_some())
    }

    /// Returns it as it is stored. Fails if the record has changed since it was read.
    pub async fn write_record(&self, secret: &Value) -> Result<Value, StorageError> {
        Ok(self.replace(&Kind::secrets().one(secret.namespace(), secret.name()).by(marks::OWN_MANAGER), secret).await?)
    }

    /// In the order given.
    pub async fn delete_records(&self, warrant: &Warrant, records: Vec<&Record>) -> Result<(), StorageError> {
        let candidate = |record: &Record| {
            Candidate::new(
                Role::Record,
                json!({"apiVersion": "v1", "kind": "Secret", "metadata": record.secret()["metadata"]}),
            )
        };
        Ok(self.delete_all(&gate::clear(warrant, records.into_iter().map(candidate).collect()), false).await?)
    }
}
