//! The store: what the process has kept of each version, and what the indexes in the cluster say of that.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::manager::{Offer, Version};
use super::runtime::{News, World};
use super::workers::{Ending, Worker};
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::keys::BundleName;
use crate::api::store::{HeldVersion, Holding, Holdings, Intent};
use crate::change::refusal::Fault;
use crate::lifecycle::effect::IndexWrite;
use crate::lifecycle::event::{Event, Failure, Outcome};

#[derive(Clone, Debug, Default)]
pub struct StoredBundle {
    /// As the index has it.
    pub intent: Option<Intent>,
    versions: BTreeMap<String, KeptVersion>,
    is_index_outdated: bool,
}

#[derive(Clone, Debug, PartialEq)]
struct KeptVersion {
    generation: i64,
    /// The content of its copy.
    original: u64,
    holding: Holding,
}

pub type Indexes = BTreeMap<BundleName, StoredBundle>;

impl World {
    /// As the start of the agent does. What the manager had sent is recalled only if it does not answer.
    pub fn open_store(&mut self) {
        self.process.store = self.cluster.indexes.clone();
        for (name, intent) in self.cluster.indexes.clone().into_iter().filter_map(|(name, it)| Some((name, it.intent?)))
        {
            self.tell(Event::IndexRead(name.clone(), Box::new(intent.clone())));
            self.tell_holdings(&name);
            if let Some(sent) = intent.sent.filter(|_| !self.is_connected) {
                let version = self.versions[&sent.deployment.spec.deployment_id].clone();
                let spec = Box::new(Offer::desired(&version, &sent.deployment));
                let remembered = Event::Remembered { deployment: Arc::new(sent.deployment), spec };
                self.process.watches[2].push_back(News::Other(remembered));
            }
        }
    }

    fn tell_holdings(&mut self, name: &BundleName) {
        let stored = self.process.store.get(name).cloned().unwrap_or_default();
        let held = |(id, kept): (String, KeptVersion)| HeldVersion {
            release: self.versions[&id].release.clone(),
            id,
            commit: String::new(),
            generation: kept.generation,
            holding: kept.holding,
        };
        let holdings = Holdings {
            has_index: stored.intent.is_some(),
            is_index_outdated: stored.is_index_outdated,
            versions: stored.versions.into_iter().map(held).collect(),
        };
        self.tell(Event::Stored(name.clone(), holdings));
    }

    pub fn keep(&mut self, name: &BundleName, version: &Version, generation: i64, original: u64) {
        let holding = if version.is_too_large { Holding::TooLarge } else { Holding::Unindexed };
        let stored = self.process.store.entry(name.clone()).or_default();
        if stored.versions.get(&version.id) != Some(&KeptVersion { generation, original, holding: Holding::Whole }) {
            stored.versions.insert(version.id.clone(), KeptVersion { generation, original, holding });
            stored.is_index_outdated = true;
            self.tell_holdings(name);
        }
    }

    /// Someone deletes a chunk, and the watch tells of it.
    pub fn damage_store(&mut self, name: &BundleName) {
        let ids: Vec<String> = self.process.store.get(name).iter().flat_map(|it| it.versions.keys().cloned()).collect();
        let Some(id) = self.random.choice(ids).filter(|id| !self.versions[id].is_too_large) else { return };
        self.trace(|| format!("! damage {id}"));
        for stored in [&mut self.process.store, &mut self.cluster.indexes].into_iter().filter_map(|it| it.get_mut(name))
        {
            stored.versions.entry(id.clone()).and_modify(|kept| kept.holding = Holding::Missing);
        }
        self.tell_holdings(name);
    }

    fn kept(&self, name: &str, id: &str) -> Option<&KeptVersion> {
        let kept = self.process.store.get(name)?.versions.get(id)?;
        matches!(kept.holding, Holding::Whole | Holding::Unindexed).then_some(kept)
    }

    /// Once all is quiet, each bundle can be rebuilt with no link, and nothing else is left.
    pub fn check_store(&self) {
        assert!(self.cluster.indexes.keys().eq(self.offers.keys()), "the indexes are not those of the bundles");
        for (name, offer) in &self.offers {
            let (stored, version) = (&self.cluster.indexes[name], &offer.version);
            let sent = stored.intent.as_ref().and_then(|intent| intent.sent.as_ref());
            assert_eq!(sent.map(|sent| &sent.deployment.spec), Some(&offer.deployment(name).spec));
            assert!(stored.versions.len() <= 4, "{name} keeps {:?}", stored.versions);
            let is_ready = offer.status.as_ref().is_some_and(|status| status.ready);
            let expected = if version.is_too_large { Holding::TooLarge } else { Holding::Whole };
            let holding = stored.versions.get(&version.id).map(|kept| &kept.holding);
            assert!(!is_ready || holding == Some(&expected), "{} is {holding:?}", version.id);
        }
    }
}

impl Worker {
    /// The content of the version's copy: from the manager while it answers and `may_ask`, and else from the store.
    pub async fn supply(&self, version: &Version, may_ask: bool) -> Ending<u64> {
        let name = &self.job.bundle;
        let find = |world: &mut World| {
            if may_ask && world.is_connected {
                Some(world.originals.get(name).copied().unwrap_or_default())
            } else {
                world.kept(name, &version.id).map(|kept| kept.original)
            }
        };
        self.request(find).await?.ok_or_else(|| Failure::new(Fault::Incomplete, "it needs the link"))
    }

    pub async fn inputs(&self, version: &Version, original: u64) -> Ending<(String, Vec<Value>)> {
        self.request(|world| world.inputs_of(&self.job.bundle, version, original)).await
    }

    /// The stored version, as the manager had sent it.
    pub fn stored_deployment(&self, id: &str) -> BundleDeployment {
        let world = self.world();
        let generation = world.kept(&self.job.bundle, id).map_or(0, |kept| kept.generation);
        Offer { generation, ..Offer::of(world.versions[id].clone()) }.deployment(&self.job.bundle)
    }

    pub async fn fill_store(&self, deployment: &BundleDeployment) -> Ending {
        let (name, spec) = (&self.job.bundle, &deployment.spec);
        let version = &self.world().versions[&spec.deployment_id].clone();
        let original = self.supply(version, true).await?;
        self.world().keep(name, version, spec.downstream_resources_generation, original);
        Ok(Outcome::Done)
    }

    pub async fn write_index(&self, write: IndexWrite) -> Ending<()> {
        let name = &self.job.bundle;
        let write = |world: &mut World| {
            let mut stored = world.process.store.remove(name).unwrap_or_default();
            stored.versions.retain(|id, _| !write.unused.contains(id));
            for kept in stored.versions.values_mut().filter(|kept| kept.holding == Holding::Unindexed) {
                kept.holding = Holding::Whole;
            }
            world.cluster.indexes.remove(name);
            if write.intent.is_some() {
                let stored = StoredBundle { intent: write.intent, is_index_outdated: false, ..stored };
                world.cluster.indexes.insert(name.clone(), stored.clone());
                world.process.store.insert(name.clone(), stored);
            }
            world.tell_holdings(name);
        };
        self.request(write).await.inspect_err(|_| self.world().books.sites.note_lost_write(name))
    }
}
