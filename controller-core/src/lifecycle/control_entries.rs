//! What the journal says of an operator's orders.

use k8s_openapi::jiff::Timestamp;

use super::controls::Controls;
use super::journal::{JournalEntry, Reason};
use super::view::BundleView;
use crate::api::caller::Control;
use crate::api::retained::RemovalChoice;

/// What the bundle's controls were when they were last looked at.
#[derive(Clone, Copy)]
pub(super) enum Before<'a> {
    Seen(&'a Controls),
    /// The agent has just started, and knows only which orders are in the journal.
    Recalled(&'a [String]),
}

/// One for each control that someone has set or lifted since.
pub(super) fn entries(bundle: &BundleView, before: Before<'_>, now: Timestamp) -> Vec<JournalEntry> {
    let new = bundle.controls();
    let entered = match before {
        Before::Seen(old) => &old.last_orders,
        Before::Recalled(orders) => orders,
    };
    let entry = |control: &Control| {
        let caller = new.callers.get(control).filter(|caller| !entered.contains(&control.order_key(caller)));
        let has_changed = matches!(before, Before::Seen(old) if has_changed(*control, old, new, now));
        let (reason, message) = describe(*control, bundle, now).filter(|_| has_changed || caller.is_some())?;
        Some(JournalEntry { caller: caller.cloned(), ..JournalEntry::new(reason, message, now) })
    };
    Control::ALL.iter().filter_map(entry).collect()
}

fn has_changed(control: Control, old: &Controls, new: &Controls, now: Timestamp) -> bool {
    match control {
        Control::Hold => old.hold_at(now) != new.hold_at(now),
        Control::Suspend => old.suspension_at(now) != new.suspension_at(now),
        Control::Approve => old.approved != new.approved,
        Control::Deploy => old.deploy != new.deploy,
        Control::Rollback => old.rollback != new.rollback,
        Control::Sync => old.sync != new.sync,
        // The watch may show a confirmation once more after it was spent. A command's is known by its caller.
        Control::Removal => old.removal != new.removal && !new.callers.contains_key(&control),
    }
}

fn describe(control: Control, bundle: &BundleView, now: Timestamp) -> Option<(Reason, String)> {
    let (controls, wanted) = (bundle.controls(), &bundle.desired().deployment_id);
    let resumed = |message: &str| (Reason::Resumed, message.to_owned());
    Some(match control {
        Control::Hold => controls
            .hold_at(now)
            .map_or_else(|| resumed("the hold on correction was lifted"), |hold| (Reason::Held, hold.describe())),
        Control::Suspend => controls
            .suspension_at(now)
            .map_or_else(|| resumed("deploys are no longer suspended"), |each| (Reason::Suspended, each.describe())),
        Control::Approve if !wanted.is_empty() && controls.approved == *wanted => {
            (Reason::Approved, format!("an operator has approved {}", bundle.describe_version()))
        }
        Control::Deploy => {
            let request = controls.deploy.as_ref().filter(|request| request.deployment_id == *wanted)?;
            let colon = if request.reason.is_empty() { "" } else { ": " };
            let version = bundle.describe_version();
            (Reason::DeployRequested, format!("{version} need not wait for its window{colon}{}", request.reason))
        }
        Control::Rollback if let Some(wait) = bundle.held_off() => (Reason::Suspended, wait.to_string()),
        // The rollback itself is entered with its outcome, and has the caller then.
        Control::Rollback if controls.rollback.is_none() => resumed("the rollback by hand no longer holds"),
        Control::Sync if controls.sync.as_ref().is_some_and(|request| request.redeploy) => {
            (Reason::RetryRequested, format!("an operator has asked to try {} again", bundle.describe_version()))
        }
        Control::Sync => {
            let request = controls.sync.as_ref().filter(|request| !request.dry_run)?;
            let pruning = if request.prune { ", with pruning" } else { "" };
            (Reason::SyncRequested, format!("an operator has asked for a sync{pruning}"))
        }
        Control::Removal => match controls.removal? {
            RemovalChoice::Confirm => (Reason::RemovalConfirmed, "an operator has confirmed the held removals".into()),
            RemovalChoice::Cancel => (Reason::RemovalCancelled, "an operator has cancelled the held removals".into()),
        },
        Control::Approve | Control::Rollback => return None,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::caller::Caller;
    use crate::api::drift_monitor::{APPROVED, SUSPEND_REASON, SUSPEND_UNTIL};
    use crate::api::object::Object;
    use crate::lifecycle::fixture::Fixture;

    fn by_kim(annotations: &Value) -> Value {
        Caller { user: "kim".into(), order: "1".into(), ..Caller::default() }.patch(annotations)
    }

    fn told(monitor: &Value, before: Before<'_>) -> Vec<String> {
        let mut fixture = Fixture::listed();
        fixture.bundle.set_controls(Controls::of(monitor));
        let tell = |entry: JournalEntry| format!("{} by {}", entry.reason, entry.caller.unwrap_or_default().user);
        entries(&fixture.bundle, before, fixture.now.wall).into_iter().map(tell).collect()
    }

    #[test]
    fn an_order_that_was_given_while_the_agent_was_down_is_entered_once() {
        let monitor = by_kim(&json!({APPROVED: "new"}));
        assert_eq!(told(&monitor, Before::Recalled(&[])), ["Approved by kim"]);
        assert_eq!(told(&monitor, Before::Recalled(&Controls::of(&monitor).last_orders)), [""; 0]);
        assert_eq!(told(&monitor, Before::Seen(&Controls::of(&monitor))), [""; 0]);
    }

    #[test]
    fn what_someone_does_with_kubectl_is_not_put_down_to_an_earlier_caller() {
        let resumed = by_kim(&json!({SUSPEND_REASON: null, SUSPEND_UNTIL: null}));
        let mut suspended = resumed.clone();
        suspended.set_annotation(SUSPEND_REASON, "by hand");
        assert_eq!(told(&suspended, Before::Seen(&Controls::of(&resumed))), ["Suspended by "]);
        assert_eq!(told(&resumed, Before::Seen(&Controls::of(&suspended))), ["Resumed by "]);
    }
}
