//! Watches on the managed cluster. They only say what to look at, as [`Signal`]s over a channel.

pub(crate) mod autoscalers;
pub(crate) mod kinds;
pub(crate) mod objects;
pub(crate) mod records;
pub(crate) mod sources;

use std::sync::Arc;

use crate::api::keys::{ObjectKey, ReleaseKey};

pub type Signals = flume::Sender<Signal>;

pub enum Signal {
    Object {
        bundle: Arc<str>,
        key: Arc<ObjectKey>,
        change: ObjectEvent,
    },
    /// One of the release's records was written or deleted.
    Release(ReleaseKey),
    /// A `valuesFrom` source of the bundle was written or deleted.
    Source {
        bundle: Arc<str>,
    },
    /// The cluster may serve other kinds.
    Kinds,
    /// The API server is back, perhaps in another version.
    Reconnected,
}

#[derive(Clone, Debug)]
pub enum ObjectEvent {
    /// Read the object, whatever is known of it.
    Reread,
    /// Its last state. It may only have lost the label that it is watched by.
    Deleted(Arc<str>),
    Seen {
        version: String,
        json: Arc<str>,
        source: EventSource,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EventSource {
    /// It may be older than what has been read directly since.
    Watch,
    /// An older version may mean that the server was restored from a backup.
    List,
    /// Just read.
    Read,
}

impl ObjectEvent {
    /// Merges a later change of the same object into this one.
    pub fn absorb(&mut self, later: Self) {
        if !matches!((&*self, &later), (Self::Reread, Self::Seen { .. })) {
            *self = later;
        }
    }
}

/// The receiver is gone only when the agent stops.
fn send(signals: &Signals, signal: Signal) {
    let _ = signals.send(signal);
}
