//! The rules for every deletion: what goes, what is retained for a while, and what stays.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use crate::api::journal;
use crate::api::keys::{Identities, ObjectKey, ReleaseKey};
use crate::api::ledger::{self, ObjectEntry, Provenance};
use crate::api::object::Object;
use crate::api::{marks, retained, store};
use crate::plan::desired;
use crate::plan::ownership::{self, Holder};

/// On whose behalf and why objects of one release may go. It permits nothing by itself: see `lifecycle::gate`.
#[derive(Clone, Debug)]
pub struct DeleteScope {
    pub release: ReleaseKey,
    pub reason: DeleteReason,
    pub new_owners: Vec<NewOwner>,
    pub retention: RetentionTerms,
}

/// What goes into the note about data that is retained.
#[derive(Clone, Debug, Default)]
pub struct RetentionTerms {
    pub bundle: String,
    pub account: String,
    pub now: Timestamp,
    pub length: Duration,
}

/// Another release that lists some of the objects, and gets them in place of their deletion.
#[derive(Clone, Debug)]
pub struct NewOwner {
    pub bundle: Arc<str>,
    pub release: ReleaseKey,
    /// It gets only what this account may write.
    pub account: String,
    pub objects: Identities,
}

#[derive(Clone, Debug)]
pub enum DeleteReason {
    /// `downstreamResources` are being brought up to date.
    Copying,
    Deploy {
        force: bool,
    },
    Rollback {
        to: u32,
    },
    /// The newest revision is being marked, and its own webhook may be in the way.
    Recovery,
    /// The chart's tests run.
    Test,
    Correction {
        prune: bool,
        force: bool,
    },
    /// The release is proven unwanted.
    Uninstall,
    /// The release is a first install that has failed.
    UndoInstall,
    /// The release is proven unwanted, and its objects are to stay.
    Forget,
    /// The release is uninstalled. `needed` are the copies that others ask for, or `None` if they may need any.
    Remains {
        needed: Option<HashSet<(String, String)>>,
        namespace: bool,
    },
    /// The retention of the object with this UID is over.
    Expiry {
        uid: String,
    },
    /// Retained data is wanted again, so only the note about it goes.
    TakenBack,
    /// The release has no records, and no bundle names it.
    Orphan,
    /// The bundle is proven gone, and has no release left.
    Monitor,
    /// A pull ahead is over. With the namespace of the agent whose Pods and Secrets go.
    Pulled(String),
    /// The agent has registered with this Secret, and has stored its credential.
    Registered(&'static str),
    /// One of the store's Secrets is unused or damaged.
    Store,
}

/// Why an object is up for deletion.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// The release has it now, and will not have it after the change.
    Leaving,
    /// It is found outside a change, with the marks of a release that does not list it.
    Extra,
    /// It cannot be changed as it must, and is to be created anew.
    Replaced,
    /// A webhook of the bundle's lost release, or of one under another name, which refuses the release that replaces it.
    Obstacle,
    /// A hook that has not started, of a deploy that is given up.
    Hook,
    /// A StatefulSet's Pod that Kubernetes would never replace.
    StuckPod,
    /// One of Helm's records.
    Record,
    Copy,
    /// The release's namespace, under `deleteNamespace`.
    Namespace,
    /// Data whose retention is over.
    Retained,
    /// One of the agent's own objects, such as a DriftMonitor or a ledger.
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
    /// What the ledger says of it.
    pub entry: Option<ObjectEntry>,
    pub is_served: bool,
    /// Another bundle gets it, or the next revision writes into it.
    pub is_needed: bool,
    /// The release that its marks name has no records.
    pub is_abandoned: bool,
    /// It is a claim or a volume, or would take one along. True until the cluster has shown otherwise.
    pub holds_data: bool,
    /// It would take along an object whose retention has not ended.
    pub holds_retained: bool,
    /// For a Namespace, the metadata of what is in it and not retained. Absent if that cannot be known.
    pub contents: Option<Vec<Value>>,
}

impl Candidate {
    pub fn new(role: Role, live: Value) -> Self {
        Self {
            role,
            key: ObjectKey::of(&live),
            live: Some(live),
            stored: Value::Null,
            entry: None,
            is_served: true,
            is_needed: false,
            is_abandoned: false,
            holds_data: true,
            holds_retained: false,
            contents: None,
        }
    }

    pub fn uid(&self) -> &str {
        self.live.as_ref().map_or("", Object::uid)
    }

    pub fn provenance(&self) -> Provenance {
        self.entry.as_ref().map(|entry| entry.provenance).unwrap_or_default()
    }

    fn is_newer_than(&self, revision: u32) -> bool {
        self.entry.as_ref().is_some_and(|entry| entry.since > revision)
    }

    /// A StatefulSet that is created anew is deleted without its Pods and claims.
    pub fn leaves_dependents(&self) -> bool {
        self.role == Role::Replaced && self.key.is("apps", "StatefulSet")
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DeleteDecision {
    Delete,
    /// It is noted, and goes when its retention ends.
    Retain,
    /// It was there before the release, so it is marked as kept and forgotten.
    LetGo,
    Keep(Protection),
}

/// Why an object stays.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Protection {
    #[error("nothing allows its deletion")]
    NotAllowed,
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
}

/// One decision for each candidate. They are judged together, since a Namespace takes along what is in it.
pub fn decide(scope: &DeleteScope, candidates: &[Candidate]) -> Vec<DeleteDecision> {
    let mut decisions: Vec<_> = candidates.iter().map(|each| decide_alone(scope, each)).collect();
    let goes = |decision: &DeleteDecision| matches!(decision, DeleteDecision::Delete | DeleteDecision::Retain);
    let (going, staying): (Vec<_>, Vec<_>) = candidates.iter().zip(&decisions).partition(|(_, each)| goes(each));
    let going: HashSet<_> = going.into_iter().map(|(each, _)| each.key.identity()).collect();
    let occupied: HashSet<&str> =
        staying.into_iter().filter(|(each, _)| each.live.is_some()).map(|(each, _)| &*each.key.namespace).collect();
    for (each, decision) in candidates.iter().zip(&mut decisions) {
        if !goes(decision) || !each.key.is("", "Namespace") {
            continue;
        }
        let must_stay = |object: &Value| !going.contains(&ObjectKey::of(object).identity()) && outlives(scope, object);
        if occupied.contains(&*each.key.name) || each.contents.iter().flatten().any(must_stay) {
            *decision = DeleteDecision::Keep(Protection::Occupied);
        }
    }
    decisions
}

/// Whether a candidate that is judged by itself is deleted now.
pub(super) fn may_go(scope: &DeleteScope, candidate: &Candidate) -> bool {
    decide(scope, std::slice::from_ref(candidate)) == [DeleteDecision::Delete]
}

fn decide_alone(scope: &DeleteScope, candidate: &Candidate) -> DeleteDecision {
    use DeleteDecision::{Delete, Keep, LetGo, Retain};
    use DeleteReason as Reason;

    if let Some(protection) = protection(scope, candidate) {
        return Keep(protection);
    }
    let Candidate { role, key, holds_data, .. } = candidate;
    let is_container = desired::is_irreplaceable(key);
    let is_adopted = candidate.provenance() == Provenance::Adopted;
    let must_wait = candidate.holds_retained || (key.is("", "Namespace") && candidate.contents.is_none());
    let has_data = *holds_data || must_wait;
    // Only a removal is final at once. After a deploy, the revision may still fail and want its data back.
    let deletes_data =
        scope.retention.length.is_zero() && matches!(scope.reason, Reason::Uninstall | Reason::Remains { .. });
    let retire = if must_wait || (*holds_data && !deletes_data) { Retain } else { Delete };
    let when = |is_allowed: bool| if is_allowed { Delete } else { Keep(Protection::NotAllowed) };
    match (role, &scope.reason) {
        (Role::Leaving, Reason::Rollback { .. } | Reason::UndoInstall) if is_adopted => LetGo,
        (Role::Leaving, Reason::Deploy { .. } | Reason::Uninstall) if is_adopted && (has_data || is_container) => LetGo,
        (Role::Leaving, Reason::Deploy { .. } | Reason::Uninstall | Reason::UndoInstall) => retire,
        (Role::Namespace, Reason::Remains { namespace: true, .. }) if !is_system_namespace(&key.name) => retire,
        // A CRD takes along instances that others may have made since.
        (Role::Leaving, Reason::Rollback { .. }) if has_data || key.kind == "CustomResourceDefinition" => {
            Keep(Protection::Irreplaceable)
        }
        (Role::Leaving, Reason::Recovery) | (Role::Obstacle, Reason::Deploy { .. }) => {
            when(key.group() == marks::ADMISSION_GROUP && !is_adopted)
        }

        (Role::Replaced | Role::Extra, _) if is_container || (*holds_data && !candidate.leaves_dependents()) => {
            Keep(Protection::Irreplaceable)
        }
        (Role::Replaced, Reason::Deploy { force }) => when(*force || asks_to_be_recreated(candidate)),
        (Role::Leaving | Role::Replaced, Reason::Rollback { to }) => when(candidate.is_newer_than(*to)),
        (Role::Replaced, Reason::Correction { force, .. }) => when(*force),
        (Role::Extra, Reason::Correction { prune, .. }) => when(*prune),
        (Role::Extra, Reason::Orphan) => when(!key.namespace.is_empty()),

        (Role::Retained, Reason::Expiry { .. }) if must_wait => Retain,
        (Role::Retained, Reason::Expiry { uid }) => when(candidate.uid() == uid),
        (Role::Copy, Reason::Copying | Reason::Rollback { .. } | Reason::Remains { .. }) => when(!is_adopted),
        (Role::Hook, Reason::Deploy { .. } | Reason::Test)
        | (Role::StuckPod, Reason::Correction { .. })
        | (
            Role::Record,
            Reason::Deploy { .. } | Reason::Rollback { .. } | Reason::Uninstall | Reason::UndoInstall | Reason::Forget,
        ) => Delete,
        (Role::Own, _) => when(is_own_object(scope, candidate)),
        _ => Keep(Protection::NotAllowed),
    }
}

/// The reasons to keep an object that hold whatever the purpose.
fn protection(scope: &DeleteScope, candidate: &Candidate) -> Option<Protection> {
    let Candidate { role, key, stored, .. } = candidate;
    let live = candidate.live.as_ref().unwrap_or(&Value::Null);
    let is_needed = candidate.is_needed
        || matches!((role, &scope.reason), (Role::Copy, DeleteReason::Remains { needed, .. })
            if needed.as_ref().is_none_or(|needed| needed.contains(&(key.kind.to_lowercase(), key.name.clone()))));
    // A copy has the annotations of its original, which say nothing about the copy.
    let is_kept = !matches!(role, Role::Copy | Role::Own)
        && (desired::is_kept(live) || (*role == Role::Leaving && desired::is_kept(stored)));
    [
        (!candidate.is_served, Protection::Unserved),
        (candidate.live.is_none(), Protection::Absent),
        (!is_ours(scope, candidate, live), Protection::Foreign),
        (is_kept, Protection::Kept),
        (is_needed, Protection::Needed),
        (matches!(scope.reason, DeleteReason::Orphan) && ownership::is_restored(live), Protection::Restored),
    ]
    .into_iter()
    .find_map(|(applies, protection)| applies.then_some(protection))
}

fn is_ours(scope: &DeleteScope, candidate: &Candidate, live: &Value) -> bool {
    let (release, Candidate { key, stored, .. }) = (&scope.release, candidate);
    let holder = ownership::holder(live, release, stored.annotation(marks::SET_ID));
    match (candidate.role, &scope.reason) {
        (Role::Leaving | Role::Extra, _) => {
            // A change of the release's name has handed it to a release that never came to be.
            let is_astray = candidate.is_abandoned && !live.annotation(marks::AGENT).is_empty();
            holder == Holder::Us || (is_astray && ownership::is_of_same_bundle(live, stored))
        }
        (Role::Replaced, _) => matches!(holder, Holder::Us | Holder::UsUnmarked),
        (Role::Obstacle, _) => candidate.entry.is_some(),
        (Role::Hook, _) => was_hook(candidate),
        (Role::StuckPod, _) => key.is("", "Pod"),
        (Role::Record, _) => is_record_of(live, release),
        (Role::Copy, DeleteReason::Copying) => {
            !live.label(marks::COPIED_FOR).is_empty() && key.namespace == release.namespace
        }
        (Role::Copy, _) => {
            live.label(marks::COPIED_FOR) == scope.retention.bundle && key.namespace == release.namespace
        }
        (Role::Namespace, _) => {
            key.is("", "Namespace") && key.name == release.namespace && !matches!(holder, Holder::Other(_))
        }
        // Under `deleteNamespace`, a Namespace has no marks.
        (Role::Retained, _) => holder == Holder::Us || (key.is("", "Namespace") && !matches!(holder, Holder::Other(_))),
        (Role::Own, _) => true,
    }
}

fn is_own_object(scope: &DeleteScope, Candidate { key, live, .. }: &Candidate) -> bool {
    let has_label = |label| live.as_ref().is_some_and(|live| !live.label(label).is_empty());
    match &scope.reason {
        DeleteReason::Monitor => key.kind == "DriftMonitor" && key.name == scope.retention.bundle,
        DeleteReason::Registered(secret) => key.is("", "Secret") && key.name == *secret,
        DeleteReason::Store => key.is("", "Secret") && store::is_store_name(&key.name),
        DeleteReason::Expiry { .. } | DeleteReason::TakenBack => has_label(retained::LABEL),
        DeleteReason::Orphan if key.is("", "ConfigMap") && has_label(journal::LABEL) => true,
        DeleteReason::Pulled(agent) => {
            key.name.starts_with(marks::PULL_PREFIX)
                && live.as_ref().is_some_and(|it| it.label(marks::PULLED_BY) == agent)
        }
        DeleteReason::Copying => has_label(ledger::BACKUP_LABEL),
        DeleteReason::Remains { .. } | DeleteReason::Forget | DeleteReason::Orphan => {
            has_label(ledger::BACKUP_LABEL) || (key.is("", "Secret") && key.name == ledger::secret_name(&scope.release))
        }
        _ => false,
    }
}

/// The hook of an earlier revision that has become an ordinary object was made to be replaced.
fn asks_to_be_recreated(candidate: &Candidate) -> bool {
    candidate.stored.annotation(marks::RECREATE) == "true" || was_hook(candidate)
}

fn was_hook(Candidate { live, stored, .. }: &Candidate) -> bool {
    live.as_ref().is_some_and(|live| !live.annotation(marks::HOOK).is_empty() && ownership::has_same_set(live, stored))
}

/// Whether an object that is not itself a candidate must not go with its Namespace.
fn outlives(scope: &DeleteScope, object: &Value) -> bool {
    // Controllers copy the marks to what they make, and that goes with its owner.
    let is_made = object.items("/metadata/ownerReferences").iter().any(|owner| owner["controller"] == true);
    let is_deployed = !object.annotation(marks::RELEASE_NAME).is_empty() && !is_made;
    let goes_anyway = matches!(scope.reason, DeleteReason::Uninstall | DeleteReason::UndoInstall)
        && is_record_of(object, &scope.release);
    let is_record = object.kind() == "Secret" && object.label("owner") == "helm" && !goes_anyway;
    (desired::is_kept(object) || is_deployed || is_record) && !object.is_terminating()
}

fn is_record_of(secret: &Value, release: &ReleaseKey) -> bool {
    secret.label("owner") == "helm" && (secret.namespace(), secret.label("name")) == (&release.namespace, &release.name)
}

fn is_system_namespace(name: &str) -> bool {
    name == "default" || ["kube-", "fleet-", "cattle-"].iter().any(|prefix| name.starts_with(prefix))
}
