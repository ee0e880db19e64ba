//! Follows the manager's objects with watches, for a reader that stays.

use std::sync::Arc;

use controller_core::cluster::watch::{Scope, Task, WatchEvent, watch};
use tokio::sync::watch::{Ref, Sender};

use super::fleet::{Fleet, Objects};
use super::query::HubQuery;
use super::read::{Freshness, Hub};
use super::wire::FleetObject;
use crate::inspect::error::InspectError;

#[derive(Default)]
pub struct Mirrored {
    pub fleet: Fleet,
    /// It grows with every change.
    pub generation: u64,
    /// The kinds whose first list has ended, well or not.
    loaded: Vec<&'static str>,
}

pub struct Mirror {
    state: Arc<Sender<Mirrored>>,
    _watches: [Task; 4],
}

impl Mirror {
    /// The watches wait while this is held.
    pub fn read(&self) -> Ref<'_, Mirrored> {
        self.state.borrow()
    }
}

impl Hub {
    /// Returns once everything is loaded.
    pub async fn mirror(&self, query: &HubQuery) -> Result<Mirror, InspectError> {
        // A watch would try for ever, where this names what is wrong.
        self.read(&HubQuery { bundle: Some("none".into()), clusters: Vec::new(), ..query.clone() }, Freshness::Cached)
            .await?;
        let state = Arc::new(Sender::new(Mirrored::default()));
        let watches = [
            self.follow(&state, |fleet| &mut fleet.deployments),
            self.follow(&state, |fleet| &mut fleet.clusters),
            self.follow(&state, |fleet| &mut fleet.groups),
            self.follow(&state, |fleet| &mut fleet.bundles),
        ];
        _ = state.subscribe().wait_for(|now| now.loaded.len() == watches.len()).await;
        Ok(Mirror { state, _watches: watches })
    }

    fn follow<T: FleetObject>(&self, state: &Arc<Sender<Mirrored>>, of: fn(&mut Fleet) -> &mut Objects<T>) -> Task {
        let (state, mut listed) = (state.clone(), None::<Objects<T>>);
        let handle = move |event: WatchEvent<'_>| {
            state.send_modify(|now| {
                if matches!(event, WatchEvent::Listed | WatchEvent::Failed(_)) && !now.loaded.contains(&T::KIND) {
                    now.loaded.push(T::KIND);
                }
                now.generation += u64::from(apply(event, of(&mut now.fleet), &mut listed));
            });
        };
        let scope = Scope { renewal_seconds: Some(45), ..Scope::new(T::kind(), "") };
        Task::spawn(watch(self.client.clone(), scope, handle))
    }
}

/// A list takes the place of what is known only once it is whole. Returns whether `objects` may have changed.
fn apply<T: FleetObject>(event: WatchEvent<'_>, objects: &mut Objects<T>, listed: &mut Option<Objects<T>>) -> bool {
    match event {
        WatchEvent::Listing => *listed = Some(Objects::default()),
        WatchEvent::Seen(item) => {
            let target = listed.as_mut().unwrap_or(objects);
            match serde_json::from_str(item.json()) {
                Ok(object) => target.insert(object),
                Err(error) => target.problem = Some(format!("cannot read {}/{}: {error}", item.namespace, item.name)),
            }
        }
        WatchEvent::Deleted(item) => drop(objects.items.remove(&(item.namespace.into(), item.name.into()))),
        WatchEvent::Listed => *objects = listed.take().unwrap_or_default(),
        WatchEvent::Failed(error) => {
            let problem = (error.code() != 404).then(|| format!("cannot list {}s: {error}", T::KIND));
            return std::mem::replace(&mut objects.problem, problem) != objects.problem;
        }
    }
    listed.is_none()
}
