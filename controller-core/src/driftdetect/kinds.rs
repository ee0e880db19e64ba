//! A watch on the metadata of CRDs. It runs only while a bundle waits for a kind, or has CRDs that carry no label.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::objects::ObjectWatches;
use super::{Signal, Signals, send};
use crate::cluster::downstream::Downstream;
use crate::cluster::resource::Kind;
use crate::cluster::watch::{self, Scope, Task, WatchEvent};

/// A chart brings many CRDs at once, and the server takes a moment to serve each.
const SETTLE: Duration = Duration::from_secs(2);

pub struct KindWatch {
    cluster: Downstream,
    objects: Arc<ObjectWatches>,
    signals: Signals,
    changed: Arc<Notify>,
    task: Mutex<Weak<Task>>,
}

impl KindWatch {
    pub fn new(cluster: Downstream, objects: Arc<ObjectWatches>, signals: Signals) -> Self {
        Self { cluster, objects, signals, changed: Arc::default(), task: Mutex::default() }
    }

    /// The watch runs for as long as anyone keeps the result.
    pub fn share(&self) -> Arc<Task> {
        let mut current = self.task.lock();
        current.upgrade().unwrap_or_else(|| {
            let work = follow(self.cluster.clone(), self.objects.clone(), self.signals.clone(), self.changed.clone());
            let task = Arc::new(Task::spawn(work));
            *current = Arc::downgrade(&task);
            task
        })
    }

    /// For one who has begun to wait, and may just have missed a change.
    pub fn assume_change(&self) {
        self.changed.notify_one();
    }
}

async fn follow(cluster: Downstream, objects: Arc<ObjectWatches>, signals: Signals, changed: Arc<Notify>) {
    let (crds, mut is_listed) = (Kind::crds(), false);
    let scope = Scope { metadata_only: true, ..Scope::new(crds.clone(), "") };
    let handle = |event: WatchEvent<'_>| match event {
        WatchEvent::Listing => is_listed = false,
        WatchEvent::Seen(item) | WatchEvent::Deleted(item) if is_listed => {
            objects.reread(&crds.name, "", item.name);
            changed.notify_one();
        }
        WatchEvent::Listed => {
            is_listed = true;
            objects.reread_kind(&crds.name);
            changed.notify_one();
        }
        _ => {}
    };
    let tell = async {
        loop {
            changed.notified().await;
            tokio::time::sleep(SETTLE).await;
            // What came meanwhile is told now too, and once more when it has settled.
            send(&signals, Signal::Kinds);
        }
    };
    tokio::select! { () = watch::watch((*cluster).clone(), scope, handle) => {}, () = tell => {} }
}
