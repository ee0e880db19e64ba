//! Takes the hub's orders. Each becomes the annotations that the same command would have written on site, so from there
//! on the two are one mechanism.

mod decide;
#[cfg(test)]
mod tests;

use super::context::{Context, MachineSignal};
use super::deploy::DeployMachine;
use super::effect::{ControlWrite, Job, JobId};
use super::event::Failure;
use super::examine::ExamineMachine;
use super::journal::{JournalEntry, Reason};
use super::remedy::RemedyMachine;
use super::time::Due;
use super::verify::VerifyMachine;
use super::view::{BundleView, IncomingOrders};
use crate::api::caller::Control;
use crate::api::drift_monitor::SyncReport;
use crate::api::order::{HubOrder, OrderOutcome, OrderResult, Verb};
use crate::api::report::AgentReport;
use crate::bundle::redact::shorten;

use self::decide::{Decision, decide, describe_effect};

#[derive(Debug, Default)]
pub(super) struct OrderMachine {
    /// Of the last order under each annotation. They make sure that none is carried out twice.
    outcomes: Vec<OrderOutcome>,
    /// The DriftMonitor's resource version, as the watch has told it together with the controls.
    monitor_version: Option<String>,
    write: Option<JobId>,
    /// A write over that version has succeeded, so the watch has more to tell.
    is_written: bool,
    retry: Due,
}

pub(super) enum OrderMessage {
    Advance,
    MonitorSeen(Option<String>),
    Recalled(Vec<OrderOutcome>),
    Written(Result<(), Failure>),
}

/// The machines that carry an order out.
#[derive(Clone, Copy)]
pub(super) struct OrderSources<'a> {
    pub deploy: &'a DeployMachine,
    pub verify: &'a VerifyMachine,
    pub remedy: &'a RemedyMachine,
    pub examine: &'a ExamineMachine,
}

impl OrderMachine {
    pub fn job(&self) -> Option<&JobId> {
        self.write.as_ref()
    }

    pub fn outcomes(&self) -> &[OrderOutcome] {
        &self.outcomes
    }

    pub fn step(
        &mut self,
        message: OrderMessage,
        bundle: &mut BundleView,
        sources: OrderSources<'_>,
        cx: &mut Context<'_>,
    ) {
        match message {
            OrderMessage::Advance => {
                self.take_orders(bundle, sources, cx);
                self.follow_orders(bundle, sources, cx);
            }
            OrderMessage::MonitorSeen(version) => {
                if version != self.monitor_version {
                    (self.monitor_version, self.is_written, self.retry.at) = (version, false, None);
                }
            }
            OrderMessage::Recalled(outcomes) => self.outcomes = outcomes,
            OrderMessage::Written(result) => {
                self.write = None;
                if result.is_ok() {
                    self.retry.succeeded();
                } else {
                    self.is_written = false;
                    self.retry.failed(cx.now);
                }
            }
        }
    }

    fn take_orders(&mut self, bundle: &mut BundleView, sources: OrderSources<'_>, cx: &mut Context<'_>) {
        let orders = bundle.deployment().map(|deployment| deployment.orders()).unwrap_or_default();
        if self.outcomes.is_empty() && !orders.is_empty() {
            self.outcomes = outcomes_on_the_manager(bundle);
        }
        let (mut incoming, mut next_write) = (IncomingOrders::default(), None);
        for order in &orders {
            if !self.is_open(order) {
                continue;
            }
            if is_on_monitor(order, bundle) {
                let (result, message) = describe_effect(order, bundle);
                self.note(order, result, &message, cx);
                continue;
            }
            // One that follows a write must see the controls as that leaves them.
            match if next_write.is_some() { Decision::Later } else { decide(order, &orders, bundle, sources, cx.now) } {
                Decision::Ends(result, message) => {
                    self.note(order, result, &message, cx);
                    continue;
                }
                Decision::Write(annotations) => next_write = Some(order.caller().patch(&annotations)),
                Decision::AfterHelm => {
                    incoming.stops_helm |= order.verb == Verb::Rollback && !bundle.revisions().is_empty();
                    self.note(order, OrderResult::Received, "Helm is at work on the release", cx);
                }
                Decision::Later => {}
            }
            incoming.stops_deploys |= matches!(order.verb, Verb::Suspend | Verb::Rollback);
            incoming.stops_corrections |= order.verb == Verb::Hold;
        }
        if bundle.set_incoming_orders(incoming) != incoming {
            cx.signal(MachineSignal::OrdersTaken);
        }
        let is_free = self.write.is_none() && !self.is_written && cx.is_working();
        if let Some((patch, version)) = next_write.zip(self.monitor_version.clone()).filter(|_| is_free)
            && self.retry.at.is_none_or(|at| cx.is_due(at))
        {
            (self.retry.at, self.is_written) = (None, true);
            self.write = Some(cx.shared.start(bundle.name(), Job::WriteControls(ControlWrite { patch, version })));
        }
    }

    /// A manager that was restored from a backup has orders that are older than the last.
    fn is_open(&self, order: &HubOrder) -> bool {
        self.outcomes.iter().find(|each| order.shares_place_with(each)).is_none_or(|last| {
            if last.id == order.id {
                matches!(last.result, OrderResult::Waiting | OrderResult::Received)
            } else {
                last.time < order.time
            }
        })
    }

    fn note(&mut self, order: &HubOrder, result: OrderResult, message: &str, cx: &mut Context<'_>) {
        let (verb, message) = (order.verb.to_string(), shorten(message, MAX_MESSAGE));
        let outcome =
            OrderOutcome { verb, ahead: order.is_ahead(), id: order.id.clone(), time: order.time, result, message };
        if self.outcomes.contains(&outcome) {
            return;
        }
        if matches!(result, OrderResult::Refused | OrderResult::Lapsed | OrderResult::Superseded) {
            let message = format!("the order to {} was not carried out: {}", order.verb, outcome.message);
            let entry = JournalEntry::new(Reason::OrderRefused, message, cx.now.wall);
            cx.signal(MachineSignal::Record(JournalEntry { caller: Some(order.caller()), ..entry }));
        }
        self.outcomes.retain(|each| !order.shares_place_with(each));
        self.outcomes.push(outcome);
        announce(cx);
    }

    /// Ends the orders whose work the other machines have ended.
    fn follow_orders(&mut self, bundle: &BundleView, sources: OrderSources<'_>, cx: &mut Context<'_>) {
        for outcome in self.outcomes.iter_mut().filter(|each| each.result == OrderResult::Underway) {
            let news = if outcome.verb.parse() == Ok(Verb::Rollback) {
                progress_of_rollback(bundle, sources.remedy)
            } else {
                progress_of_sync(&outcome.id, bundle, sources.examine.last_sync())
            };
            let Some((result, message)) = news else { continue };
            let message = shorten(&message, MAX_MESSAGE);
            if (result, &message) != (outcome.result, &outcome.message) {
                (outcome.result, outcome.message) = (result, message);
                announce(cx);
            }
        }
    }
}

const MAX_MESSAGE: usize = 600;

fn announce(cx: &mut Context<'_>) {
    cx.signal(MachineSignal::Remember(std::time::Duration::ZERO));
    cx.signal(MachineSignal::Report);
}

/// The second memory, for when the DriftMonitor is lost.
fn outcomes_on_the_manager(bundle: &BundleView) -> Vec<OrderOutcome> {
    let report = bundle.deployment().and_then(|each| AgentReport::of(each.status.as_ref()?));
    report.map(|report| report.orders).unwrap_or_default()
}

fn is_on_monitor(order: &HubOrder, bundle: &BundleView) -> bool {
    let caller = order.caller();
    Control::ALL.iter().any(|control| bundle.controls().last_orders.contains(&control.order_key(&caller)))
}

fn progress_of_rollback(bundle: &BundleView, remedy: &RemedyMachine) -> Option<(OrderResult, String)> {
    let Some(request) = &bundle.controls().rollback else {
        return Some((OrderResult::Superseded, "someone has lifted it".into()));
    };
    match bundle.undoing() {
        _ if !bundle.is_read() => None,
        Some(undoing) if bundle.restored().is_some() => Some((OrderResult::Done, undoing.to_string())),
        _ if request.deployment_id != bundle.desired().deployment_id => {
            Some((OrderResult::Lapsed, "another version has come".into()))
        }
        _ if let Some(problem) = bundle.rollback_problem() => Some((OrderResult::Failed, problem)),
        _ => remedy.failure().map(|cause| (OrderResult::Underway, format!("{cause}; the agent keeps trying"))),
    }
}

fn progress_of_sync(id: &str, bundle: &BundleView, last: Option<&SyncReport>) -> Option<(OrderResult, String)> {
    let Some(answer) = last.filter(|answer| answer.id == id) else {
        let is_replaced = bundle.controls().sync.as_ref().is_none_or(|request| request.id != id);
        return is_replaced.then(|| (OrderResult::Superseded, "someone has replaced the request".into()));
    };
    if !answer.succeeded {
        let failure = answer.results.iter().find(|each| each.result != "done" && !each.message.is_empty());
        return Some((OrderResult::Failed, failure.map_or(&answer.message, |each| &each.message).clone()));
    }
    let message = match answer.results.as_slice() {
        [] => "it was in sync".into(),
        [only] if only.object.is_none() => "it was deployed again".into(),
        [_] => "1 object was corrected".into(),
        all => format!("{} objects were corrected", all.len()),
    };
    Some((OrderResult::Done, message))
}
