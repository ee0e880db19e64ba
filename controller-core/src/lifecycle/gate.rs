//! The one gate for deletion.
//!
//! Only the lifecycle can issue a [`DeleteRequest`], and only that yields a [`Clearance`], by the rules in
//! [`crate::change::deletion`]. Every DELETE takes one of its [`Deletion`]s, and every run of Helm that can delete takes
//! the whole. Both have the type of their purpose, so a clearance for a test cannot start an uninstall. A preview has
//! a plan and no request, so it can delete nothing.

use std::collections::{BTreeMap, HashSet};
use std::marker::PhantomData;

use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::change::deletion::{self, Candidate, DeleteDecision, DeleteReason, DeleteScope, NewOwner, RetentionTerms};
use crate::change::steps::ChangePlan;

pub trait Purpose {
    fn reason(self) -> DeleteReason;
}

/// See [`DeleteReason`] for the meaning of each.
pub mod purpose {
    use super::{DeleteReason, HashSet, Purpose};

    #[derive(Clone, Debug)]
    pub struct Copying;

    #[derive(Clone, Debug)]
    pub struct Deploy {
        pub force: bool,
    }

    #[derive(Clone, Debug)]
    pub struct Rollback {
        pub to: u32,
    }

    #[derive(Clone, Debug)]
    pub struct Recovery;

    #[derive(Clone, Debug)]
    pub struct Test;

    #[derive(Clone, Debug)]
    pub struct Correction {
        pub prune: bool,
        pub force: bool,
    }

    #[derive(Clone, Debug)]
    pub enum Uninstall {
        Unwanted,
        FailedInstall,
    }

    #[derive(Clone, Debug)]
    pub struct Forget;

    /// Single objects that no run of Helm is concerned with.
    #[derive(Clone, Debug)]
    pub enum Cleanup {
        Remains { needed: Option<HashSet<(String, String)>>, namespace: bool },
        Expiry { uid: String },
        TakenBack,
        Orphan,
        Monitor,
        Pulled(String),
        Registered(&'static str),
        Store,
    }

    macro_rules! reasons {
        ($($purpose:ty: $($pattern:pat => $reason:expr),+;)+) => {$(
            impl Purpose for $purpose {
                fn reason(self) -> DeleteReason {
                    match self { $($pattern => $reason),+ }
                }
            }
        )+};
    }

    reasons! {
        Copying: Self => DeleteReason::Copying;
        Deploy: Self { force } => DeleteReason::Deploy { force };
        Rollback: Self { to } => DeleteReason::Rollback { to };
        Recovery: Self => DeleteReason::Recovery;
        Test: Self => DeleteReason::Test;
        Correction: Self { prune, force } => DeleteReason::Correction { prune, force };
        Uninstall: Self::Unwanted => DeleteReason::Uninstall, Self::FailedInstall => DeleteReason::UndoInstall;
        Forget: Self => DeleteReason::Forget;
        Cleanup:
            Self::Remains { needed, namespace } => DeleteReason::Remains { needed, namespace },
            Self::Expiry { uid } => DeleteReason::Expiry { uid },
            Self::TakenBack => DeleteReason::TakenBack,
            Self::Orphan => DeleteReason::Orphan,
            Self::Monitor => DeleteReason::Monitor,
            Self::Store => DeleteReason::Store,
            Self::Pulled(agent) => DeleteReason::Pulled(agent),
            Self::Registered(secret) => DeleteReason::Registered(secret);
    }
}

/// The lifecycle's word that objects of one release may go, for the purpose `P`.
#[derive(Clone, Debug)]
pub struct DeleteRequest<P> {
    scope: Box<DeleteScope>,
    purpose: PhantomData<P>,
}

impl<P: Purpose> DeleteRequest<P> {
    pub(super) fn new(release: &ReleaseKey, purpose: P, retention: RetentionTerms) -> Self {
        let scope =
            DeleteScope { release: release.clone(), reason: purpose.reason(), new_owners: Vec::new(), retention };
        Self { scope: Box::new(scope), purpose: PhantomData }
    }
}

impl DeleteRequest<purpose::Cleanup> {
    /// The store's Secrets, which bundles share.
    pub fn for_store() -> Self {
        Self::new(&ReleaseKey::default(), purpose::Cleanup::Store, RetentionTerms::default())
    }

    /// The Pods and Secrets by which this agent pulls images, which belong to no release.
    pub fn for_pulls(agent_namespace: &str) -> Self {
        Self::new(&ReleaseKey::default(), purpose::Cleanup::Pulled(agent_namespace.into()), RetentionTerms::default())
    }

    /// The bootstrap Secret, once it is used.
    pub fn for_registration(secret: &'static str) -> Self {
        Self::new(&ReleaseKey::default(), purpose::Cleanup::Registered(secret), RetentionTerms::default())
    }
}

/// A planner has gone against the rules, so nothing of its plan is done.
#[derive(Debug, thiserror::Error)]
#[error("the plan would delete {0}, which the rules for deletion do not allow; this is a bug in the agent")]
pub struct NotCleared(ObjectKey);

impl<P> DeleteRequest<P> {
    pub(super) fn with_new_owners(mut self, new_owners: Vec<NewOwner>) -> Self {
        self.scope.new_owners = new_owners;
        self
    }

    pub fn scope(&self) -> &DeleteScope {
        &self.scope
    }

    pub fn release(&self) -> &ReleaseKey {
        &self.scope.release
    }

    /// Those of `candidates` that may go.
    pub fn clear(&self, candidates: Vec<Candidate>) -> Clearance<P> {
        let decisions = deletion::decide(&self.scope, &candidates);
        let going = candidates.into_iter().zip(decisions).filter(|(_, decision)| *decision == DeleteDecision::Delete);
        let deletions: Vec<_> = going.map(|(candidate, _)| Deletion(candidate)).collect();
        let places = deletions.iter().enumerate().map(|(place, each)| (each.key.clone(), place)).collect();
        Clearance { release: self.scope.release.clone(), deletions, places, purpose: PhantomData }
    }

    /// Judges the plan's candidates anew, under this request.
    pub fn clear_plan(&self, plan: &ChangePlan) -> Result<Clearance<P>, NotCleared> {
        let clearance = self.clear(plan.decisions.iter().map(|(candidate, _)| candidate.clone()).collect());
        plan.deletions().try_for_each(|key| clearance.deletion(key).map(drop))?;
        Ok(clearance)
    }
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
pub struct Clearance<P> {
    release: ReleaseKey,
    deletions: Vec<Deletion>,
    places: BTreeMap<ObjectKey, usize>,
    purpose: PhantomData<P>,
}

impl<P> Clearance<P> {
    pub fn release(&self) -> &ReleaseKey {
        &self.release
    }

    pub fn deletions(&self) -> &[Deletion] {
        &self.deletions
    }

    pub fn deletion(&self, key: &ObjectKey) -> Result<&Deletion, NotCleared> {
        self.places.get(key).map(|place| &self.deletions[*place]).ok_or_else(|| NotCleared(key.clone()))
    }
}
