//! The one gate for deletion.
//!
//! Only the lifecycle can issue a [`Warrant`], and only [`clear`] turns one into a [`Clearance`]. Every DELETE request
//! takes one of its [`Deletion`]s, and every run of Helm that can delete takes the whole.

use std::collections::HashSet;

use serde_json::Value;

use super::Name;
use super::event::Identities;
use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::marks;
use crate::api::object::Object;
use crate::plan::desired;
use crate::plan::ownership::{self, Holder};

/// The lifecycle's word that something of one release may go.
#[derive(Clone, Debug)]
pub struct Warrant {
    release: ReleaseKey,
    ground: Ground,
    heirs: Vec<Heir>,
}

/// Another release that needs some of the objects.
#[derive(Clone, Debug)]
pub struct Heir {
    pub bundle: Name,
    pub release: ReleaseKey,
    /// It inherits only what this account may write.
    pub account: String,
    pub objects: Identities,
}

#[derive(Clone, Debug)]
pub(super) enum Ground {
    /// `downstreamResources` are being brought up to date.
    Copying,
    Deploy {
        force: bool,
    },
    /// Nothing goes, but the gate says what a deploy could make anew.
    Rehearsal {
        force: bool,
    },
    Rollback,
    /// Its chart's tests run.
    Test,
    Correction {
        prune: bool,
        force: bool,
    },
    /// It is proven unwanted, or is a first install that has failed.
    Uninstall,
    /// It is proven unwanted, and its objects are to stay.
    Forget,
    /// It is uninstalled. `needed` are the copies that others ask for, or `None` if they may need any.
    Remains {
        bundle: Name,
        needed: Option<HashSet<(String, String)>>,
        namespace: bool,
    },
    /// It has no records, and no bundle names it.
    Orphan,
    /// The bundle is proven gone, and has no release left.
    Monitor(Name),
    /// The agent has registered with this Secret, and has stored its credential.
    Registered(&'static str),
}

impl Warrant {
    pub(super) fn new(release: &ReleaseKey, ground: Ground) -> Self {
        Self { release: release.clone(), ground, heirs: Vec::new() }
    }

    pub(super) fn with_heirs(self, heirs: Vec<Heir>) -> Self {
        Self { heirs, ..self }
    }

    /// Who may inherit the object, in the order of their claims.
    pub fn heirs_of(&self, key: &ObjectKey) -> impl Iterator<Item = &Heir> {
        let identity = key.to_identity();
        self.heirs.iter().filter(move |heir| heir.objects.contains(&identity))
    }

    /// Anyone may have one, since it clears nothing.
    pub fn for_rehearsal(release: &ReleaseKey, force: bool) -> Self {
        Self::new(release, Ground::Rehearsal { force })
    }

    /// The one deletion that concerns no bundle: the bootstrap Secret, once it is used.
    pub fn for_registration(secret: &'static str) -> Self {
        Self::new(&ReleaseKey::default(), Ground::Registered(secret))
    }

    pub fn release(&self) -> &ReleaseKey {
        &self.release
    }

    /// Spares the caller a look into a namespace that would stay anyway.
    pub fn covers_namespace(&self) -> bool {
        matches!(self.ground, Ground::Remains { namespace: true, .. })
    }
}

/// Why an object is up for deletion.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// It is in the manifest that Helm goes from, and not in the one that it goes to.
    Leaving,
    /// It has left the release earlier, and is still there.
    Extra,
    /// It cannot be changed as it must, and is to be made anew.
    Replaced,
    /// A hook that has not started, of a deploy that is given up.
    Hook,
    /// One of Helm's records.
    Record,
    Copy,
    /// The release's namespace, under `deleteNamespace`.
    Namespace,
    /// A DriftMonitor, or the bootstrap Secret.
    Own,
}

#[derive(Clone, Debug)]
pub struct Candidate {
    pub role: Role,
    pub key: ObjectKey,
    /// At least its metadata. Absent if there is no such object.
    pub live: Option<Value>,
    /// As the manifest has it, if one does.
    pub stored: Value,
    pub is_served: bool,
    /// Another bundle has inherited it, or the next revision writes into it.
    pub is_needed: bool,
    /// The release that its marks name has no records.
    pub is_abandoned: bool,
    /// For a Namespace, the metadata of all that is in it.
    pub contents: Option<Vec<Value>>,
}

impl Candidate {
    pub fn new(role: Role, live: Value) -> Self {
        let (key, stored) = (ObjectKey::of(&live), Value::Null);
        Self {
            role,
            key,
            live: Some(live),
            stored,
            is_served: true,
            is_needed: false,
            is_abandoned: false,
            contents: None,
        }
    }
}

/// Why an object stays.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Protection {
    #[error("nothing allows its deletion")]
    Unwarranted,
    #[error("the cluster no longer serves its kind")]
    Unserved,
    /// Helm deletes by name, and would take whatever has that name by then.
    #[error("it does not exist")]
    Absent,
    #[error("it is not the release's own")]
    Foreign,
    #[error("it is to be kept")]
    Kept,
    #[error("it is still needed")]
    Needed,
    #[error("it holds data or other objects")]
    Irreplaceable,
    #[error("it was restored from a backup")]
    Restored,
    #[error("something in it must stay")]
    Occupied,
    #[error("this is only a rehearsal")]
    Rehearsal,
}

/// One object that may go, as it was seen.
#[derive(Debug)]
pub struct Deletion(Candidate);

impl std::ops::Deref for Deletion {
    type Target = Candidate;

    fn deref(&self) -> &Candidate {
        &self.0
    }
}

#[derive(Debug)]
pub struct Clearance {
    release: ReleaseKey,
    deletions: Vec<Deletion>,
    protected: Vec<(Candidate, Protection)>,
}

impl Clearance {
    pub fn release(&self) -> &ReleaseKey {
        &self.release
    }

    pub fn deletions(&self) -> &[Deletion] {
        &self.deletions
    }

    /// Moves some of the deletions to a clearance of their own.
    pub fn split_off(&mut self, goes: impl Fn(&Deletion) -> bool) -> Self {
        let deletions = self.deletions.extract_if(.., |each| goes(each)).collect();
        Self { release: self.release.clone(), deletions, protected: Vec::new() }
    }

    pub fn protected(&self) -> &[(Candidate, Protection)] {
        &self.protected
    }
}

/// Decides which of `candidates` may go. They are judged together, since a Namespace takes along what is in it.
pub fn clear(warrant: &Warrant, candidates: Vec<Candidate>) -> Clearance {
    let mut rulings: Vec<_> = candidates.iter().map(|each| protection(warrant, each)).collect();
    let going = candidates.iter().zip(&rulings).filter(|(_, ruling)| ruling.is_none());
    let going: HashSet<_> = going.map(|(each, _)| each.key.identity()).collect();
    let staying = candidates.iter().zip(&rulings).filter(|(each, ruling)| ruling.is_some() && each.live.is_some());
    let occupied: HashSet<&str> = staying.map(|(each, _)| each.key.namespace.as_str()).collect();
    for (each, ruling) in candidates.iter().zip(&mut rulings) {
        let must_stay =
            |object: &Value| !going.contains(&ObjectKey::of(object).identity()) && outlives(warrant, object);
        let is_occupied = || {
            occupied.contains(each.key.name.as_str())
                || each.contents.as_ref().is_none_or(|all| all.iter().any(must_stay))
        };
        if ruling.is_none() && each.key.is("", "Namespace") && is_occupied() {
            *ruling = Some(Protection::Occupied);
        }
    }
    let mut clearance = Clearance { release: warrant.release.clone(), deletions: Vec::new(), protected: Vec::new() };
    for (candidate, ruling) in candidates.into_iter().zip(rulings) {
        match ruling {
            None => clearance.deletions.push(Deletion(candidate)),
            Some(protection) => clearance.protected.push((candidate, protection)),
        }
    }
    clearance
}

/// Every reason to keep one object, but for what is in it.
fn protection(Warrant { release, ground, .. }: &Warrant, candidate: &Candidate) -> Option<Protection> {
    let Candidate { role, key, stored, .. } = candidate;
    let live = candidate.live.as_ref().unwrap_or(&Value::Null);
    // The hook of an earlier revision that has become an ordinary object was made to be replaced.
    let was_hook = !live.annotation(marks::HOOK).is_empty() && ownership::has_same_set(live, stored);
    let asks_for_it = stored.annotation(marks::RECREATE) == "true" || was_hook;
    let is_warranted = match (role, ground) {
        (Role::Leaving, Ground::Deploy { .. } | Ground::Rollback | Ground::Uninstall)
        | (Role::Extra, Ground::Deploy { .. } | Ground::Correction { prune: true, .. })
        | (Role::Hook, Ground::Deploy { .. } | Ground::Test)
        | (Role::Record, Ground::Deploy { .. } | Ground::Rollback | Ground::Uninstall | Ground::Forget)
        | (Role::Copy, Ground::Copying | Ground::Remains { .. })
        // What a deploy has made anew must be made anew to go back.
        | (Role::Replaced, Ground::Rollback) => true,
        (Role::Extra, Ground::Orphan) => !key.namespace.is_empty(),
        (Role::Replaced, Ground::Deploy { force } | Ground::Rehearsal { force }) => *force || asks_for_it,
        (Role::Replaced, Ground::Correction { force, .. }) => *force,
        (Role::Namespace, Ground::Remains { namespace, .. }) => *namespace && !is_system_namespace(&key.name),
        (Role::Own, Ground::Monitor(bundle)) => key.kind == "DriftMonitor" && key.name == **bundle,
        (Role::Own, Ground::Registered(secret)) => key.is("", "Secret") && key.name == *secret,
        _ => false,
    };
    let holder = ownership::holder(live, release, stored.annotation(marks::SET_ID));
    let is_ours = match (role, ground) {
        (Role::Leaving | Role::Extra, _) => {
            // A change of the release's name has handed it to a release that never came to be.
            let is_astray = candidate.is_abandoned && !live.annotation(marks::AGENT).is_empty();
            holder == Holder::Us || (is_astray && ownership::is_of_same_bundle(live, stored))
        }
        (Role::Replaced, _) => matches!(holder, Holder::Us | Holder::UsUnmarked),
        (Role::Hook, _) => was_hook,
        (Role::Record, _) => is_record_of(live, release),
        (Role::Copy, Ground::Remains { bundle, .. }) => {
            live.label(marks::COPIED_FOR) == &**bundle && key.namespace == release.namespace
        }
        (Role::Copy, _) => !live.label(marks::COPIED_FOR).is_empty() && key.namespace == release.namespace,
        (Role::Namespace, _) => {
            key.is("", "Namespace") && key.name == release.namespace && !matches!(holder, Holder::Other(_))
        }
        (Role::Own, _) => true,
    };
    let is_needed = candidate.is_needed
        || matches!((role, ground), (Role::Copy, Ground::Remains { needed, .. })
            if needed.as_ref().is_none_or(|needed| needed.contains(&(key.kind.to_lowercase(), key.name.clone()))));
    // Data goes only when the manager's own word takes it out of the bundle.
    let may_lose_data =
        matches!((role, ground), (Role::Leaving, Ground::Deploy { .. } | Ground::Uninstall) | (Role::Namespace, _));
    // A copy has the annotations of its original, which say nothing about the copy.
    let is_kept = !matches!(role, Role::Copy | Role::Own)
        && (desired::is_kept(live) || (*role == Role::Leaving && desired::is_kept(stored)));
    [
        (!candidate.is_served, Protection::Unserved),
        (candidate.live.is_none(), Protection::Absent),
        (!is_ours, Protection::Foreign),
        (is_kept, Protection::Kept),
        (is_needed, Protection::Needed),
        (desired::is_irreplaceable(key) && !may_lose_data, Protection::Irreplaceable),
        (matches!(ground, Ground::Orphan) && ownership::is_restored(live), Protection::Restored),
        (!is_warranted, Protection::Unwarranted),
        (matches!(ground, Ground::Rehearsal { .. }), Protection::Rehearsal),
    ]
    .into_iter()
    .find_map(|(applies, protection)| applies.then_some(protection))
}

/// Whether an object that is not itself cleared must not go with its Namespace.
fn outlives(warrant: &Warrant, object: &Value) -> bool {
    // Controllers copy the marks to what they make, and that goes with its owner.
    let is_made = object.items("/metadata/ownerReferences").iter().any(|owner| owner["controller"] == true);
    let is_deployed = !object.annotation(marks::RELEASE_NAME).is_empty() && !is_made;
    let goes_anyway = matches!(warrant.ground, Ground::Uninstall) && is_record_of(object, &warrant.release);
    let is_record = object.kind() == "Secret" && object.label("owner") == "helm" && !goes_anyway;
    (desired::is_kept(object) || is_deployed || is_record) && !object.is_terminating()
}

fn is_record_of(secret: &Value, release: &ReleaseKey) -> bool {
    secret.label("owner") == "helm" && (secret.namespace(), secret.label("name")) == (&release.namespace, &release.name)
}

fn is_system_namespace(name: &str) -> bool {
    name == "default" || ["kube-", "fleet-", "cattle-"].iter().any(|prefix| name.starts_with(prefix))
}

#[cfg(test)]
#[path = "gate_tests.rs"]
mod tests;
