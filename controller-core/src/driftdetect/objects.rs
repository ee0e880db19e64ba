//! One shared, label-filtered watch for each kind that some bundle has deployed. It keeps keys, not objects.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{EventSource, ObjectEvent, Signal, Signals, send};
use crate::api::keys::ObjectKey;
use crate::api::marks;
use crate::cluster::downstream::Downstream;
use crate::cluster::resource::Kind;
use crate::cluster::watch::{self, Item, Scope, Task, WatchEvent};

/// A shorter outage is not worth a status write for every bundle.
const BLIND_AFTER: Duration = Duration::from_secs(20);

/// The bundles that track each object.
type Routes = Arc<Mutex<HashMap<Arc<ObjectKey>, Vec<Arc<str>>>>>;

struct Shared {
    routes: Routes,
    _task: Task,
}

#[derive(Default)]
struct Table {
    kinds: HashMap<(String, String), Shared>,
    by_bundle: HashMap<Arc<str>, Vec<Arc<ObjectKey>>>,
}

pub struct ObjectWatches {
    cluster: Downstream,
    signals: Signals,
    table: Mutex<Table>,
}

fn kind_of(key: &ObjectKey) -> (String, String) {
    (key.api_version.clone(), key.kind.clone())
}

impl ObjectWatches {
    pub fn new(cluster: Downstream, signals: Signals) -> Self {
        Self { cluster, signals, table: Mutex::default() }
    }

    /// Replaces what `bundle` tracks. Read the objects afterwards, and no change is missed.
    ///
    /// A kind that is not served, or cannot be looked up, is left out; the resync tries again.
    pub async fn track(&self, bundle: &Arc<str>, keys: Vec<Arc<ObjectKey>>) {
        let mut kinds = HashMap::new();
        for (api_version, name) in keys.iter().map(|key| kind_of(key)).collect::<HashSet<_>>() {
            let kind = self.cluster.kind(&api_version, &name).await.ok();
            kinds.extend(kind.map(|kind| ((api_version, name), kind)));
        }
        let mut table = self.table.lock();
        let old = table.by_bundle.remove(bundle).unwrap_or_default();
        let new: HashSet<&Arc<ObjectKey>> = keys.iter().collect();
        for key in &keys {
            let Some(kind) = kinds.get(&kind_of(key)) else { continue };
            let watch = table.kinds.entry(kind_of(key)).or_insert_with(|| self.start(kind));
            let mut routes = watch.routes.lock();
            let bundles = routes.entry(key.clone()).or_insert_with(|| Vec::with_capacity(1));
            if !bundles.contains(bundle) {
                bundles.push(bundle.clone());
            }
        }
        table.remove_routes(bundle, old.iter().filter(|key| !new.contains(key)));
        table.by_bundle.insert(bundle.clone(), keys);
    }

    pub fn untrack(&self, bundle: &str) {
        let mut table = self.table.lock();
        let old = table.by_bundle.remove(bundle).unwrap_or_default();
        table.remove_routes(bundle, old.iter());
    }

    /// Asks for a new look at the object, in whichever version of its API it is tracked.
    pub fn reread(&self, kind: &str, namespace: &str, name: &str) {
        for ((api_version, _), watch) in self.table.lock().kinds.iter().filter(|((_, each), _)| each == kind) {
            route(&watch.routes, &self.signals, &ObjectKey::new(api_version, kind, namespace, name), || {
                ObjectEvent::Reread
            });
        }
    }

    /// The same for every object of the kind.
    pub fn reread_kind(&self, kind: &str) {
        for (_, watch) in self.table.lock().kinds.iter().filter(|((_, each), _)| each == kind) {
            reread(&watch.routes, &self.signals, |_| true);
        }
    }

    fn start(&self, kind: &Kind) -> Shared {
        let routes = Routes::default();
        let mut follower = Follower {
            kind: kind.clone(),
            routes: routes.clone(),
            signals: self.signals.clone(),
            listed: None,
            failing: None,
        };
        let scope = Scope { labels: Some(marks::SET_HASH.into()), ..Scope::new(kind.clone(), "") };
        let cluster = self.cluster.clone();
        let task =
            Task::spawn(watch::watch((*self.cluster).clone(), scope, move |event| follower.handle(event, &cluster)));
        Shared { routes, _task: task }
    }
}

impl Table {
    fn remove_routes<'a>(&mut self, bundle: &str, keys: impl Iterator<Item = &'a Arc<ObjectKey>>) {
        for key in keys {
            let Some(watch) = self.kinds.get(&kind_of(key)) else { continue };
            let mut routes = watch.routes.lock();
            if let Some(bundles) = routes.get_mut(key) {
                bundles.retain(|each| **each != *bundle);
                if bundles.is_empty() {
                    routes.remove(key);
                }
            }
        }
        self.kinds.retain(|_, watch| !watch.routes.lock().is_empty());
    }
}

/// Returns the key as it is tracked, if it is.
fn route(
    routes: &Routes,
    signals: &Signals,
    key: &ObjectKey,
    change: impl FnOnce() -> ObjectEvent,
) -> Option<Arc<ObjectKey>> {
    let routes = routes.lock();
    let (key, bundles) = routes.get_key_value(key)?;
    let change = change();
    for bundle in bundles {
        send(signals, Signal::Object { bundle: bundle.clone(), key: key.clone(), change: change.clone() });
    }
    Some(key.clone())
}

struct Follower {
    kind: Kind,
    routes: Routes,
    signals: Signals,
    /// The tracked objects that the running list has named.
    listed: Option<HashSet<Arc<ObjectKey>>>,
    /// Since when the watch fails, and whether the bundles have been told.
    failing: Option<(Instant, bool)>,
}

impl Follower {
    fn handle(&mut self, event: WatchEvent<'_>, cluster: &Downstream) {
        let key = |item: &Item<'_>| ObjectKey::new(&self.kind.api_version, &self.kind.name, item.namespace, item.name);
        match event {
            WatchEvent::Listing => self.listed = Some(HashSet::new()),
            WatchEvent::Seen(item) => {
                let source = if self.listed.is_some() { EventSource::List } else { EventSource::Watch };
                let seen =
                    || ObjectEvent::Seen { version: item.resource_version.into(), json: item.json().into(), source };
                let tracked = route(&self.routes, &self.signals, &key(&item), seen);
                self.listed.iter_mut().for_each(|listed| listed.extend(tracked.clone()));
            }
            WatchEvent::Deleted(item) => {
                drop(route(&self.routes, &self.signals, &key(&item), || ObjectEvent::Deleted(item.json().into())));
            }
            WatchEvent::Listed => {
                self.failing = None;
                let listed = self.listed.take().unwrap_or_default();
                reread(&self.routes, &self.signals, |key| !listed.contains(key));
            }
            WatchEvent::Failed(error) => {
                let (since, told) = *self.failing.get_or_insert((Instant::now(), false));
                let is_gone = error.code() == 404;
                if is_gone {
                    cluster.forget_kind(&self.kind.api_version, &self.kind.name);
                }
                if !told && (is_gone || since.elapsed() > BLIND_AFTER) {
                    tracing::warn!(kind = self.kind.name, %error, "cannot watch");
                    self.failing = Some((since, true));
                    reread(&self.routes, &self.signals, |_| true);
                }
            }
        }
    }
}

fn reread(routes: &Routes, signals: &Signals, which: impl Fn(&Arc<ObjectKey>) -> bool) {
    let keys: Vec<Arc<ObjectKey>> = routes.lock().keys().filter(|key| which(key)).cloned().collect();
    for key in keys {
        route(routes, signals, &key, || ObjectEvent::Reread);
    }
}
