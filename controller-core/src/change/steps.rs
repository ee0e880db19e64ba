//! What a planner returns.

use std::sync::Arc;

use serde_json::Value;

use super::deletion::{Candidate, DeleteDecision};
use super::method::Method;
use super::transition::Declared;
use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::ledger::Ledger;
use crate::api::retained::Retained;

#[derive(Debug, Default)]
pub struct ChangePlan {
    /// In order, and before Helm.
    pub steps: Vec<Step>,
    /// Absent if Helm has nothing to do, or not yet.
    pub helm: Option<HelmRun>,
    /// The change is not complete, and is to be planned again from what these steps leave.
    pub continues: bool,
    /// Every object that was up for deletion, and what becomes of it.
    pub decisions: Vec<(Candidate, DeleteDecision)>,
}

#[derive(Debug, Default)]
pub struct HelmRun {
    pub method: Method,
    /// The objects that Helm gets in another form than they were rendered in, by their places.
    pub amended: Vec<(usize, Value)>,
    /// What its record lists and Helm will delete.
    pub deletes: Vec<ObjectKey>,
    /// For an install: some object was there before, so a failure cannot be undone by an uninstall.
    pub adopts: bool,
    /// For an upgrade: some objects go afterwards, by [`super::deploy::plan_pruning`].
    pub prunes: bool,
}

#[derive(Debug)]
pub enum Step {
    WriteLedger(Box<Ledger>),
    /// Apply an object ahead of Helm.
    Apply(Declared),
    /// Create an object as Helm had made it.
    Create(Declared),
    /// Wait until the API server serves the kind of this object.
    AwaitKind(ObjectKey),
    /// Mark the object as part of a release. `bundle` is told, if it is not the one that makes the change.
    Transfer {
        key: ObjectKey,
        uid: String,
        to: ReleaseKey,
        bundle: Option<Arc<str>>,
    },
    /// Mark the object as kept.
    LetGo {
        key: ObjectKey,
        uid: String,
    },
    Retain(Box<Retained>),
    /// Make Helm the one owner of the fields that `applied` declares.
    TakeFields {
        key: ObjectKey,
        live: Value,
        applied: Value,
    },
    /// Give `replicas` a second owner, so that the count stays when Helm stops setting it.
    ShareReplicas(ObjectKey),
    /// Patch away the default or the old edit that is in the way of the object at this place.
    ClearTheWay {
        index: usize,
        method: Method,
    },
    Delete(ObjectKey),
    /// Wait until the object with this UID is gone.
    AwaitDeletion {
        key: ObjectKey,
        uid: String,
    },
    /// Change what Helm will read in one of its records.
    RewriteRecord {
        revision: u32,
        listing: Listing,
    },
    /// Write a copy of one of `downstreamResources`.
    WriteCopy {
        copy: Value,
        exists: bool,
    },
    /// Check that the API server would take a new copy, before the old one is deleted.
    TryCopy(Value),
    /// Store this object, which holds what a copy held, in the agent's namespace.
    BackUpCopy(Value),
}

/// The objects that Helm is to find in a record's manifest. Helm deletes whatever one lists, whoever owns it by now.
#[derive(Debug)]
pub enum Listing {
    /// The record still gives the agent its true objects.
    Shown(Vec<Value>),
    /// These become the revision's true objects, of which Helm sees the `shown`.
    Replaced { objects: Vec<Value>, shown: Vec<Value> },
    /// The record is cut down to these, and marked as one that the agent is removing.
    ForUninstall(Vec<ObjectKey>),
}

impl ChangePlan {
    /// What is deleted by the agent or by Helm.
    pub fn deletions(&self) -> impl Iterator<Item = &ObjectKey> {
        let own = self.steps.iter().filter_map(|step| if let Step::Delete(key) = step { Some(key) } else { None });
        own.chain(self.helm.iter().flat_map(|run| &run.deletes))
    }

    pub fn retained(&self) -> impl Iterator<Item = &Retained> {
        self.steps.iter().filter_map(|step| if let Step::Retain(each) = step { Some(&**each) } else { None })
    }

    /// Whether a Helm that has started would have read a record that changes.
    pub fn rewrites_records(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::RewriteRecord { .. }))
    }
}
