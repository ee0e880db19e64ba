//! Carries out the steps of a plan. It decides nothing.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::dry_run::DryRun;
use super::error::DeployError;
use super::handover;
use super::inquiry::{self, Inquiry};
use super::session::Session;
use crate::api::error::ApiError;
use crate::api::keys::ObjectKey;
use crate::api::ledger::Ledger;
use crate::api::marks;
use crate::api::object::Object;
use crate::change::facts::{DryRunResult, Facts, Halt};
use crate::change::method::Method;
use crate::change::steps::{ChangePlan, Step};
use crate::change::transition::{Declared, Transition};
use crate::change::{Change, Round};
use crate::cluster::downstream::Downstream;
use crate::cluster::releases::History;
use crate::lifecycle::event::Notice;
use crate::lifecycle::gate::{Clearance, DeleteRequest};
use crate::plan::desired;

const POLL: Duration = Duration::from_millis(100);
/// For a new CRD to be served.
const KIND_PATIENCE: Duration = Duration::from_secs(30);
/// For the finalizers of all objects of one plan. The next attempt goes on waiting.
const DELETION_PATIENCE: Duration = Duration::from_secs(10);
/// The API server takes a moment to use a CRD's new schema, or to forget a webhook.
const SETTLING_PAUSES: [Duration; 8] = [Duration::from_millis(750); 8];

/// One change to one release, from its first plan to its last.
pub struct Execution<'a, P> {
    /// Acts as the bundle's account.
    cluster: &'a Downstream,
    request: &'a DeleteRequest<P>,
    history: &'a History,
    /// As it is stored now.
    pub ledger: Ledger,
}

impl<'a, P> Execution<'a, P> {
    pub fn new(cluster: &'a Downstream, request: &'a DeleteRequest<P>, history: &'a History) -> Self {
        Self { cluster, request, history, ledger: history.ledger.clone() }
    }

    pub async fn plan<T>(
        &self,
        transition: &Transition,
        planner: impl Fn(Change<'_>, &Facts) -> Result<T, Halt>,
    ) -> Result<T, DeployError> {
        let history = &self.history.revisions();
        let change = Change { scope: self.request.scope(), transition, history, ledger: &self.ledger };
        Inquiry { cluster: self.cluster, transition }.plan(|facts| planner(change, facts)).await
    }

    /// Plans again after steps that the API server needs a moment to follow.
    pub async fn plan_settled(
        &self,
        transition: &Transition,
        planner: impl Fn(Change<'_>, Round, &Facts) -> Result<ChangePlan, Halt>,
    ) -> Result<ChangePlan, DeployError> {
        for pause in SETTLING_PAUSES {
            match self.plan(transition, |change, facts| planner(change, Round::Settling, facts)).await {
                Err(DeployError::Refused(_)) => sleep(pause).await,
                result => return result,
            }
        }
        self.plan(transition, |change, facts| planner(change, Round::Settled, facts)).await
    }

    /// Plans and carries out a change in which Helm has no part.
    pub async fn perform(
        &mut self,
        transition: &Transition,
        session: &Session,
        planner: impl Fn(Change<'_>, &Facts) -> Result<ChangePlan, Halt>,
    ) -> Result<ChangePlan, DeployError> {
        loop {
            let plan = self.plan(transition, &planner).await?;
            self.carry_out(&plan, transition, session).await?;
            if !plan.continues {
                return Ok(plan);
            }
        }
    }

    /// Returns the clearance for the run of Helm that follows.
    pub async fn carry_out(
        &mut self,
        plan: &ChangePlan,
        transition: &Transition,
        session: &Session,
    ) -> Result<Clearance<P>, DeployError> {
        let clearance = self.request.clear_plan(plan)?;
        let mut deadline = None;
        for step in &plan.steps {
            match step {
                Step::WriteLedger(ledger) if **ledger == self.ledger => {}
                Step::WriteLedger(ledger) => {
                    self.cluster.write_ledger(ledger).await.map_err(DeployError::during("write the ledger"))?;
                    self.ledger.clone_from(ledger);
                }
                Step::RewriteRecord { revision, listing } => {
                    let absent = || DeployError::Unmet(format!("Helm no longer has revision {revision}"));
                    let secret = self.history.get(*revision).ok_or_else(absent)?.listing(listing).await?;
                    self.cluster.write_record(&secret).await.map_err(DeployError::during("use Helm's storage"))?;
                }
                Step::Delete(key) => {
                    let deletion = clearance.deletion(key)?;
                    // What the agent keeps in its own namespace is beyond a tenant's rights.
                    let is_own = deletion.role == crate::change::deletion::Role::Own;
                    let account = if is_own { &self.cluster.as_account(None) } else { self.cluster };
                    let deleted = account.delete_one(deletion, false).await;
                    deleted.map_err(DeployError::during(format!("delete {key}")))?;
                }
                Step::AwaitDeletion { key, uid } => {
                    let deadline = *deadline.get_or_insert_with(|| Instant::now() + DELETION_PATIENCE);
                    if !is_gone_by(self.cluster, key, uid, deadline)
                        .await
                        .map_err(DeployError::during(format!("read {key}")))?
                    {
                        return Err(DeployError::Unmet(format!("{key} is still being deleted: a finalizer holds it")));
                    }
                }
                Step::AwaitKind(key) => self.await_kind(key).await?,
                Step::Transfer { bundle: Some(bundle), .. } => {
                    self.write(step, transition).await?;
                    session.notify(Notice::Transferred(bundle.clone()));
                }
                _ => self.write(step, transition).await?,
            }
        }
        Ok(clearance)
    }

    /// The steps that are plain writes.
    async fn write(&self, step: &Step, transition: &Transition) -> Result<(), DeployError> {
        let cluster = self.cluster;
        let (what, result) = match step {
            Step::Apply(Declared { key, body }) => {
                let apply =
                    async { cluster.apply(cluster.url(key).await?.by(marks::HELM_MANAGER), body).await.map(drop) };
                (format!("apply {key}"), apply.await)
            }
            Step::Create(Declared { key, body }) => {
                (format!("put back {key}"), self.create(key, body, marks::HELM_MANAGER, false).await)
            }
            Step::Transfer { key, uid, to, .. } => {
                let mut patch = json!({"metadata": {"uid": uid}});
                desired::mark_as_part_of(&mut patch, to);
                (format!("hand {key} to the release {to}"), self.patch(key, &patch, marks::HELM_MANAGER).await)
            }
            Step::LetGo { key, uid } => {
                let patch = json!({"metadata": {"uid": uid, "annotations": {marks::RESOURCE_POLICY: "keep"}}});
                (format!("mark {key} as kept"), self.patch(key, &patch, marks::OWN_MANAGER).await)
            }
            Step::Retain(note) => (format!("retain {}", note.object), cluster.put_own(&note.to_config_map()).await),
            Step::TakeFields { key, live, applied } => {
                (format!("take over the fields of {key}"), handover::consolidate(cluster, key, live, applied).await)
            }
            Step::ShareReplicas(key) => {
                (format!("take over the fields of {key}"), handover::share_replicas(cluster, key).await)
            }
            Step::ClearTheWay { index, method } => (
                format!("clear the way for {}", transition.after[*index].key),
                self.clear_the_way(transition, *index, *method).await,
            ),
            Step::BackUpCopy(backup) => ("store the earlier content of a copy".into(), cluster.put_own(backup).await),
            Step::TryCopy(copy) | Step::WriteCopy { copy, .. } => {
                let what = format!("copy the {} {} into {}", copy.kind(), copy.name(), copy.namespace());
                (what, self.write_copy(step, copy).await)
            }
            Step::WriteLedger(_)
            | Step::RewriteRecord { .. }
            | Step::Delete(_)
            | Step::AwaitDeletion { .. }
            | Step::AwaitKind(_) => {
                return Ok(());
            }
        };
        result.map_err(DeployError::during(what))
    }

    async fn patch(&self, key: &ObjectKey, patch: &Value, manager: &str) -> Result<(), ApiError> {
        self.cluster.merge(&self.cluster.url(key).await?.by(manager), patch).await.map(drop)
    }

    async fn create(&self, key: &ObjectKey, object: &Value, manager: &str, dry_run: bool) -> Result<(), ApiError> {
        let url = self.cluster.kind(&key.api_version, &key.kind).await?.all(&key.namespace);
        self.cluster.create(&url.by(manager).dry_run(dry_run), object).await.map(drop)
    }

    async fn write_copy(&self, step: &Step, copy: &Value) -> Result<(), ApiError> {
        let key = &ObjectKey::of(copy);
        match step {
            Step::WriteCopy { exists: true, .. } => {
                self.cluster.replace(&self.cluster.url(key).await?.by(marks::OWN_MANAGER), copy).await.map(drop)
            }
            Step::WriteCopy { .. } => self.create(key, copy, marks::OWN_MANAGER, false).await,
            // The server validates and admits before it notices the name, so a conflict proves that it would do.
            _ => self
                .create(key, copy, marks::OWN_MANAGER, true)
                .await
                .or_else(|error| if error.is_conflict() { Ok(()) } else { Err(error) }),
        }
    }

    /// Taking over the object's fields may have been enough. If the narrow patch is not, the whole one is.
    async fn clear_the_way(&self, transition: &Transition, index: usize, method: Method) -> Result<(), ApiError> {
        let (key, server_side) = (&transition.after[index].key, method == Method::ServerSide);
        for is_first in [true, false] {
            let result = DryRun::of(self.cluster, transition, index).ask(server_side).await;
            let DryRunResult::Obstructed { narrow, whole } = result else { break };
            let url = self.cluster.url(key).await?.by(marks::HELM_MANAGER);
            let written = self.cluster.merge(&url, narrow.filter(|_| is_first).unwrap_or(whole).body()).await?;
            if server_side {
                handover::consolidate(self.cluster, key, &written, &transition.applied(index)).await?;
            }
        }
        Ok(())
    }

    async fn await_kind(&self, key: &ObjectKey) -> Result<(), DeployError> {
        let deadline = Instant::now() + KIND_PATIENCE;
        loop {
            self.cluster.forget_kind(&key.api_version, &key.kind);
            let kind = self.cluster.served_kind(&key.api_version, &key.kind).await;
            if kind.map_err(DeployError::during(format!("look up the kind {}", key.kind)))?.is_some() {
                return Ok(());
            }
            if Instant::now() > deadline {
                let kind = format!("{} in {}", key.kind, key.api_version);
                return Err(DeployError::Unmet(format!("the bundle's CRD does not serve the kind {kind}")));
            }
            sleep(POLL).await;
        }
    }
}

/// Tells of the data that a change has retained, once that change has come about.
pub fn announce_retained(plan: &ChangePlan, session: &Session) {
    session.notify(Notice::Retained(plan.retained().cloned().collect()));
}

pub async fn is_gone_by(cluster: &Downstream, key: &ObjectKey, uid: &str, deadline: Instant) -> Result<bool, ApiError> {
    while inquiry::find(&cluster.as_account(None), key, false).await?.live.is_some_and(|live| live.uid() == uid) {
        if Instant::now() > deadline {
            return Ok(false);
        }
        sleep(POLL).await;
    }
    Ok(true)
}
