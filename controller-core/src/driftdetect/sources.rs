//! Watches on exactly the ConfigMaps and Secrets that `valuesFrom` names. They carry no data.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Signal, Signals, send};
use crate::cluster::downstream::Downstream;
use crate::cluster::resource::Kind;
use crate::cluster::watch::{self, Scope, Task, WatchEvent};
use crate::deployer::inputs::ValueSource;

/// Kind, namespace and name.
type Named = (Kind, String, String);
type Bundles = Arc<Mutex<BTreeSet<Arc<str>>>>;

pub struct SourceWatches {
    cluster: Downstream,
    signals: Signals,
    watches: Mutex<HashMap<Named, (Bundles, Task)>>,
}

impl SourceWatches {
    pub fn new(cluster: Downstream, signals: Signals) -> Self {
        Self { cluster, signals, watches: Mutex::default() }
    }

    /// Replaces what `bundle` watches.
    pub fn track(&self, bundle: &Arc<str>, sources: Vec<ValueSource>) {
        let keys: Vec<_> =
            sources.into_iter().map(|source| (source.kind, source.at.namespace, source.at.name)).collect();
        let mut watches = self.watches.lock();
        for key in &keys {
            let (bundles, _) = watches
                .entry(key.clone())
                .or_insert_with(|| self.start(bundle, Scope::named(key.0.clone(), &key.1, &key.2)));
            bundles.lock().insert(bundle.clone());
        }
        watches.retain(|key, (bundles, _)| {
            let mut bundles = bundles.lock();
            if !keys.contains(key) {
                bundles.remove(bundle);
            }
            !bundles.is_empty()
        });
    }

    fn start(&self, first: &Arc<str>, scope: Scope) -> (Bundles, Task) {
        let bundles = Bundles::new(Mutex::new([first.clone()].into()));
        let (waiting, signals) = (bundles.clone(), self.signals.clone());
        let handle = move |event: WatchEvent<'_>| {
            if matches!(event, WatchEvent::Seen(_) | WatchEvent::Deleted(_) | WatchEvent::Listed) {
                waiting.lock().iter().for_each(|bundle| send(&signals, Signal::Source { bundle: bundle.clone() }));
            }
        };
        (bundles, Task::spawn(watch::watch((*self.cluster).clone(), scope, handle)))
    }
}
