//! A watch on autoscalers, which runs only while some workload's replicas differ from its bundle.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::objects::ObjectWatches;
use crate::api::object::Object;
use crate::cluster::downstream::Downstream;
use crate::cluster::resource::Kind;
use crate::cluster::watch::{self, Scope, Task, WatchEvent};

#[derive(Default)]
pub struct AutoscalerWatch(Mutex<Weak<Task>>);

/// All of an autoscaler that a verdict depends on.
#[derive(PartialEq)]
struct Range {
    kind: String,
    name: String,
    bounds: [Option<i64>; 2],
}

impl AutoscalerWatch {
    /// The watch runs for as long as anyone keeps the result.
    pub fn share(&self, cluster: &Downstream, objects: &Arc<ObjectWatches>) -> Arc<Task> {
        let mut current = self.0.lock();
        current.upgrade().unwrap_or_else(|| {
            let task = Arc::new(Task::spawn(follow(cluster.clone(), objects.clone())));
            *current = Arc::downgrade(&task);
            task
        })
    }
}

async fn follow(cluster: Downstream, objects: Arc<ObjectWatches>) {
    let scope =
        Scope::new(Kind::namespaced("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers"), "");
    let mut ranges: HashMap<(String, String), Range> = HashMap::new();
    let handle = |event: WatchEvent<'_>| match event {
        WatchEvent::Listing => {
            for ((namespace, _), old) in ranges.drain() {
                objects.reread(&old.kind, &namespace, &old.name);
            }
        }
        WatchEvent::Seen(item) => {
            let scaler = item.decode().unwrap_or_default();
            let (spec, target) = (&scaler["spec"], &scaler["spec"]["scaleTargetRef"]);
            let bounds = [spec["minReplicas"].as_i64(), spec["maxReplicas"].as_i64()];
            let new = Range { kind: target.kind().into(), name: target.text("/name").into(), bounds };
            let key = (item.namespace.to_owned(), item.name.to_owned());
            if ranges.get(&key) != Some(&new) {
                ranges
                    .get(&key)
                    .into_iter()
                    .chain([&new])
                    .for_each(|range| objects.reread(&range.kind, item.namespace, &range.name));
                ranges.insert(key, new);
            }
        }
        WatchEvent::Deleted(item) => {
            let old = ranges.remove(&(item.namespace.to_owned(), item.name.to_owned()));
            if let Some(old) = old {
                objects.reread(&old.kind, item.namespace, &old.name);
            }
        }
        WatchEvent::Listed | WatchEvent::Failed(_) => {}
    };
    watch::watch((*cluster).clone(), scope, handle).await;
}
