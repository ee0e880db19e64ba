//! The workers that uninstall, sweep, and end a retention. They call the real planner as the real workers do.

use std::sync::Arc;

use serde_json::Value;

use super::api_server::ModelExecution;
use super::changes::copies_of;
use super::cluster::ReadRelease;
use super::runtime::World;
use super::workers::{Ending, Worker};
use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::ledger::{Ledger, RecordDigests, RevisionEntry};
use crate::api::marks;
use crate::api::object::Object;
use crate::api::retained::{RemovalChoice, Retained};
use crate::api::revision::Trust;
use crate::bundle::post_render;
use crate::change::deletion::{Candidate, DeleteReason, Role};
use crate::change::transition::{Action, Transition};
use crate::change::uninstall::UninstallChange;
use crate::change::{history, remains};
use crate::lifecycle::Claim;
use crate::lifecycle::effect::{Order, Removal, Stray};
use crate::lifecycle::event::{Answer, Notice, Outcome, RemovalReport, RemovalSurvey, RetentionReport, SweepReport};
use crate::lifecycle::gate::purpose;

pub fn transition(read: &ReadRelease) -> Transition {
    let before = history::installed(&read.revisions).flat_map(|revision| read.objects(Some(revision))).collect();
    Transition::new(Action::Uninstall, &read.ledger.release, before, Vec::new(), false)
}

impl World {
    pub fn copies(&self) -> Vec<Value> {
        let bodies = self.cluster.objects.values().map(|object| &object.body);
        bodies.filter(|body| !body.label(marks::COPIED_FOR).is_empty()).cloned().collect()
    }

    /// Enters the release into the ledger as it is found.
    fn inherit(&mut self, release: &ReleaseKey) {
        let mut ledger = self.cluster.read(release).ledger;
        for (place, record) in self.cluster.records(release).iter().enumerate() {
            let keys = record.objects.iter().map(ObjectKey::of).collect();
            ledger.inherit(
                RevisionEntry::new(&record.revision, RecordDigests::clone(&record.digests)),
                keys,
                place == 0,
            );
        }
        self.cluster.ledgers.insert(release.clone(), Arc::new(ledger));
    }
}

impl Worker {
    pub async fn uninstall(&self, mut execution: ModelExecution<'_, purpose::Uninstall>) -> Ending<()> {
        let transition = &transition(execution.read);
        let planner = |change: crate::change::Change<'_>, facts: &_| {
            UninstallChange { change, has_pre_delete_hooks: false, is_tenant: false }.plan(facts)
        };
        let plan = execution.perform(transition, planner).await?;
        self.report(Notice::Retained(plan.retained().cloned().collect()));
        if plan.helm.is_some() { self.run_helm_uninstall(&transition.release).await } else { Ok(()) }
    }

    pub async fn remove(&self, release: &ReleaseKey) -> Ending {
        let mut read = self.read(release).await?;
        let claim = Claim::to_delete(transition(&read).footprint(&read.ledger).departing);
        let survey = RemovalSurvey { revisions: read.revisions.clone(), claim, ..RemovalSurvey::default() };
        let Order::Prove = self.ask(RemovalReport::Surveyed(survey)).await else { return Ok(Outcome::Stopped) };
        let answer = self.prove(&self.job.bundle).await?;
        let Order::Remove(order) = self.ask(RemovalReport::Answered(answer)).await else { return Ok(Outcome::Stopped) };
        if !read.revisions.is_empty() && read.revisions.iter().all(|each| each.trust == Trust::Unknown) {
            self.request(|world| world.inherit(release)).await?;
            read = self.read(release).await?;
        }
        let (account, read, none) = (&*order.account, &mut read, &Transition::default());
        match &order.removal {
            Removal::Uninstall(request) => {
                self.uninstall(ModelExecution { worker: self, request, account, read }).await?;
            }
            Removal::Forget(request) => {
                let emptied = Ledger { objects: Vec::new(), copies: Vec::new(), ..read.ledger.clone() };
                let mut execution = ModelExecution { worker: self, request, account, read };
                execution.perform(none, |change, facts| copies_of(change).plan_keeping(facts)).await?;
                let disown = |world: &mut World| {
                    let own = world.cluster.objects.values_mut().filter(|each| each.holder() == *release);
                    own.for_each(|each| post_render::drop_agent_mark(&mut each.body));
                    world.cluster.ledgers.insert(release.clone(), Arc::new(emptied));
                };
                self.request(disown).await?;
                self.delete_records(release).await?;
                execution.perform(none, |change, facts| copies_of(change).plan_closing(facts)).await?;
            }
        }
        let Order::Clean(request) = self.ask(RemovalReport::Uninstalled).await else { return Ok(Outcome::Stopped) };
        let found = self.request(|world| world.copies()).await?;
        let mut execution = ModelExecution { worker: self, request: &request, account, read };
        execution.perform(none, |change, _| Ok(copies_of(change).plan_removal(&found))).await?;
        execution.perform(none, |change, facts| copies_of(change).plan_closing(facts)).await.map(|_| Outcome::Done)
    }

    pub async fn sweep(&self, stray: &Stray) -> Ending {
        let (mut read, report) = match stray {
            Stray::Orphan { release, .. } | Stray::Ledger(release) => {
                let read = self.read(release).await?;
                let report = SweepReport::Checked { is_unowned: read.revisions.is_empty() };
                (read, report)
            }
            Stray::Journal(_) => unreachable!("the model keeps no journals"),
            Stray::Copy { bundle, .. } => (
                ReadRelease::default(),
                SweepReport::Checked { is_unowned: matches!(self.prove(bundle).await?, Answer::ProvenGone) },
            ),
        };
        let Order::Clean(request) = self.ask(report).await else { return Ok(Outcome::Stopped) };
        let mut execution = ModelExecution { worker: self, request: &request, account: "", read: &mut read };
        let none = &Transition::default();
        let performed = execution.perform(none, |change, facts| match stray {
            Stray::Orphan { live, .. } => {
                remains::plan_single(change.scope, Candidate::new(Role::Extra, live.clone()), facts)
            }
            Stray::Journal(_) => unreachable!("the model keeps no journals"),
            Stray::Ledger(_) => copies_of(change).plan_closing(facts),
            Stray::Copy { live, .. } => Ok(copies_of(change).plan_removal(std::slice::from_ref(live))),
        });
        performed.await.map(|_| Outcome::Done)
    }

    pub async fn end_retention(&self, retained: &Retained) -> Ending {
        let claim = Claim::to_delete([retained.object.to_identity()].into());
        let Order::Clean(request) = self.ask(RetentionReport::Claims(claim)).await else { return Ok(Outcome::Stopped) };
        if matches!(request.scope().reason, DeleteReason::Expiry { .. }) {
            if !self.request(|world| world.retained().contains(retained)).await? {
                return Ok(Outcome::Stopped);
            }
            let account = if retained.choice == Some(RemovalChoice::Confirm) { "" } else { &retained.account };
            let mut execution =
                ModelExecution { worker: self, request: &request, account, read: &mut ReadRelease::default() };
            execution
                .perform(&Transition::default(), |change, facts| remains::plan_expiry(change.scope, retained, facts))
                .await?;
        }
        let note = request.clear(vec![Candidate::new(Role::Own, retained.note.clone())]);
        self.request(|world| world.delete(&note.deletions()[0], self, &retained.release)).await??;
        Ok(Outcome::Done)
    }
}
