//! What one order asks of the bundle as it stands now.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::OrderSources;
use crate::api::caller::Control;
use crate::api::condition::format_time;
use crate::api::drift_monitor::{
    APPROVED, DEPLOY, DeployRequest, HOLD_REASON, HOLD_UNTIL, ROLLBACK, RollbackRequest, SUSPEND_REASON, SUSPEND_UNTIL,
    SYNC, SyncRequest,
};
use crate::api::order::OrderResult::{Done, Lapsed, Refused, Superseded, Underway, Waiting};
use crate::api::order::{HubOrder, OrderResult, Verb};
use crate::lifecycle::admission::Wait;
use crate::lifecycle::controls::{Hold, Suspension};
use crate::lifecycle::deploy::DeployPhase;
use crate::lifecycle::rollout::rollback_target;
use crate::lifecycle::time::Now;
use crate::lifecycle::verify::VerifyStage;
use crate::lifecycle::view::BundleView;

#[derive(Debug, PartialEq)]
pub enum Decision {
    /// These annotations go on the DriftMonitor.
    Write(Value),
    /// Helm is at work, or the release has yet to be read.
    Later,
    Ends(OrderResult, String),
}

fn ends(result: OrderResult, message: impl Into<String>) -> Decision {
    Decision::Ends(result, message.into())
}

/// `all` are the orders on the BundleDeployment.
pub fn decide(
    order: &HubOrder,
    all: &[HubOrder],
    bundle: &BundleView,
    sources: OrderSources<'_>,
    now: Now,
) -> Decision {
    if let Some(decision) = obstacle(order, all, bundle, now.wall) {
        return decision;
    }
    let reason = Some(&order.reason).filter(|reason| !reason.is_empty());
    let until = order.until.map(format_time);
    let is_known = bundle.is_read() && sources.deploy.helm_run().is_none();
    match order.verb {
        Verb::Approve if !bundle.desired().rollout.approval => ends(Done, "it needs no approval here"),
        Verb::Approve => Decision::Write(json!({APPROVED: bundle.desired().deployment_id})),
        Verb::Suspend => {
            let reason = reason.map_or("by an order from the hub", String::as_str);
            Decision::Write(json!({SUSPEND_REASON: reason, SUSPEND_UNTIL: until}))
        }
        Verb::Hold if until.is_none() => ends(Refused, "a hold needs an end"),
        Verb::Hold => Decision::Write(json!({HOLD_REASON: reason, HOLD_UNTIL: until})),
        Verb::Resume => resume(order, bundle),
        Verb::Deploy | Verb::Rollback | Verb::Retry | Verb::Sync if !is_known => Decision::Later,
        Verb::Deploy => deploy(order, bundle, sources, now),
        Verb::Rollback => roll_back(order, bundle, now),
        Verb::Retry | Verb::Sync => retry_or_sync(order, bundle, sources),
    }
}

/// Why the order is not for now, or no longer stands.
fn obstacle(order: &HubOrder, all: &[HubOrder], bundle: &BundleView, now: Timestamp) -> Option<Decision> {
    let deployment = bundle.deployment()?;
    let is_same_version = deployment.spec.deployment_id == order.deployment_id;
    let is_ahead = !order.next_commit.is_empty();
    let is_its_version =
        if is_ahead { !is_same_version && bundle.desired().commit == order.next_commit } else { is_same_version };
    let lifts_it = |later: &&HubOrder| match order.verb {
        Verb::Rollback => matches!(later.verb, Verb::Resume | Verb::Retry),
        Verb::Suspend | Verb::Hold => later.verb == Verb::Resume,
        _ => false,
    };
    Some(if let Some(later) = all.iter().filter(|each| each.time > order.time).find(lifts_it) {
        ends(Superseded, format!("a later order has said to {}", later.verb))
    } else if is_ahead && is_same_version && deployment.commit() == order.next_commit {
        ends(Waiting, "it is carried out when this cluster's turn comes")
    } else if order.verb.lapses_with_its_version() && !is_its_version {
        ends(Lapsed, "it was given for another version than the one that is wanted now")
    } else if order.until.is_some_and(|until| until <= now) {
        ends(Lapsed, "its time had run out when it arrived")
    } else if let Some(time) =
        rivals(order, bundle, now).into_iter().find_map(|each| changed_after(order, each, bundle))
    {
        ends(Superseded, format!("a later order, of {}, says otherwise", format_time(time)))
    } else if deployment.spec.is_only_staged() || !bundle.is_wanted() {
        Decision::Later
    } else {
        return None;
    })
}

/// The controls whose later change disagrees with the order.
fn rivals(order: &HubOrder, bundle: &BundleView, now: Timestamp) -> Vec<Control> {
    let controls = bundle.controls();
    match order.verb {
        Verb::Rollback => vec![Control::Rollback, Control::Approve, Control::Deploy],
        Verb::Suspend => vec![Control::Suspend, Control::Deploy],
        Verb::Hold => vec![Control::Hold],
        Verb::Retry if controls.rollback.is_some() => vec![Control::Rollback],
        Verb::Sync if controls.hold_at(now).is_some() => vec![Control::Hold],
        Verb::Approve | Verb::Deploy | Verb::Resume | Verb::Retry | Verb::Sync => Vec::new(),
    }
}

fn changed_after(order: &HubOrder, control: Control, bundle: &BundleView) -> Option<Timestamp> {
    bundle.controls().changed_at.get(&control).copied().filter(|time| *time > order.time)
}

fn resume(order: &HubOrder, bundle: &BundleView) -> Decision {
    let set = Control::RESTRAINTS.into_iter().filter(|control| bundle.controls().restrains_by(*control));
    let (later, earlier): (Vec<_>, Vec<_>) = set.partition(|each| changed_after(order, *each, bundle).is_some());
    match (earlier.is_empty(), later.first()) {
        (false, _) => {
            Decision::Write(earlier.iter().flat_map(|each| each.annotations()).map(|key| (*key, Value::Null)).collect())
        }
        (true, Some(control)) => ends(Superseded, format!("a later order has said to {control}")),
        (true, None) => ends(Done, "nothing held it back"),
    }
}

fn deploy(order: &HubOrder, bundle: &BundleView, sources: OrderSources<'_>, now: Now) -> Decision {
    let phase = sources.deploy.phase();
    if let Some(cause) = failure(bundle, sources).filter(|_| !matches!(phase, DeployPhase::Retrying(_))) {
        return ends(Refused, cause);
    }
    if *phase == DeployPhase::Deployed {
        return ends(Done, "no version waits");
    }
    // Only windows are lifted, so what another person has decided stands.
    if let Some(suspension) = bundle.controls().suspension_at(now.wall) {
        return ends(Refused, suspension.describe());
    }
    if bundle.desired().paused {
        return ends(Refused, Wait::Paused.to_string());
    }
    let from = bundle.revisions().last().map_or(0, |newest| newest.number);
    let deployment_id = bundle.desired().deployment_id.clone();
    Decision::Write(
        json!({DEPLOY: json!(DeployRequest { deployment_id, from, reason: order.reason.clone() }).to_string()}),
    )
}

/// Only the version that the order names is undone. Where that has yet to be deployed, it is kept out.
fn roll_back(order: &HubOrder, bundle: &BundleView, now: Now) -> Decision {
    let wanted = &bundle.desired().deployment_id;
    if let Some(undoing) = bundle.undoing() {
        return ends(Done, undoing.to_string());
    }
    let mut request =
        RollbackRequest { from: 0, to: None, deployment_id: wanted.clone(), reason: order.reason.clone() };
    if let Some(newest) = bundle.revisions().last() {
        if newest.phase.is_unfinished() && !bundle.desired().paused {
            return Decision::Later;
        }
        let holds_it = newest.stamp().is_some_and(|stamp| stamp.deployment_id == *wanted)
            || bundle.release_state(now).deployment_id.as_ref() == Some(wanted);
        if holds_it {
            match rollback_target(bundle.revisions(), (bundle.agent_namespace(), bundle.name()), newest.number, None) {
                Ok(to) => (request.from, request.to) = (newest.number, Some(to)),
                Err(why) => return ends(Refused, format!("it cannot be rolled back: {why}")),
            }
        }
    }
    Decision::Write(json!({ROLLBACK: json!(request).to_string()}))
}

/// An order goes to many clusters at once, so a sync never brings back a version that has failed on some of them.
fn retry_or_sync(order: &HubOrder, bundle: &BundleView, sources: OrderSources<'_>) -> Decision {
    let redeploy = order.verb == Verb::Retry;
    let request = json!(SyncRequest { id: order.id.clone(), dry_run: false, prune: order.prune, redeploy }).to_string();
    match failure(bundle, sources) {
        // After a start, the phase has yet to say whether the version has failed.
        None if *sources.deploy.phase() == DeployPhase::Pending && !bundle.desired().paused => Decision::Later,
        None if redeploy => ends(Done, "nothing has failed here"),
        Some(cause) if !redeploy => ends(Refused, format!("{cause}; `mooring hub retry` tries that version again")),
        Some(_) if bundle.held_off().is_some() => Decision::Write(json!({ROLLBACK: null, SYNC: request})),
        _ => Decision::Write(json!({SYNC: request})),
    }
}

/// Why the wanted version does not run, if it has failed or was turned down.
fn failure(bundle: &BundleView, sources: OrderSources<'_>) -> Option<String> {
    match (sources.deploy.phase(), sources.verify.stage()) {
        _ if let Some(wait) = bundle.held_off() => Some(wait.to_string()),
        _ if let Some(undoing) = bundle.undoing() => Some(undoing.to_string()),
        (DeployPhase::Retrying(retry), _) => Some(retry.message.clone()),
        (_, Some(VerifyStage::TestFailed(cause))) => Some(format!("it has failed its tests: {cause}")),
        (_, Some(VerifyStage::Overdue)) => Some("it has not become ready in time".into()),
        (phase, _) => phase.refusal(),
    }
}

/// What has come of an order that is on the DriftMonitor.
pub fn describe_effect(order: &HubOrder, bundle: &BundleView) -> (OrderResult, String) {
    let (version, reason) = (bundle.describe_version(), order.reason.clone());
    match order.verb {
        Verb::Approve => (Done, format!("{version} is approved")),
        Verb::Deploy => (Done, format!("{version} need not wait for its window")),
        Verb::Suspend => (Done, Suspension { until: order.until, reason }.describe()),
        Verb::Hold => (Done, Hold { until: order.until.unwrap_or_default(), reason }.describe()),
        Verb::Resume => match Control::RESTRAINTS.into_iter().find(|each| bundle.controls().restrains_by(*each)) {
            Some(control) => (Superseded, format!("a later order has said to {control}")),
            None => (Done, "it is resumed".into()),
        },
        Verb::Rollback if let Some(wait) = bundle.held_off() => (Done, wait.to_string()),
        Verb::Rollback | Verb::Retry | Verb::Sync => (Underway, String::new()),
    }
}
