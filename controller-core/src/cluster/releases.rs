//! Reading and mending Helm's storage on the cluster, as far as the ledger vouches for it.

use std::collections::VecDeque;

use futures::TryStreamExt;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::downstream::{Downstream, Vouching};
use super::resource::Kind;
use crate::api::error::ApiError;
use crate::api::fingerprint::Fingerprint;
use crate::api::keys::ReleaseKey;
use crate::api::ledger::{Ledger, RevisionEntry};
use crate::api::object::Object;
use crate::api::revision::{Revision, Trust};
use crate::api::{marks, names};
use crate::bundle::redact::{Inputs, Redactor};
use crate::change::deletion::{Candidate, Role};
use crate::change::history;
use crate::change::transition::Declared;
use crate::helm::packing::{self, RecordError};
use crate::helm::record::{self, Record};
use crate::lifecycle::gate::DeleteRequest;

#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    #[error("cannot use Helm's storage: {0}")]
    Api(#[from] ApiError),
    #[error(transparent)]
    Record(#[from] RecordError),
}

/// One release as it is stored.
#[derive(Default)]
pub struct History {
    /// Oldest first.
    pub records: Vec<Record>,
    pub ledger: Ledger,
}

impl History {
    pub fn revisions(&self) -> Vec<Revision> {
        self.records.iter().map(|record| record.revision.clone()).collect()
    }

    pub fn get(&self, number: u32) -> Option<&Record> {
        self.records.iter().find(|record| record.revision.number == number)
    }

    pub fn newest(&self) -> Option<&Record> {
        self.records.last()
    }

    /// See [`history::base`].
    pub fn base(&self) -> Option<&Record> {
        self.get(history::base(&self.revisions())?.number)
    }

    /// What every report on the release masks. Any revision counts, since its objects may be live, or come back.
    pub async fn secrets(&self, values: Inputs) -> Redactor {
        let mut all = Redactor::default();
        for record in &self.records {
            let mut own = Redactor::default();
            if record.teach(&mut own, values).await.is_err() {
                own.mark_secret_inputs();
            }
            all.extend(&own);
        }
        all
    }

    /// Each record's revision and resource version, to tell whether anything has changed.
    pub fn versions(&self) -> Vec<(u32, String)> {
        let version = |record: &Record| (record.revision.number, record.secret().resource_version().to_owned());
        self.records.iter().map(version).collect()
    }
}

/// How far a record holds what its entry says. Parsing a large one is slow, so the last verdicts are remembered.
async fn judge(record: &Record, entry: &RevisionEntry) -> Trust {
    const LARGE: usize = 32 << 10;
    const REMEMBERED: usize = 256;
    static VERDICTS: Mutex<VecDeque<(String, Fingerprint, Trust)>> = Mutex::new(VecDeque::new());
    let subject = || (names::sha256_hex(record.secret().text("/data/release")), Fingerprint::of(entry));
    let subject = (record.size() > LARGE).then(subject);
    let known = subject.as_ref().and_then(|(content, entry)| {
        VERDICTS.lock().iter().find(|each| (&each.0, &each.1) == (content, entry)).map(|each| each.2)
    });
    if let Some(trust) = known {
        return trust;
    }
    let mut digests = record.digests().await;
    if record.revision.removing {
        // The agent has cut its manifest down, and takes nothing from it.
        digests.objects.clone_from(&entry.digests);
    }
    let trust = entry.judge(&digests);
    let mut verdicts = VERDICTS.lock();
    verdicts.extend(subject.map(|(content, entry)| (content, entry, trust)));
    if verdicts.len() > REMEMBERED {
        verdicts.pop_front();
    }
    trust
}

impl Downstream {
    pub async fn history(&self, release: &ReleaseKey) -> Result<History, StorageError> {
        let kind = Kind::secrets();
        let url =
            kind.all(&release.namespace).query("labelSelector", &format!("{},name={}", record::SELECTOR, release.name));
        let (mut secrets, mut listing) = (Vec::<Value>::new(), std::pin::pin!(self.list_large(&kind, url)));
        while let Some(secret) = listing.try_next().await? {
            if secrets.iter().map(|each| each.text("/data/release").len()).sum::<usize>() > packing::MAX_HISTORY {
                return Err(RecordError::TooMany(secret.name().into()).into());
            }
            secrets.push(secret);
        }
        self.open(release, secrets).await
    }

    /// Reads known revisions by name, which spares the server a scan of the namespace.
    pub async fn history_of(&self, release: &ReleaseKey, revisions: &[u32]) -> Result<History, StorageError> {
        let mut secrets = Vec::new();
        for revision in revisions {
            secrets.extend(self.find(&Kind::secrets().one(&release.namespace, &release.record_name(*revision))).await?);
        }
        if secrets.is_empty() {
            return Ok(History { records: Vec::new(), ledger: Ledger::new(release) });
        }
        self.open(release, secrets).await
    }

    /// One record as it is, whatever the ledger says. Nothing may be written or deleted on its word.
    pub async fn peek(&self, release: &ReleaseKey, revision: u32) -> Result<Option<Record>, StorageError> {
        let url = Kind::secrets().one(&release.namespace, &release.record_name(revision));
        let Some(secret) = self.as_account(None).find(&url).await? else { return Ok(None) };
        let _turn = packing::turn_to_unpack(&secret).await;
        Ok(Some(Record::decode(secret)?))
    }

    /// The ledger is written before Helm's record, so it is read after it.
    async fn open(&self, release: &ReleaseKey, secrets: Vec<Value>) -> Result<History, StorageError> {
        let stored = match self.ledger(release).await {
            Err(error) if error.lacks_rights() && self.vouching() != Vouching::Ledger => None,
            stored => stored?,
        };
        let inherits =
            self.vouching() == Vouching::AsFound || (self.vouching() == Vouching::LedgerIfAny && stored.is_none());
        let mut history = History { records: Vec::new(), ledger: stored.unwrap_or_else(|| Ledger::new(release)) };
        for secret in secrets {
            let _turn = packing::turn_to_unpack(&secret).await;
            let record = match Record::decode(secret.clone()) {
                Ok(record) if release.record_name(record.revision.number) == secret.name() => record,
                Ok(_) | Err(RecordError::Decode(_)) => Record::skeleton(&secret, release, &history.ledger)?,
                Err(error) => return Err(error.into()),
            };
            if history.records.iter().chain([&record]).map(Record::size).sum::<usize>() > packing::MAX_HISTORY {
                return Err(RecordError::TooMany(secret.name().into()).into());
            }
            history.records.push(record);
        }
        history.records.sort_by_key(|record| record.revision.number);
        if inherits {
            self.inherit(&mut history).await;
        }
        for record in &mut history.records {
            // Another agent's revision is in that agent's ledger, and is never acted on here.
            if record.revision.origin.is_some() && record.revision.origin_in(self.agent_namespace()).is_none() {
                record.revision.trust = Trust::Unknown;
                continue;
            }
            let trust = match history.ledger.entry_for(&record.revision) {
                Some(entry) => judge(record, entry).await,
                None => Trust::Unknown,
            };
            record.vouch(&history.ledger, trust);
        }
        Ok(history)
    }

    /// Enters the revisions that an agent in this namespace has made, and that the ledger does not know yet.
    async fn inherit(&self, History { records, ledger }: &mut History) {
        for (place, record) in records.iter().enumerate() {
            let revision = &record.revision;
            let is_known = ledger.revision(revision.number).is_some_and(|entry| entry.origin == revision.origin);
            if revision.origin_in(self.agent_namespace()).is_none() {
                continue;
            }
            // An earlier agent may have given its verdict, or cut the manifest down, since the entry was made.
            let entry = RevisionEntry::new(revision, record.digests().await);
            if is_known
                && ledger
                    .revision(revision.number)
                    .is_some_and(|old| (&old.digests, old.failed) == (&entry.digests, entry.failed))
            {
                continue;
            }
            let objects = self.declare(record.objects().await.unwrap_or_default(), &ledger.release.namespace).await;
            if let Some(Declared { body, .. }) = objects.first() {
                ledger.set_id = body.annotation(marks::SET_ID).into();
                ledger.agent_mark = body.annotation(marks::AGENT).into();
            }
            ledger.inherit(entry, objects.into_iter().map(|each| each.key).collect(), place == 0);
        }
    }

    /// The objects of a revision, with their keys. An uninstall that has begun has left only their names in the record,
    /// and the ledger has those too.
    pub async fn objects_of(&self, record: Option<&Record>) -> Result<Vec<Declared>, StorageError> {
        let Some(record) = record.filter(|record| !record.revision.removing) else { return Ok(Vec::new()) };
        Ok(self.declare(record.objects().await?, record.secret().namespace()).await)
    }

    pub async fn has_records(&self, release: &ReleaseKey) -> Result<bool, ApiError> {
        self.any_record(&release.namespace, &format!("{},name={}", record::SELECTOR, release.name)).await
    }

    /// Whether another release lives in this one's namespace.
    pub async fn shares_namespace(&self, release: &ReleaseKey) -> Result<bool, ApiError> {
        self.any_record(&release.namespace, &format!("{},name!={}", record::SELECTOR, release.name)).await
    }

    async fn any_record(&self, namespace: &str, selector: &str) -> Result<bool, ApiError> {
        let kind = Kind::secrets();
        let mut records =
            std::pin::pin!(self.list_metadata(&kind, kind.all(namespace).query("labelSelector", selector)));
        Ok(records.try_next().await?.is_some())
    }

    /// Fails if the record has changed since it was read.
    pub async fn write_record(&self, secret: &Value) -> Result<(), ApiError> {
        let url = Kind::secrets().one(secret.namespace(), secret.name()).by(marks::OWN_MANAGER);
        self.replace(&url, secret).await.map(drop)
    }

    /// Sees to it that Fleet's agent could go on from the newest record, also if this agent never runs again.
    /// A failure changes nothing else, and the next read of the release tries again.
    pub async fn leave_way_back(&self, newest: &Record) {
        let is_ours = newest.revision.origin_in(self.agent_namespace()).is_some() && !newest.revision.removing;
        let Some(secret) = newest.open_to_fleet().ok().flatten().filter(|_| is_ours) else { return };
        if let Err(error) = self.write_record(&secret).await
            && !error.is_conflict()
        {
            let (record, code) = (secret.name(), error.code());
            tracing::warn!(record, code, "cannot write the record so that Fleet's agent could upgrade from it");
        }
    }

    /// The same after a run of Helm that was to make this revision.
    pub async fn leave_way_back_from(&self, release: &ReleaseKey, revision: u32) {
        if let Ok(Some(record)) = self.peek(release, revision).await {
            self.leave_way_back(&record).await;
        }
    }

    /// In the order given.
    pub async fn delete_records<P>(
        &self,
        request: &DeleteRequest<P>,
        records: Vec<&Record>,
    ) -> Result<(), StorageError> {
        let candidate = |record: &Record| {
            let metadata = &record.secret()["metadata"];
            Candidate::new(Role::Record, json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}))
        };
        Ok(self.delete_all(&request.clear(records.into_iter().map(candidate).collect()), false).await?)
    }
}
