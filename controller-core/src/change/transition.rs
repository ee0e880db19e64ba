//! From one manifest to another: which objects stay, change, arrive and leave.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::api::keys::{Identities, Identity, ObjectKey, ReleaseKey};
use crate::api::ledger::{Digest, Ledger};
use crate::api::marks;
use crate::api::object::Object;
use crate::bundle::post_render;
use crate::plan::{desired, merge};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Action {
    Install,
    Upgrade,
    Rollback,
    #[default]
    Uninstall,
    Test,
}

impl Action {
    /// Helm's word for it.
    pub fn verb(self) -> &'static str {
        match self {
            Self::Install => "install",
            Self::Upgrade => "upgrade",
            Self::Rollback => "rollback",
            Self::Uninstall => "uninstall",
            Self::Test => "test",
        }
    }
}

/// An object of a manifest, with the key that it has on the cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Declared {
    pub key: ObjectKey,
    pub body: Value,
}

impl Declared {
    /// For an object that only the ledger still knows.
    pub(super) fn from_ledger(key: &ObjectKey, ledger: &Ledger) -> Self {
        let annotations = json!({marks::SET_ID: ledger.set_id, marks::AGENT: ledger.agent_mark});
        let metadata = json!({"name": key.name, "namespace": key.namespace, "annotations": annotations});
        Self { key: key.clone(), body: json!({"apiVersion": key.api_version, "kind": key.kind, "metadata": metadata}) }
    }

    pub fn is_hook(&self) -> bool {
        post_render::is_hook(&self.body)
    }
}

/// The same for an object as it is handed to Helm and as Helm stores it.
pub fn digest(object: &Value) -> Digest {
    let mut object = post_render::as_stored(object.clone());
    desired::normalise(&mut object);
    Digest::of(&object)
}

#[derive(Debug, Default)]
pub struct Transition {
    pub action: Action,
    pub release: ReleaseKey,
    /// As the manifest that Helm goes from has them.
    pub before: Vec<Declared>,
    /// As they are handed to Helm, hooks included.
    pub after: Vec<Declared>,
    /// Helm's server-side apply cannot send some text in them.
    pub(super) has_odd_text: bool,
    in_before: BTreeMap<Identity, usize>,
    in_after: BTreeMap<Identity, usize>,
    /// The places of the objects that both manifests declare alike.
    alike: BTreeSet<usize>,
    is_sound: bool,
}

impl Transition {
    /// With `is_sound` false, a failed revision may have changed any object since `before`.
    pub fn new(
        action: Action,
        release: &ReleaseKey,
        before: Vec<Declared>,
        after: Vec<Declared>,
        is_sound: bool,
    ) -> Self {
        let members = after.iter().enumerate().filter(|(_, each)| !each.is_hook());
        let in_after = members.map(|(index, each)| (each.key.to_identity(), index)).collect();
        let has_odd_text = after.iter().any(|each| merge::has_odd_text(&each.body));
        let mut this =
            Self { action, release: release.clone(), after, has_odd_text, in_after, is_sound, ..Self::default() };
        for mut old in before {
            if let Some(index) = this.place_of(&old.key) {
                old.key.namespace.clone_from(&this.after[index].key.namespace);
            }
            if !this.in_before.contains_key(&old.key.to_identity()) {
                this.in_before.insert(old.key.to_identity(), this.before.len());
                this.before.push(old);
            }
        }
        this.alike = this.members().filter(|index| this.old_applied(*index) == this.applied(*index)).collect();
        this
    }

    /// The place of the member with this key. The namespace of a kind that was not served is a guess.
    pub(super) fn place_of(&self, key: &ObjectKey) -> Option<usize> {
        let unplaced = || ObjectKey { namespace: String::new(), ..key.clone() }.to_identity();
        self.in_after.get(&key.to_identity()).or_else(|| self.in_after.get(&unplaced())).copied()
    }

    /// The places of the objects that are no hooks.
    pub fn members(&self) -> impl Iterator<Item = usize> {
        (0..self.after.len()).filter(|index| !self.after[*index].is_hook())
    }

    pub(super) fn former(&self, index: usize) -> Option<&Declared> {
        self.in_before.get(&self.after[index].key.to_identity()).map(|at| &self.before[*at])
    }

    pub(super) fn had(&self, key: &ObjectKey) -> bool {
        self.in_before.contains_key(&key.to_identity())
    }

    pub fn applied(&self, index: usize) -> Value {
        self.as_applied(&self.after[index].body, index)
    }

    /// Null if the object is new.
    pub fn old_applied(&self, index: usize) -> Value {
        self.former(index).map(|old| self.as_applied(&old.body, index)).unwrap_or_default()
    }

    fn as_applied(&self, object: &Value, index: usize) -> Value {
        let mut object = desired::as_applied(post_render::as_stored(object.clone()), &self.release);
        object.set_meta("namespace", self.after[index].key.namespace.as_str());
        object
    }

    /// Whether both manifests have the object, and declare it differently.
    pub(super) fn is_rewritten(&self, index: usize) -> bool {
        self.former(index).is_some() && !self.alike.contains(&index)
    }

    pub(super) fn is_unchanged(&self, index: usize) -> bool {
        self.is_sound && self.alike.contains(&index)
    }

    pub(super) fn has_new_version(&self) -> bool {
        let is_new =
            |index| self.former(index).is_some_and(|old| old.key.api_version != self.after[index].key.api_version);
        self.members().any(is_new)
    }

    /// The hooks for this action at `stage`, which is `pre` or `post`.
    pub fn hooks(&self, stage: &str) -> impl Iterator<Item = &Value> {
        let event = format!("{stage}-{}", self.action.verb());
        self.after.iter().map(|each| &each.body).filter(move |object| post_render::runs_on(object, &event))
    }

    /// Whether the object is a hook that runs in this action.
    pub fn runs(&self, index: usize) -> bool {
        let events = post_render::hook_events(self.action.verb());
        events.iter().any(|event| post_render::runs_on(&self.after[index].body, event))
    }

    /// What the release has now and will not have: by its manifest, and by what the ledger knows beyond that.
    pub(super) fn departing(&self, ledger: &Ledger) -> Vec<Declared> {
        let known = ledger.objects.iter().filter(|entry| !self.had(&entry.key) && self.place_of(&entry.key).is_none());
        let listed = self.before.iter().filter(|old| self.place_of(&old.key).is_none()).cloned();
        listed.chain(known.map(|entry| Declared::from_ledger(&entry.key, ledger))).collect()
    }

    /// The objects that the change may write or delete.
    pub fn footprint(&self, ledger: &Ledger) -> Footprint {
        let identity = |index: usize| self.after[index].key.to_identity();
        Footprint {
            written: self.in_after.keys().cloned().collect(),
            departing: self.departing(ledger).iter().map(|each| each.key.to_identity()).collect(),
            unchanged: self.members().filter(|index| self.is_unchanged(*index)).map(identity).collect(),
        }
    }
}

#[derive(Debug, Default)]
pub struct Footprint {
    pub written: Identities,
    pub departing: Identities,
    /// Those of `written` that are as they were.
    pub unchanged: Identities,
}
