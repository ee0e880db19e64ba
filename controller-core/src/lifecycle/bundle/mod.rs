//! One bundle's machines, the order in which they advance, and which of them hears what.

mod carry_over;
mod intake;
mod rename;

use std::time::Duration;

use super::context::{Context, MachineSignal};
use super::deploy::{DeployMachine, DeployMessage};
use super::effect::{Effect, JobId, Order};
use super::event::{Answer, Notice, Report};
use super::examine::{ExamineMachine, ExamineMessage, Siblings};
use super::journal::Reason;
use super::orders::{OrderMachine, OrderMessage, OrderSources};
use super::prepare::{PrepareMachine, PrepareMessage};
use super::proof::{ProofMachine, ProofMessage};
use super::rebuild::{RebuildMachine, RebuildMessage};
use super::remedy::{RemedyMachine, RemedyMessage};
use super::removal::{RemovalMachine, RemovalMessage};
use super::reports::{ReportMachine, ReportMessage, ReportSources, Standing};
use super::retention;
use super::shared::{BundleMessage, RunMode};
use super::store::{StoreMachine, StoreMessage};
use super::time::{Moment, Now};
use super::verify::{VerifyMachine, VerifyMessage, VerifyStage};
use super::view::BundleView;
use crate::detect::finding::Remediation;

/// None of this needs to survive a restart: the DriftMonitor and Helm's records hold what does.
#[derive(Debug, Default)]
pub(super) struct Machines {
    orders: OrderMachine,
    proof: ProofMachine,
    deploy: DeployMachine,
    verify: VerifyMachine,
    remedy: RemedyMachine,
    removal: RemovalMachine,
    examine: ExamineMachine,
    prepare: PrepareMachine,
    store: StoreMachine,
    rebuild: RebuildMachine,
    reports: ReportMachine,
    timer: Option<Moment>,
}

impl Machines {
    pub fn standing(&self) -> Standing {
        self.reports.standing()
    }

    pub fn rest(&mut self) -> bool {
        self.reports.rest()
    }

    pub fn monitor_uid(&self) -> Option<&str> {
        self.reports.monitor_uid()
    }

    pub fn is_rolling_out(&self, view: &BundleView, now: Now) -> bool {
        let is_verifying = |stage: &VerifyStage| !matches!(stage, VerifyStage::Overdue | VerifyStage::TestFailed(_));
        self.deploy.job().is_some()
            || self.remedy.job().is_some()
            || self.prepare.is_checking_images()
            || self.verify.stage().is_some_and(is_verifying)
            || view.on_probation(now).is_some()
            || (view.is_wanted() && !view.is_examined())
    }
}

/// One bundle, for the length of one step.
pub(super) struct Bundle<'a, 'c> {
    pub machines: &'a mut Machines,
    pub view: &'a mut BundleView,
    pub cx: &'a mut Context<'c>,
}

impl Bundle<'_, '_> {
    /// Starts all that is due. Returns whether the bundle is still of any concern.
    pub fn advance(&mut self) -> bool {
        if self.cx.shared.mode == RunMode::Starting {
            return true;
        }
        self.advance_intake();
        self.orders(OrderMessage::Advance);
        self.machines.proof.step(&ProofMessage::Advance, self.view, self.cx);
        self.verify(VerifyMessage::Advance { is_helm_running: self.machines.deploy.helm_run().is_some() });
        // Whoever needs the release's lock comes before the next correction, or a fight could keep it out.
        self.remedy(RemedyMessage::Advance { is_deploy_waiting: self.machines.deploy.job().is_some() });
        // Under another release name, no lock would keep a rebuild that has begun from writing over the new version.
        if self.machines.deploy.job().is_some() || !self.machines.rebuild.is_running_helm() {
            self.deploy(DeployMessage::Advance);
        }
        self.rebuild(RebuildMessage::Advance);
        self.removal(RemovalMessage::Advance);
        self.return_to_running_release();
        self.examine(ExamineMessage::Advance);
        let is_busy = self.machines.deploy.job().is_some() || self.machines.remedy.job().is_some();
        self.prepare(PrepareMessage::Advance { is_busy });
        self.store(StoreMessage::Advance { is_busy: is_busy || self.machines.prepare.is_at_work() });
        // Again, since the others may have got to where an order can be decided, or has been carried out.
        self.orders(OrderMessage::Advance);
        self.reports(ReportMessage::Advance);

        let name = self.view.name().clone();
        if self.machines.reports.is_finished()
            && self.machines.examine.job().is_none()
            && self.machines.store.is_finished(self.view)
        {
            self.unregister_releases();
            self.cx.emit(Effect::Unwatch(name));
            return false;
        }
        if let Some(at) = self.cx.timer().filter(|at| self.machines.timer != Some(*at)) {
            self.cx.emit(Effect::Timer(name, at));
            self.machines.timer = Some(at);
        }
        true
    }

    /// Hands a worker's report to the machine that started its job.
    pub fn reported(&mut self, job: &JobId, report: Report) {
        let machines = &*self.machines;
        let is_from = |current: Option<&JobId>| current == Some(job);
        match report {
            Report::Notice(notice) => return self.noticed(job, notice),
            Report::Examine(report) if is_from(machines.examine.job()) => {
                return self.examine(ExamineMessage::Worker(report));
            }
            Report::StatusWritten(result) if is_from(machines.reports.status_job()) => {
                return self.reports(ReportMessage::StatusWritten(result));
            }
            Report::MonitorWritten(result) if is_from(machines.reports.monitor_job()) => {
                return self.reports(ReportMessage::MonitorWritten(result));
            }
            Report::ControlsWritten(result) if is_from(machines.orders.job()) => {
                return self.orders(OrderMessage::Written(result));
            }
            Report::Store(report) if machines.store.has_job(job) => return self.store(StoreMessage::Worker(report)),
            Report::Deploy(report) if is_from(machines.rebuild.job()) => self.rebuild(RebuildMessage::Worker(report)),
            Report::Deploy(report) if is_from(machines.deploy.job()) => self.deploy(DeployMessage::Worker(report)),
            Report::Remedy(report) if is_from(machines.remedy.job()) => self.remedy(RemedyMessage::Worker(report)),
            Report::Removal(report) if machines.removal.has_job(job) => {
                self.removal(RemovalMessage::Worker(job, report));
            }
            Report::Prepare(report) if machines.prepare.has_job(job) => {
                self.prepare(PrepareMessage::Worker(job, report));
            }
            Report::Proved(Ok(Answer::ProvenGone)) if is_from(machines.proof.job()) => self.proven_gone(),
            Report::Proved(_) if is_from(machines.proof.job()) => {
                self.machines.proof.step(&ProofMessage::Unproven, self.view, self.cx);
            }
            _ if self.has_job(job) => self.cx.shared.reject_report(job),
            // The job was given up meanwhile, and its worker may be waiting for an order.
            late if !late.is_last() => self.cx.shared.order(job, Order::Stop),
            _ => {}
        }
        self.reports(ReportMessage::Outdated);
    }

    fn has_job(&self, job: &JobId) -> bool {
        let Machines { proof, deploy, remedy, removal, examine, prepare, reports, .. } = &*self.machines;
        let single = [proof.job(), deploy.job(), remedy.job(), examine.job(), self.machines.orders.job()];
        single.contains(&Some(job))
            || [reports.status_job(), reports.monitor_job()].contains(&Some(job))
            || prepare.has_job(job)
            || removal.has_job(job)
            || self.machines.store.has_job(job)
            || self.machines.rebuild.job() == Some(job)
    }

    fn noticed(&mut self, job: &JobId, notice: Notice) {
        let is_deploy = self.machines.deploy.job() == Some(job);
        let is_preparing = self.machines.prepare.has_job(job);
        match notice {
            Notice::Transferred(new_owner) => self.cx.tell(&new_owner, BundleMessage::Redeploy),
            Notice::Retained(retained) if !retained.is_empty() => {
                self.cx.retry_failing();
                self.cx.record(Reason::Retained, retention::describe(&retained), 0);
                self.deliver_signals();
            }
            Notice::Waiting(Some(wait)) if is_deploy => self.deploy(DeployMessage::HelmWaits(wait)),
            Notice::Slow if is_deploy => self.deploy(DeployMessage::Slow),
            Notice::Rehearsed(result) if is_preparing => self.prepare(PrepareMessage::Rehearsed(result)),
            Notice::Pulling(images) if is_preparing => self.prepare(PrepareMessage::Pulling(images)),
            Notice::Retained(_) | Notice::Waiting(_) | Notice::Slow | Notice::Rehearsed(_) | Notice::Pulling(_) => {}
        }
    }

    pub fn hear(&mut self, message: BundleMessage) {
        match message {
            BundleMessage::Recheck => self.deploy(DeployMessage::Recheck),
            BundleMessage::Retry => {
                self.deploy(DeployMessage::RetryNow);
                self.prepare(PrepareMessage::InputsChanged);
            }
            BundleMessage::Redeploy => {
                self.deploy(DeployMessage::Redeploy(Remediation::Redeploy));
                self.deploy(DeployMessage::RetryNow);
            }
            BundleMessage::Found(release) => self.removal(RemovalMessage::Found(release)),
        }
    }

    /// The one place where a machine's signal becomes a message to another.
    fn deliver(&mut self, signal: MachineSignal) {
        match signal {
            MachineSignal::Examine => self.examine(ExamineMessage::Due),
            MachineSignal::ExamineThoroughly => self.examine(ExamineMessage::Doubted),
            MachineSignal::Deployed { has_run_helm } => self.examine(ExamineMessage::Deployed { has_run_helm }),
            MachineSignal::SyncAnswered(answer) => self.examine(ExamineMessage::SyncAnswered(answer)),
            MachineSignal::RevisionsChanged => self.deploy(DeployMessage::RevisionsChanged),
            MachineSignal::Redeploy(remediation) => self.deploy(DeployMessage::Redeploy(remediation)),
            MachineSignal::SyncByDeploy(id) => self.deploy(DeployMessage::Sync(id)),
            MachineSignal::InstallUndone { message, has_returned } => {
                self.deploy(DeployMessage::InstallUndone { message, has_returned });
            }
            MachineSignal::RunFailed { revision, cause } => self.verify(VerifyMessage::RunFailed { revision, cause }),
            MachineSignal::TestsEnded { revision, failure } => {
                self.verify(VerifyMessage::TestsEnded { revision, failure });
            }
            MachineSignal::Record(entry) => self.reports(ReportMessage::Record(entry)),
            MachineSignal::Report => self.reports(ReportMessage::Outdated),
            MachineSignal::Remember(within) => self.reports(ReportMessage::MonitorOutdated(within)),
            MachineSignal::Examined { is_urgent } => self.reports(ReportMessage::Examined { is_urgent }),
            MachineSignal::OrdersTaken => {
                self.deploy(DeployMessage::Recheck);
                self.examine(ExamineMessage::Due);
                // The two may have advanced already in this step.
                self.cx.wake_at(self.cx.now.after(Duration::from_millis(1)));
            }
            MachineSignal::HoldingsChanged => self.holdings_changed(),
            MachineSignal::ImagesChecked => self.deploy(DeployMessage::Recheck),
            MachineSignal::Rename => self.rename(),
            MachineSignal::MonitorDeleted => self.monitor_deleted(),
        }
    }

    fn deliver_signals(&mut self) {
        while let Some(signal) = self.cx.next_signal() {
            self.deliver(signal);
        }
    }

    fn orders(&mut self, message: OrderMessage) {
        let Machines { orders, deploy, verify, remedy, examine, .. } = &mut *self.machines;
        orders.step(message, self.view, OrderSources { deploy, verify, remedy, examine }, self.cx);
        self.deliver_signals();
    }

    pub fn deploy(&mut self, message: DeployMessage) {
        self.machines.deploy.step(message, self.view, &self.machines.verify, self.cx);
        self.deliver_signals();
    }

    pub fn verify(&mut self, message: VerifyMessage) {
        self.machines.verify.step(message, self.view, self.cx);
        self.deliver_signals();
    }

    fn remedy(&mut self, message: RemedyMessage) {
        self.machines.remedy.step(message, self.view, &self.machines.verify, self.cx);
        self.deliver_signals();
    }

    fn removal(&mut self, message: RemovalMessage<'_>) {
        self.machines.removal.step(message, self.view, self.cx);
        self.deliver_signals();
    }

    pub fn examine(&mut self, message: ExamineMessage) {
        let Machines { examine, deploy, verify, remedy, .. } = &mut *self.machines;
        examine.step(message, self.view, Siblings { deploy, verify, remedy }, self.cx);
        self.deliver_signals();
    }

    pub fn store(&mut self, message: StoreMessage) {
        self.machines.store.step(message, self.view, &self.machines.deploy, self.cx);
        self.deliver_signals();
    }

    fn rebuild(&mut self, message: RebuildMessage) {
        self.machines.rebuild.step(message, self.view, self.machines.deploy.phase(), self.cx);
        self.deliver_signals();
    }

    fn prepare(&mut self, message: PrepareMessage<'_>) {
        self.machines.prepare.step(message, self.view, self.machines.deploy.phase(), self.cx);
        self.deliver_signals();
    }

    pub fn reports(&mut self, message: ReportMessage) {
        let Machines { reports, deploy, verify, remedy, removal, examine, prepare, rebuild, orders, .. } =
            &mut *self.machines;
        let sources = ReportSources { deploy, verify, remedy, removal, examine, prepare, rebuild, orders };
        reports.step(message, self.view, sources, self.cx);
        self.deliver_signals();
    }
}
