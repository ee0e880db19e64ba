//! Reading DriftMonitors: at start-up they are the agent's memory, and afterwards an operator's way to reach it.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::oneshot;

use super::agent::Agent;
use crate::api::error::ApiError;
use crate::api::object::Object;
use crate::api::{crds, lenient, marks};
use crate::cluster::downstream::Downstream;
use crate::cluster::resource::Kind;
use crate::cluster::watch::{self, Scope};
use crate::lifecycle::controls::Controls;
use crate::lifecycle::event::{Event, MonitorSeen};

pub async fn install_crd(cluster: &Downstream) -> Result<(), ApiError> {
    let crd = crds::drift_monitor();
    cluster.apply(Kind::crds().one("", crd.name()).by(marks::OWN_MANAGER), &crd).await.map(drop)
}

/// Sends on `loaded` once the first list is in.
pub async fn follow(agent: Arc<Agent>, loaded: oneshot::Sender<()>) {
    let (mut loaded, mut listed) = (Some(loaded), None::<BTreeSet<_>>);
    let handle = |event: watch::WatchEvent<'_>| match event {
        watch::WatchEvent::Listing => listed = Some(BTreeSet::new()),
        watch::WatchEvent::Seen(item) => {
            if let Some(names) = &mut listed {
                names.insert(item.name.into());
            }
            agent.tell(Event::Monitor(item.name.into(), Box::new(decode(&item.decode().unwrap_or_default()))));
        }
        watch::WatchEvent::Deleted(item) => agent.tell(Event::MonitorDeleted(item.name.into())),
        watch::WatchEvent::Listed => {
            agent.tell(Event::MonitorsListed(listed.take().unwrap_or_default()));
            loaded.take().map(|loaded| loaded.send(()));
        }
        watch::WatchEvent::Failed(_) => {}
    };
    watch::watch((*agent.cluster).clone(), Scope::new(Kind::drift_monitors(), &agent.settings.namespace), handle).await;
}

/// What cannot be read is simply written anew.
fn decode(monitor: &Value) -> MonitorSeen {
    let (spec, status) = (lenient::decode(monitor["spec"].clone()), lenient::decode(monitor["status"].clone()));
    MonitorSeen {
        uid: monitor.uid().into(),
        version: monitor.resource_version().into(),
        content: Arc::new((spec.unwrap_or_default(), status.unwrap_or_default())),
        controls: Controls::of(monitor),
    }
}
