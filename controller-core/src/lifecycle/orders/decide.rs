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
use crate::api::marks;
use crate::api::order::OrderResult::{Done, Lapsed, Refused, Superseded, Underway, Waiting};
use crate::api::order::{HubOrder, OrderResult, Verb};
use crate::api::revision::Revision;
use crate::detect::release_state::past_revisions;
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
    AfterHelm,
    /// The release has yet to be read.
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
    let is_helm_running = sources.deploy.helm_run().is_some();
    match order.verb {
        Verb::Approve if !bundle.desired().rollout.approval => ends(Done, "it needs no approval here"),
        Verb::Approve if let Some(cause) = turned_down(bundle) => ends(Refused, cause),
        Verb::Approve => Decision::Write(json!({APPROVED: bundle.desired().deployment_id})),
        Verb::Suspend => {
            let reason = reason.map_or("by an order from the hub", String::as_str);
            Decision::Write(json!({SUSPEND_REASON: reason, SUSPEND_UNTIL: until}))
        }
        Verb::Hold if until.is_none() => ends(Refused, "a hold needs an end"),
        Verb::Hold => Decision::Write(json!({HOLD_REASON: reason, HOLD_UNTIL: until})),
        Verb::Resume => resume(order, bundle),
        Verb::Deploy | Verb::Rollback | Verb::Retry | Verb::Sync if is_helm_running => Decision::AfterHelm,
        Verb::Deploy | Verb::Rollback | Verb::Retry | Verb::Sync if !bundle.is_read() => Decision::Later,
        Verb::Deploy | Verb::Retry | Verb::Sync if bundle.desired().paused => {
            ends(Refused, "the manager has paused it, or it is outside its schedule")
        }
        Verb::Deploy => deploy(order, bundle, sources, now),
        Verb::Rollback => roll_back(order, bundle, now),
        Verb::Retry | Verb::Sync => retry_or_sync(order, bundle, sources),
    }
}

/// Why the order is not for now, or no longer stands.
fn obstacle(order: &HubOrder, all: &[HubOrder], bundle: &BundleView, now: Timestamp) -> Option<Decision> {
    let deployment = bundle.deployment()?;
    let is_same_version = deployment.spec.deployment_id == order.deployment_id;
    let is_next = |commit: &str, content: &str| {
        order.is_ahead() && (commit == order.next_commit || (!content.is_empty() && content == order.next_content))
    };
    let is_its_version = if is_same_version {
        !order.is_ahead()
    } else {
        is_next(&bundle.desired().commit, deployment.spec.content_name())
    };
    let is_for_the_same = |other: &HubOrder| {
        if other.is_ahead() {
            order.is_ahead()
        } else {
            is_its_version && other.deployment_id == deployment.spec.deployment_id
        }
    };
    let lifts_it = |later: &&HubOrder| match order.verb {
        Verb::Rollback => later.verb == Verb::Resume || (later.verb == Verb::Retry && is_for_the_same(later)),
        Verb::Suspend | Verb::Hold => later.verb == Verb::Resume,
        _ => false,
    };
    Some(if let Some(later) = all.iter().filter(|each| each.time > order.time).find(lifts_it) {
        ends(Superseded, format!("a later order has said to {}", later.verb))
    } else if is_same_version && is_next(deployment.commit(), deployment.label(marks::CONTENT_NAME)) {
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
    let request = DeployRequest::new(&bundle.desired().deployment_id, bundle.revisions().last(), &order.reason);
    Decision::Write(json!({DEPLOY: json!(request).to_string()}))
}

/// The last revision of another commit. A change of `valuesFrom` or a forced update makes more than one of each.
fn revision_before(bundle: &BundleView, from: u32) -> Result<u32, String> {
    let (owner, wanted) = ((bundle.agent_namespace(), &**bundle.name()), bundle.desired());
    let is_of_another = |each: &&Revision| {
        each.stamp().is_none_or(|stamp| stamp.deployment_id != wanted.deployment_id)
            && (wanted.commit.is_empty() || each.origin.as_ref().is_some_and(|origin| origin.commit != wanted.commit))
    };
    let mut earlier = past_revisions(bundle.revisions(), owner).filter(|each| each.number < from);
    let target = earlier.find(is_of_another).ok_or("Helm's history has no earlier commit that has run")?;
    rollback_target(bundle.revisions(), owner, from, Some(target.number))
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
            match revision_before(bundle, newest.number) {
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
        None if *sources.deploy.phase() == DeployPhase::Pending => Decision::Later,
        None if redeploy => ends(Done, "nothing has failed here"),
        Some(cause) if !redeploy => ends(Refused, format!("{cause}; `mooring hub retry` tries that version again")),
        Some(_) if bundle.held_off().is_some() => Decision::Write(json!({ROLLBACK: null})),
        _ => Decision::Write(json!({SYNC: request})),
    }
}

/// Why the wanted version does not run, if it has failed or was turned down.
fn failure(bundle: &BundleView, sources: OrderSources<'_>) -> Option<String> {
    match (sources.deploy.phase(), sources.verify.stage()) {
        _ if let Some(cause) = turned_down(bundle) => Some(cause),
        (DeployPhase::Retrying(retry), _) => Some(retry.message.clone()),
        (_, Some(VerifyStage::TestFailed(cause))) => Some(format!("it has failed its tests: {cause}")),
        (_, Some(VerifyStage::Overdue)) => Some("it has not become ready in time".into()),
        (phase, _) => phase.refusal(),
    }
}

fn turned_down(bundle: &BundleView) -> Option<String> {
    bundle.held_off().map(|wait| wait.to_string()).or_else(|| Some(bundle.undoing()?.to_string()))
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
        Verb::Retry if bundle.controls().sync.as_ref().is_none_or(|request| request.id != order.id) => {
            (Done, format!("{version} is no longer kept out"))
        }
        Verb::Rollback | Verb::Retry | Verb::Sync => (Underway, String::new()),
    }
}
