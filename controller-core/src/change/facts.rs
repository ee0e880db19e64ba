//! What a planner may ask about the cluster, and the answers so far.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::refusal::Refusal;
use crate::api::error::ApiError;
use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::object::Object;
use crate::api::retained::Retained;
use crate::plan::patch::Patch;

/// An index is a place among the objects that the transition goes to. No answer changes anything.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Question {
    /// The metadata of an object.
    Metadata(ObjectKey),
    Whole(ObjectKey),
    DryRun {
        index: usize,
        server_side: bool,
    },
    /// Whether the live object could be replaced whole.
    CanReplace(usize),
    /// Whether an autoscaler, on the cluster or among the new objects, scales it.
    IsAutoscaled(usize),
    /// Whether an earlier run of this hook is still at work.
    HookRuns(usize),
    /// Whether Helm could write a record of the release now.
    RecordWrite(ReleaseKey),
    /// What would take a claim or a volume along, in this namespace or, if that is empty, anywhere.
    Data(String),
    /// What is in a namespace.
    Contents(String),
    HasRecords(ReleaseKey),
    /// Whether another release has records in this one's namespace.
    SharesNamespace(ReleaseKey),
    MayWrite {
        account: String,
        key: ObjectKey,
    },
    /// Whether a Pod mounts the claim, or a claim is bound to the volume.
    IsInUse(ObjectKey),
    Retained,
}

pub enum Fact {
    Object(Found),
    DryRun(DryRunResult),
    Flag(bool),
    Data(DataHolders),
    /// Absent if an API group that stores objects cannot be listed.
    Contents(Option<Vec<Value>>),
    Retained(Vec<Retained>),
}

#[derive(Clone, Debug, Default)]
pub struct Found {
    pub is_served: bool,
    pub live: Option<Value>,
}

pub enum DryRunResult {
    Accepted,
    /// Only without these empty keys, which a client-side write would have dropped.
    WithoutNulls(Vec<String>),
    /// A server-side apply cannot take it, although it is valid.
    ClientSideOnly,
    /// A default or an old edit is in the way, and one of these patches to the live object clears it.
    Obstructed {
        narrow: Option<Patch>,
        whole: Patch,
    },
    /// It is valid, but the live object cannot be changed into it.
    Immutable(ApiError),
    Refused(ApiError),
}

/// The claims and volumes, their owners, and their owners' owners.
#[derive(Debug, Default)]
pub struct DataHolders {
    pub uids: BTreeSet<String>,
    pub namespaces: BTreeSet<String>,
    /// The names of the CRDs that define their kinds.
    pub crds: BTreeSet<String>,
}

impl DataHolders {
    pub fn include(&self, key: &ObjectKey, live: &Value) -> bool {
        is_data(key)
            || self.uids.contains(live.uid())
            || (key.is("", "Namespace") && self.namespaces.contains(&key.name))
            || (key.kind == "CustomResourceDefinition" && self.crds.contains(&key.name))
    }
}

pub fn is_data(key: &ObjectKey) -> bool {
    key.is("", "PersistentVolumeClaim") || key.is("", "PersistentVolume")
}

/// Why a planner has returned no plan.
#[derive(Debug)]
pub enum Halt {
    Ask(BTreeSet<Question>),
    Refuse(Refusal),
}

impl From<Refusal> for Halt {
    fn from(refusal: Refusal) -> Self {
        Self::Refuse(refusal)
    }
}

#[derive(Default)]
pub struct Facts(BTreeMap<Question, Fact>);

impl Facts {
    pub fn add(&mut self, question: Question, fact: Fact) {
        self.0.insert(question, fact);
    }

    /// Asks for many facts at once, so that they can be fetched side by side.
    pub fn require(&self, questions: impl IntoIterator<Item = Question>) -> Result<(), Halt> {
        let open: BTreeSet<_> = questions.into_iter().filter(|each| !self.0.contains_key(each)).collect();
        if open.is_empty() { Ok(()) } else { Err(Halt::Ask(open)) }
    }

    fn get<'a, T>(&'a self, question: Question, pick: impl FnOnce(&'a Fact) -> Option<T>) -> Result<T, Halt> {
        self.0.get(&question).and_then(pick).ok_or_else(|| Halt::Ask([question].into()))
    }

    fn object(&self, question: Question) -> Result<&Found, Halt> {
        self.get(question, |fact| if let Fact::Object(found) = fact { Some(found) } else { None })
    }

    pub fn found(&self, key: &ObjectKey) -> Result<&Found, Halt> {
        self.object(Question::Metadata(key.clone()))
    }

    pub fn metadata(&self, key: &ObjectKey) -> Result<Option<&Value>, Halt> {
        Ok(self.found(key)?.live.as_ref())
    }

    pub fn whole(&self, key: &ObjectKey) -> Result<Option<&Value>, Halt> {
        Ok(self.object(Question::Whole(key.clone()))?.live.as_ref())
    }

    /// For `DryRun` and `RecordWrite`.
    pub fn dry_run(&self, question: Question) -> Result<&DryRunResult, Halt> {
        self.get(question, |fact| if let Fact::DryRun(result) = fact { Some(result) } else { None })
    }

    /// For the questions that begin with "whether".
    pub fn is(&self, question: Question) -> Result<bool, Halt> {
        self.get(question, |fact| if let Fact::Flag(flag) = fact { Some(*flag) } else { None })
    }

    pub fn data(&self, namespace: &str) -> Result<&DataHolders, Halt> {
        self.get(Question::Data(namespace.into()), |fact| if let Fact::Data(all) = fact { Some(all) } else { None })
    }

    pub fn contents(&self, namespace: &str) -> Result<Option<&[Value]>, Halt> {
        let question = Question::Contents(namespace.into());
        self.get(question, |fact| if let Fact::Contents(all) = fact { Some(all.as_deref()) } else { None })
    }

    pub fn retained(&self) -> Result<&[Retained], Halt> {
        self.get(Question::Retained, |fact| if let Fact::Retained(all) = fact { Some(&all[..]) } else { None })
    }
}
