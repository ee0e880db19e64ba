//! The workers that deploy and undo. They call the real planner in the order in which the real workers do.

use std::sync::Arc;

use serde_json::Value;

use super::api_server::ModelExecution;
use super::cluster::{AGENT, ReadRelease, StoredRecord, declared};
use super::manager::{Flaw, Offer, Version};
use super::runtime::World;
use super::workers::{Ending, Worker};
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::keys::ReleaseKey;
use crate::api::ledger::Ledger;
use crate::api::revision::{Origin, Phase, Predecessor, Revision, Verdict};
use crate::change::copies::Copies;
use crate::change::deletion::{DeleteReason, DeleteScope, RetentionTerms};
use crate::change::deploy::{self, DeployChange, Occasion};
use crate::change::method::Method;
use crate::change::refusal::Fault;
use crate::change::rollback::RollbackChange;
use crate::change::transition::{Action, Transition};
use crate::change::{Change, Round, history, recovery};
use crate::lifecycle::Claim;
use crate::lifecycle::effect::{Mark, Order, Preparation, Rendering, Undo};
use crate::lifecycle::event::{
    DeployOutcome, DeployReport, Failure, Images, Notice, Outcome, PrepareReport, RemedyReport, Resolved,
};
use crate::lifecycle::gate::{DeleteRequest, purpose};

pub fn copies_of(change: Change<'_>) -> Copies<'_> {
    Copies { scope: change.scope, ledger: change.ledger, agent_namespace: AGENT }
}

fn transition_to(version: &Version, read: &ReadRelease) -> Transition {
    let base = history::base(&read.revisions);
    let action = if base.is_some() { Action::Upgrade } else { Action::Install };
    Transition::new(
        action,
        &version.release,
        read.objects(base),
        declared(&version.objects),
        history::is_sound(&read.revisions),
    )
}

fn away_from(read: &ReadRelease, revision: Option<&Revision>) -> Transition {
    Transition::new(Action::Rollback, &read.ledger.release, read.objects(revision), Vec::new(), false)
}

fn planner<'a>(
    change: Change<'a>,
    version: &Version,
    origin: &'a Origin,
    relatives: &'a [Ledger],
    round: Round,
) -> DeployChange<'a> {
    DeployChange {
        change,
        origin,
        method: Method::ServerSide,
        takes_ownership: version.takes_ownership,
        relatives,
        chart_crds: &[],
        upgrades_crds: false,
        round,
        occasion: Occasion::Deploy,
    }
}

impl Worker {
    pub async fn read(&self, release: &ReleaseKey) -> Ending<ReadRelease> {
        self.request(|world| world.cluster.read(release)).await
    }

    pub async fn deploy(&self, deployment: &BundleDeployment, is_rebuild: bool) -> Ending<DeployOutcome> {
        let version = &self.world().versions[&deployment.spec.deployment_id].clone();
        // Only its copy has to be fetched so early.
        let original = if version.has_copy { self.supply(version, !is_rebuild).await? } else { 0 };
        let (hash, originals) = self.inputs(version, original).await?;
        let (account, none) = (version.account, &Transition::default());
        let resolved = Resolved { versions: vec![hash.clone()], hash, are_outdated: false };
        match self.ask(DeployReport::Resolved(resolved)).await {
            Order::Fetch => {}
            Order::Copy(request) => {
                let read = &mut self.read(&version.release).await?;
                let mut copier = ModelExecution { worker: self, request: &request, account, read };
                copier
                    .perform(none, |change, facts| {
                        copies_of(change).plan_writing(&originals, version.keep_resources, None, facts)
                    })
                    .await?;
                return Ok(DeployOutcome::Copied);
            }
            _ => return Ok(DeployOutcome::Stopped),
        }
        self.supply(version, !is_rebuild).await?;
        let Order::Read = self.ask(DeployReport::Fetched).await else { return Ok(DeployOutcome::Stopped) };
        let read = &mut self.read(&version.release).await?;
        let Order::Render(mut rendering) = self.ask(DeployReport::Read(read.revisions.clone().into())).await else {
            return Ok(DeployOutcome::Stopped);
        };
        if is_rebuild {
            rendering.adopt(&Offer::desired(version, deployment));
        }
        self.world().keep(&self.job.bundle, version, deployment.spec.downstream_resources_generation, original);
        let (request, number) = (&rendering.copying.clone(), history::next_number(&read.revisions));
        let mut copier = ModelExecution { worker: self, request, account, read };
        let write = |change: Change<'_>, facts: &_| {
            copies_of(change).plan_writing(&originals, version.keep_resources, Some((number, change.history)), facts)
        };
        copier.perform(none, write).await?;
        let ending = self.apply(version, *rendering, read).await;
        if ending.as_ref().is_err_and(|failure| failure.fault == Fault::Bundle) {
            let mut copier = ModelExecution { worker: self, request, account, read };
            copier.perform(none, |change, facts| copies_of(change).plan_restoring(number - 1, facts)).await?;
        }
        ending
    }

    async fn relatives(&self, rendering: &mut Rendering) -> Ending<Vec<Ledger>> {
        let (stamp, mut ledgers) = (rendering.origin.stamp.as_mut().unwrap(), Vec::new());
        for release in &rendering.former {
            let former = self.read(release).await?;
            stamp.note_predecessor(release, history::last_good(&former.revisions), &rendering.rollout);
            ledgers.push(former.ledger);
        }
        Ok(ledgers)
    }

    async fn apply(
        &self,
        version: &Arc<Version>,
        mut rendering: Rendering,
        read: &mut ReadRelease,
    ) -> Ending<DeployOutcome> {
        let relatives = &self.relatives(&mut rendering).await?;
        let (release, transition, mut origin) = (&version.release, &transition_to(version, read), rendering.origin);
        if rendering.only_if_changed && transition.before == transition.after {
            return Ok(DeployOutcome::Unchanged);
        }
        let claim = Claim::new(release, transition.footprint(&read.ledger));
        let Order::Deploy(request) = self.ask(DeployReport::Claims(claim)).await else {
            return Ok(DeployOutcome::Stopped);
        };
        let number = history::next_number(&read.revisions);
        let mut execution = ModelExecution { worker: self, request: &request, account: version.account, read };
        let mut plan = execution
            .plan(transition, |change, facts| planner(change, version, &origin, relatives, Round::First).plan(facts))
            .await?;
        if plan.continues {
            execution.carry_out(&plan).await?;
        }
        if plan.continues || plan.helm.as_ref().is_some_and(|helm| helm.adopts) {
            origin.stamp.as_mut().unwrap().forgo_uninstall();
            plan = execution
                .plan(transition, |change, facts| {
                    planner(change, version, &origin, relatives, Round::Settled).plan(facts)
                })
                .await?;
        }
        let phase = if transition.action == Action::Upgrade { Phase::PendingUpgrade } else { Phase::PendingInstall };
        let revision = Revision {
            number,
            phase,
            manifest_hash: version.id.clone(),
            origin: Some(origin.clone()),
            server_side: true,
            ..Revision::default()
        };
        let mut record = StoredRecord {
            revision,
            version: version.clone(),
            objects: Arc::default(),
            shown: Arc::default(),
            digests: Arc::default(),
            is_forged: false,
        };
        record.set_objects(version.objects.clone());
        let hook = version.flaw.filter(|flaw| matches!(flaw, Flaw::HookFails | Flaw::HookBlocked));
        let ending = match execution.carry_out(&plan).await {
            Ok(_) => self.run_helm(release, version.account, record, hook).await,
            Err(failure) => Err(failure),
        };
        if matches!(ending, Ok(Outcome::Done)) {
            self.report(Notice::Retained(plan.retained().cloned().collect()));
            if plan.helm.is_some_and(|helm| helm.prunes) {
                let _ = execution.perform(transition, deploy::plan_pruning).await;
            }
            let is_upgrade = transition.action == Action::Upgrade;
            return Ok(if is_upgrade { DeployOutcome::Upgraded } else { DeployOutcome::Installed });
        }
        let _ = execution.perform(transition, |change, facts| recovery::plan_restoring(change, number, facts)).await;
        if ending.as_ref().is_err_and(|failure| failure.fault == Fault::Transient) {
            let occasion = Occasion::Diagnosis { hooks_have_run: true };
            let diagnose = |change: Change<'_>, facts: &_| {
                DeployChange { occasion, ..planner(change, version, &origin, relatives, Round::Settled) }.plan(facts)
            };
            execution.plan(transition, diagnose).await?;
        }
        ending.map(|_| DeployOutcome::Stopped)
    }

    /// The model has no Pods, so the images are there unless a request fails.
    pub async fn prepare(&self, order: &Preparation) -> PrepareReport {
        if order.is_urgent && !matches!(self.ask(PrepareReport::Queued).await, Order::Read) {
            return PrepareReport::Ended { rehearsed: Ok(Outcome::Stopped), images: None };
        }
        let spec = &order.deployment.spec;
        let id = if order.is_staged { &spec.staged_deployment_id } else { &spec.deployment_id };
        let rehearsed = self.rehearse(id, &order.deployment).await;
        let images = match self.read(&order.deployment.release()).await {
            Ok(_) => Images::Present(String::new()),
            Err(failure) => Images::Missing(failure.message),
        };
        self.world().books.sites.pulled.extend((order.is_urgent && images.are_present()).then(|| id.clone()));
        PrepareReport::Ended { rehearsed, images: order.pulls.then_some(images) }
    }

    async fn rehearse(&self, id: &str, deployment: &BundleDeployment) -> Ending {
        let version = &self.world().versions[id].clone();
        let original = self.supply(version, true).await?;
        self.world().keep(&self.job.bundle, version, deployment.spec.downstream_resources_generation, original);
        let read = &self.read(&version.release).await?;
        let (reason, retention) = (DeleteReason::Deploy { force: version.force }, RetentionTerms::default());
        let scope = &DeleteScope { release: version.release.clone(), reason, new_owners: Vec::new(), retention };
        let (transition, origin) = (&transition_to(version, read), &Origin::default());
        let change = Change { scope, transition, history: &read.revisions, ledger: &read.ledger };
        let preview = DeployChange {
            occasion: Occasion::Preview { lacks_namespace: false },
            ..planner(change, version, origin, &[], Round::First)
        };
        self.plan(transition, version.account, |facts| preview.plan(facts)).await.map(|_| Outcome::Done)
    }

    pub async fn remediate(&self, release: &ReleaseKey, account: &str) -> Ending {
        let read = &mut self.read(release).await?;
        match self.ask(RemedyReport::Read(read.revisions.clone().into())).await {
            Order::Mark(mark, request) => {
                self.mark(&mark, ModelExecution { worker: self, request: &request, account, read }).await
            }
            Order::Undo(Undo::Rollback(to)) => {
                let transition = &rollback_transition(read, to);
                let claim = Claim::new(release, transition.footprint(&read.ledger));
                let Order::Rollback(request) = self.ask(RemedyReport::Claims(claim)).await else {
                    return Ok(Outcome::Stopped);
                };
                self.roll_back(transition, to, &[], ModelExecution { worker: self, request: &request, account, read })
                    .await
            }
            Order::Undo(Undo::Uninstall) => {
                let claim = Claim::to_delete(super::removals::transition(read).footprint(&read.ledger).departing);
                let Order::UndoInstall(request) = self.ask(RemedyReport::Claims(claim)).await else {
                    return Ok(Outcome::Stopped);
                };
                self.world().check_undoing_of_install(&read.records);
                self.uninstall(ModelExecution { worker: self, request: &request, account, read })
                    .await
                    .map(|()| Outcome::Done)
            }
            Order::Undo(Undo::Return(predecessor)) => self.return_to(&predecessor, account, read).await,
            Order::Test(_) => {
                let begin = |world: &mut World| {
                    world.books.begin_work(&self.job, release);
                    // Tests write none of the release's objects.
                    world.books.note_waiting(&self.job);
                };
                self.request(begin).await?;
                let fails = read.records.last().is_some_and(|newest| newest.version.flaw == Some(Flaw::TestFails));
                if fails { Err(Failure::new(Fault::Workload, "the test failed")) } else { Ok(Outcome::Done) }
            }
            _ => Ok(Outcome::Stopped),
        }
    }

    async fn mark(&self, mark: &Mark, mut execution: ModelExecution<'_, purpose::Recovery>) -> Ending {
        let (newest, release) = (execution.read.revisions.last().unwrap().clone(), execution.request.release());
        if *mark == Mark::Interrupted && !newest.rollback {
            let running = &away_from(execution.read, history::base(&execution.read.revisions));
            let _ = execution
                .perform(running, |change, facts| recovery::plan_restoring(change, newest.number, facts))
                .await;
        }
        if mark.failure().is_some() {
            execution.read.ledger.mark_failed(&newest);
            self.request(|world| {
                world.cluster.ledgers.insert(release.clone(), Arc::new(execution.read.ledger.clone()))
            })
            .await?;
        }
        self.write_mark(release, mark).await
    }

    async fn write_mark(&self, release: &ReleaseKey, mark: &Mark) -> Ending {
        let rewrite = |StoredRecord { revision, .. }: &mut StoredRecord| {
            if *mark != Mark::Verdict(Verdict::Passed) {
                revision.phase = Phase::Failed;
            }
            match mark {
                Mark::Verdict(verdict) => revision.verdict = Some(verdict.clone()),
                Mark::TurnedDown(cause) => {
                    (revision.verdict, revision.is_turned_down) = (Some(Verdict::Failed(cause.clone())), true);
                }
                Mark::Interrupted => {}
            }
        };
        self.request(|world| {
            world.check_mark(&self.job, release, mark);
            let passed_at = (*mark == Mark::Verdict(Verdict::Passed)).then(|| world.wall());
            world.edit_newest(release, |record| {
                rewrite(record);
                record.revision.passed_at = passed_at;
            });
            Outcome::Done
        })
        .await
    }

    async fn roll_back(
        &self,
        transition: &Transition,
        to: u32,
        relatives: &[Ledger],
        mut execution: ModelExecution<'_, purpose::Rollback>,
    ) -> Ending {
        let mut plan = execution
            .plan(transition, |change, facts| RollbackChange { change, to, relatives, round: Round::First }.plan(facts))
            .await?;
        if plan.continues {
            execution.carry_out(&plan).await?;
            plan = execution
                .plan(transition, |change, facts| {
                    RollbackChange { change, to, relatives, round: Round::Settled }.plan(facts)
                })
                .await?;
        }
        execution.perform(transition, |change, facts| copies_of(change).plan_restoring(to, facts)).await?;
        execution.carry_out(&plan).await?;
        let (release, number) = (&transition.release, history::next_number(&execution.read.revisions));
        let mut record =
            self.world().cluster.records(release).iter().find(|record| record.revision.number == to).unwrap().clone();
        record.revision = Revision {
            number,
            phase: Phase::PendingRollback,
            rollback: true,
            looks_restored: false,
            ..record.revision
        };
        let ending = self.run_helm(release, execution.account, record, None).await?;
        self.world().check_rollback(&self.job.bundle, release, to);
        Ok(ending)
    }

    async fn return_to(&self, predecessor: &Predecessor, account: &str, read: &mut ReadRelease) -> Ending {
        let mut former = self.read(&predecessor.release).await?;
        if former.revisions.last().is_some_and(|newest| newest.phase.is_unfinished()) {
            self.write_mark(&predecessor.release, &Mark::Interrupted).await?;
            former = self.read(&predecessor.release).await?;
        }
        let transition = &rollback_transition(&former, predecessor.revision);
        let mut footprint = transition.footprint(&former.ledger);
        footprint.departing.extend(super::removals::transition(read).footprint(&read.ledger).departing);
        let claim = Claim::new(&predecessor.release, footprint);
        let Order::Return(order) = self.ask(RemedyReport::Claims(claim)).await else { return Ok(Outcome::Stopped) };
        let failed = &away_from(read, read.revisions.last());
        let mut unblocker = ModelExecution { worker: self, request: &order.recovery, account, read };
        unblocker.perform(failed, |change, facts| recovery::plan_unblocking(change, None, facts)).await?;
        let request: &DeleteRequest<_> = &order.rollback;
        ModelExecution { worker: self, request, account, read }
            .perform(failed, |change, facts| copies_of(change).plan_restoring(0, facts))
            .await?;
        let execution = ModelExecution { worker: self, request, account, read: &mut former };
        self.roll_back(transition, predecessor.revision, std::slice::from_ref(&read.ledger), execution).await?;
        self.uninstall(ModelExecution { worker: self, request: &order.uninstall, account, read })
            .await
            .map(|()| Outcome::Done)
    }
}

fn rollback_transition(read: &ReadRelease, to: u32) -> Transition {
    let (before, after) = (read.objects(history::undone(&read.revisions)), read.objects(read.revision(to)));
    Transition::new(Action::Rollback, &read.ledger.release, before, after, false)
}

impl World {
    /// The hash of a version's inputs with this `content` of its copy, and the originals of its copies.
    pub fn inputs_of(&self, bundle: &str, version: &Version, content: u64) -> (String, Vec<Value>) {
        let values = self.cluster.values.get(bundle).filter(|_| version.has_values);
        let original = version.has_copy.then(|| super::manager::secret(bundle, content));
        (format!("{values:?} {:?}", version.has_copy.then_some(content)), original.into_iter().collect())
    }
}
