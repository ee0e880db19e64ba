//! Putting one object right, with no Helm, no revision and no hook. `cluster` acts as the bundle's account.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::error::DeployError;
use super::inquiry::Inquiry;
use super::{execution, handover};
use crate::api::error::ApiError;
use crate::api::ledger::Provenance;
use crate::api::marks;
use crate::api::object::Object;
use crate::change::deletion::{Candidate, DeleteDecision, Protection, Role};
use crate::change::remains;
use crate::change::transition::Transition;
use crate::cluster::downstream::Downstream;
use crate::detect::objects::ComparedObject;
use crate::lifecycle::gate::{Clearance, DeleteRequest, purpose};
use crate::plan::compare::{self, Comparison};
use crate::plan::ownership::Holder;
use crate::plan::patch::Patch;

/// For an object whose status is being written all the time.
const CONFLICT_RETRIES: usize = 5;
const DELETION_PATIENCE: Duration = Duration::from_secs(5);

type Request = DeleteRequest<purpose::Correction>;

#[derive(Debug, thiserror::Error)]
pub enum CorrectionError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("an immutable field differs, and only correctDrift.force lets the object be recreated: {0}")]
    NeedsForce(ApiError),
    #[error(
        "an immutable field differs, and an object that holds data, is to be kept or is not ours is never recreated: {0}"
    )]
    Irreplaceable(ApiError),
    #[error("it is not deleted, since {0}")]
    Protected(Protection),
    /// Why the agent leaves its own Deployment as it is.
    #[error("{0}")]
    Withheld(String),
}

pub struct Correction<'a> {
    pub cluster: &'a Downstream,
    pub subject: ComparedObject<'a>,
    pub server_side: bool,
    pub dry_run: bool,
}

#[derive(Default)]
pub struct Corrected {
    /// The object as it is now.
    pub live: Option<Value>,
    /// What the write changed; `None` for a new object, or if the server found nothing to change.
    pub undone: Option<Comparison>,
    /// `live` is the server's answer to the patch.
    pub is_answer: bool,
}

impl Correction<'_> {
    pub async fn create(&self) -> Result<Corrected, CorrectionError> {
        Ok(Corrected { live: Some(self.apply(self.subject.desired).await?), ..Corrected::default() })
    }

    pub async fn patch(&self, seen: &Value, request: &Request) -> Result<Corrected, CorrectionError> {
        let key = &self.subject.observed.key;
        let mut live = seen.clone();
        let mut conflicts = 0;
        loop {
            let Some(comparison) = self.subject.compare(&live, false).filter(|_| !live.is_terminating()) else {
                return Ok(Corrected { live: Some(live), ..Corrected::default() });
            };
            self.note_adoption(&live).await?;
            match self.send(&live, &comparison).await {
                Ok(written) => {
                    let undone = comparison.confirmed_by(&written, &live);
                    self.settle(&written).await;
                    return Ok(Corrected { live: Some(written), undone, is_answer: true });
                }
                Err(error) if (error.is_conflict() || error.code() == 404) && conflicts < CONFLICT_RETRIES => {
                    conflicts += 1;
                    match self.cluster.as_account(None).read(key).await? {
                        Some(newer) => live = newer,
                        None => return Ok(Corrected::default()),
                    }
                }
                Err(error) if error.is_immutable() => {
                    return Ok(Corrected {
                        live: Some(self.recreate(&live, error, request).await?),
                        undone: Some(comparison),
                        is_answer: false,
                    });
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Deletes an extra object, unless it has changed since it was `seen`.
    pub async fn prune(&self, seen: &Value, request: &Request) -> Result<Corrected, CorrectionError> {
        let cleared = self.clear(Candidate::new(Role::Extra, seen.clone()), request).await?;
        let clearance = cleared.map_err(CorrectionError::Protected)?;
        self.cluster.delete_all(&clearance, self.dry_run).await?;
        Ok(Corrected::default())
    }

    async fn clear(
        &self,
        candidate: Candidate,
        request: &Request,
    ) -> Result<Result<Clearance<purpose::Correction>, Protection>, ApiError> {
        let inquiry = Inquiry { cluster: self.cluster, transition: &Transition::default() };
        let decisions =
            match inquiry.plan(|facts| remains::plan_single(request.scope(), candidate.clone(), facts)).await {
                Ok(plan) => plan.decisions,
                Err(DeployError::Cluster { error, .. }) => return Err(error),
                Err(_) => Vec::new(),
            };
        Ok(match decisions.into_iter().next() {
            Some((candidate, DeleteDecision::Delete)) => Ok(request.clear(vec![candidate])),
            Some((_, DeleteDecision::Keep(protection))) => Err(protection),
            _ => Err(Protection::NotAllowed),
        })
    }

    /// The patch gives the release's marks to an object that someone else has made, so the ledger must remember that.
    async fn note_adoption(&self, live: &Value) -> Result<(), ApiError> {
        if self.dry_run || self.subject.holder(live) != Holder::Nobody {
            return Ok(());
        }
        let key = &self.subject.observed.key;
        let amended = self.cluster.amend_ledger(&self.subject.wanted.spec.release, |ledger| {
            let entries = ledger.objects.iter_mut().filter(|entry| entry.key.identity() == key.identity());
            entries.for_each(|entry| entry.provenance = Provenance::Adopted);
        });
        amended.await
    }

    /// Sends the narrow patch, and the wide one if the server finds that invalid.
    pub async fn send(&self, live: &Value, narrow: &Comparison) -> Result<Value, ApiError> {
        let url =
            self.cluster.url(&self.subject.observed.key).await?.by(marks::CORRECTION_MANAGER).dry_run(self.dry_run);
        let refusal = match self.cluster.merge(&url, Patch::between(live, &narrow.target, self.dry_run).body()).await {
            Err(error) if error.is_invalid() && !error.is_immutable() => error,
            answer => return answer,
        };
        let Some(wide) = self.subject.compare(live, true).filter(|wide| wide.target != narrow.target) else {
            return Err(refusal);
        };
        let answer = self.cluster.merge(&url, Patch::between(live, &wide.target, self.dry_run).body()).await;
        answer.map_err(|error| if error.is_invalid() { refusal } else { error })
    }

    /// A failure here loses nothing: the next upgrade does the same first.
    async fn settle(&self, written: &Value) {
        if self.server_side && !self.dry_run {
            let _ =
                handover::consolidate(self.cluster, &self.subject.observed.key, written, self.subject.desired).await;
        }
    }

    async fn recreate(&self, live: &Value, refusal: ApiError, request: &Request) -> Result<Value, CorrectionError> {
        let key = &self.subject.observed.key;
        let candidate =
            Candidate { stored: self.subject.desired.clone(), ..Candidate::new(Role::Replaced, live.clone()) };
        let clearance = match self.clear(candidate, request).await? {
            Ok(clearance) => clearance,
            Err(Protection::NotAllowed) => return Err(CorrectionError::NeedsForce(refusal)),
            Err(_) => return Err(CorrectionError::Irreplaceable(refusal)),
        };
        let mut object = self.subject.desired.clone();
        // Ignored and autoscaled fields carry over, where a plain pointer names them.
        for pattern in self.subject.rules().paths {
            let pointer = pattern.pointer();
            if object.pointer(&pointer).is_some() || pointer.starts_with("/spec/") || pointer.starts_with("/data/") {
                live.pointer(&pointer)
                    .into_iter()
                    .for_each(|value| compare::put(&mut object, &pointer, Some(value.clone())));
            }
        }
        // The server validates and admits before it notices the name, so a conflict proves that the new object would do.
        let kind = self.cluster.kind(&key.api_version, &key.kind).await?;
        match self.cluster.create(&kind.all(&key.namespace).by(marks::HELM_MANAGER).dry_run(true), &object).await {
            Err(error) if !error.is_conflict() && !error.is_taken() => {
                return Err(error.into());
            }
            _ if self.dry_run => return Ok(object),
            _ => {}
        }
        self.cluster.delete_all(&clearance, false).await?;
        if execution::is_gone_by(self.cluster, key, live.uid(), Instant::now() + DELETION_PATIENCE).await? {
            return Ok(self.apply(&object).await?);
        }
        // A finalizer holds it. Its deletion will be seen, and put right, as any other.
        Ok(self.cluster.as_account(None).get(&kind.one(&key.namespace, &key.name)).await?)
    }

    /// Creates the object as Helm would: an apply refuses some of what a client-side release may hold.
    async fn apply(&self, object: &Value) -> Result<Value, ApiError> {
        if !self.server_side {
            let key = &self.subject.observed.key;
            let url = self.cluster.kind(&key.api_version, &key.kind).await?.all(&key.namespace);
            return self.cluster.create(&url.by(marks::HELM_MANAGER).dry_run(self.dry_run), object).await;
        }
        self.cluster
            .apply(
                self.cluster.url(&self.subject.observed.key).await?.by(marks::HELM_MANAGER).dry_run(self.dry_run),
                object,
            )
            .await
    }
}
