//! Whether the manager answers, and the credential with which it does.

use crate::upstream::manager::Upstream;
use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Contact {
    /// The first attempt has not ended.
    Pending,
    /// The BundleDeployments are listed, and the watch runs.
    Connected,
    Lost,
    /// There is no credential, or the manager refuses it.
    Refused,
}

pub struct Link {
    pub(super) upstream: Mutex<Option<Upstream>>,
    pub(super) contact: watch::Sender<Contact>,
    /// When the link was last up, while it is not.
    last_contact: Mutex<Option<Timestamp>>,
    pub(super) started: Timestamp,
}

impl Link {
    pub fn new() -> Self {
        Self {
            upstream: Mutex::default(),
            contact: watch::Sender::new(Contact::Pending),
            last_contact: Mutex::default(),
            started: Timestamp::now(),
        }
    }

    /// The manager, while it is connected.
    pub fn upstream(&self) -> Option<Upstream> {
        self.upstream.lock().clone().filter(|_| self.is_connected())
    }

    /// What the manager calls this cluster, also while it is away. Without a registration, its cluster namespace.
    pub fn cluster_name(&self) -> Option<String> {
        let upstream = self.upstream.lock();
        upstream.as_ref().map(|known| known.cluster.as_ref().map_or(&known.namespace, |cluster| &cluster.name).clone())
    }

    pub fn is_connected(&self) -> bool {
        *self.contact.borrow() == Contact::Connected
    }

    pub fn contacts(&self) -> watch::Receiver<Contact> {
        self.contact.subscribe()
    }

    pub fn last_contact(&self) -> Option<Timestamp> {
        if self.is_connected() { Some(Timestamp::now()) } else { *self.last_contact.lock() }
    }

    /// Takes over what an earlier process has recorded.
    pub fn remember_contact(&self, at: Timestamp) {
        self.last_contact.lock().get_or_insert(at);
    }

    /// Returns what it was before.
    pub(super) fn set(&self, contact: Contact) -> Contact {
        if self.is_connected() {
            *self.last_contact.lock() = Some(Timestamp::now());
        }
        let before = *self.contact.borrow();
        self.contact.send_if_modified(|current| std::mem::replace(current, contact) != contact);
        before
    }
}
