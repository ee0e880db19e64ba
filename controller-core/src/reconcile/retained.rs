//! Tells the lifecycle of the notes about retained data, and of what people write on them.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::agent::Agent;
use crate::api::retained::{self, Retained};
use crate::cluster::resource::Kind;
use crate::cluster::watch::{self, Scope};
use crate::lifecycle::event::Event;

/// Runs for ever.
pub async fn follow(agent: Arc<Agent>) {
    let mut listed = None::<BTreeSet<String>>;
    let handle = |event: watch::WatchEvent<'_>| match event {
        watch::WatchEvent::Listing => listed = Some(BTreeSet::new()),
        watch::WatchEvent::Seen(item) => match item.decode().ok().as_ref().and_then(Retained::from_config_map) {
            Some(retained) => {
                if let Some(names) = &mut listed {
                    names.insert(item.name.into());
                }
                agent.tell(Event::Retained(Box::new(retained)));
            }
            None => agent.tell(Event::RetainedDeleted(item.name.into())),
        },
        watch::WatchEvent::Deleted(item) => agent.tell(Event::RetainedDeleted(item.name.into())),
        watch::WatchEvent::Listed => agent.tell(Event::RetainedListed(listed.take().unwrap_or_default())),
        watch::WatchEvent::Failed(_) => {}
    };
    let scope =
        Scope { labels: Some(retained::SELECTOR.into()), ..Scope::new(Kind::config_maps(), &agent.settings.namespace) };
    watch::watch((*agent.cluster).clone(), scope, handle).await;
}
