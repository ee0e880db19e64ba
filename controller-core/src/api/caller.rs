//! Who has given an order. Whoever sets or lifts a control says so in one more annotation, in the same write.

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strum::{Display, VariantArray};

use super::drift_monitor::{
    APPROVED, DEPLOY, HOLD_REASON, HOLD_UNTIL, REMOVAL, RESUMED_AT, ROLLBACK, SUSPEND_REASON, SUSPEND_UNTIL, SYNC,
};
use super::lenient::is_zero;
use super::names::sha256_hex;
use super::object::Object;

/// Of each field, in bytes. Anyone who may annotate chooses them.
const MAX_LENGTH: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Caller {
    /// As the API server names them. Empty if it would not say.
    #[serde(skip_serializing_if = "is_zero")]
    pub user: String,
    /// Where the order was given, if not on this cluster.
    #[serde(skip_serializing_if = "is_zero")]
    pub via: String,
    /// Tells this order from every other.
    pub order: String,
    /// When it was given.
    #[serde(skip_serializing_if = "is_zero")]
    pub time: Option<Timestamp>,
}

/// One way in which an operator steers a bundle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Control {
    Hold,
    Suspend,
    Approve,
    Deploy,
    Rollback,
    Sync,
    Removal,
}

#[derive(Serialize, Deserialize)]
struct Attribution {
    #[serde(flatten)]
    caller: Caller,
    /// Of the control's annotations, so that a later edit with kubectl is not put down to this caller.
    digest: String,
}

impl Control {
    pub const ALL: &[Self] = Self::VARIANTS;
    /// Those that `resume` lifts.
    pub const RESTRAINTS: [Self; 3] = [Self::Hold, Self::Suspend, Self::Rollback];

    pub fn annotations(self) -> &'static [&'static str] {
        match self {
            Self::Hold => &[HOLD_UNTIL, HOLD_REASON],
            Self::Suspend => &[SUSPEND_UNTIL, SUSPEND_REASON],
            Self::Approve => &[APPROVED],
            Self::Deploy => &[DEPLOY],
            Self::Rollback => &[ROLLBACK],
            Self::Sync => &[SYNC],
            Self::Removal => &[REMOVAL],
        }
    }

    /// Who has left the control as it is on this object, if they have said so.
    pub fn caller_on(self, object: &Value) -> Option<Caller> {
        self.attribution_on(object).filter(|each| each.digest == self.digest(object)).map(|each| each.caller)
    }

    /// Names the last order for the control, whether or not that still stands.
    pub fn last_order_on(self, object: &Value) -> Option<String> {
        self.attribution_on(object).map(|each| self.order_key(&each.caller))
    }

    /// When the control was last set or lifted. Of an edit with kubectl, only the API server has kept the time.
    pub fn changed_on(self, object: &Value) -> Option<Timestamp> {
        let has_set_it = |entry: &&Value| {
            let owned = &entry["fieldsV1"]["f:metadata"]["f:annotations"];
            self.annotations().iter().any(|key| owned.get(format!("f:{key}")).is_some())
        };
        let is_by_hand = self.caller_on(object).is_none();
        let edits = object.items("/metadata/managedFields").iter().filter(|_| is_by_hand).filter(has_set_it);
        let resumed = Self::RESTRAINTS.contains(&self).then(|| object.annotation(RESUMED_AT));
        let times = edits.map(|entry| entry.text("/time")).chain(resumed).filter_map(|time| time.parse().ok());
        times.chain(self.attribution_on(object).and_then(|each| each.caller.time)).max()
    }

    pub fn order_key(self, caller: &Caller) -> String {
        format!("{self} {}", caller.order)
    }

    fn attribution_on(self, object: &Value) -> Option<Attribution> {
        let attribution: Attribution = serde_json::from_str(object.annotation(&self.caller_annotation())).ok()?;
        let Caller { user, via, order, .. } = &attribution.caller;
        [user, via, order].iter().all(|text| text.len() <= MAX_LENGTH).then_some(attribution)
    }

    pub fn caller_annotation(self) -> String {
        format!("mooring.dev/{self}-caller")
    }

    fn digest(self, object: &Value) -> String {
        let values: Vec<&str> = self.annotations().iter().map(|key| object.annotation(key)).collect();
        format!("{:.16}", sha256_hex(json!(values).to_string()))
    }
}

impl Caller {
    /// The merge patch that writes `annotations` in this caller's name. They must hold each control whole.
    pub fn patch(&self, annotations: &Value) -> Value {
        let mut patch = json!({"metadata": {"annotations": annotations}});
        for control in Control::ALL {
            if control.annotations().iter().any(|key| annotations.get(key).is_some()) {
                let attribution = Attribution { caller: self.clone(), digest: control.digest(&patch) };
                patch.set_annotation(&control.caller_annotation(), &json!(attribution).to_string());
            }
        }
        patch
    }

    pub fn describe(&self) -> String {
        if self.via.is_empty() { self.user.clone() } else { format!("{} (via {})", self.user, self.via) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caller_answers_only_for_what_they_have_written() {
        let caller = Caller { user: "kim".into(), order: "1".into(), ..Caller::default() };
        let mut monitor = caller.patch(&json!({APPROVED: "one", HOLD_UNTIL: null, HOLD_REASON: null}));
        let callers = |monitor: &Value| {
            [Control::Approve, Control::Hold, Control::Sync].map(|each| each.caller_on(monitor) == Some(caller.clone()))
        };
        assert_eq!(callers(&monitor), [true, true, false]);
        monitor.set_annotation(APPROVED, "two");
        assert_eq!(callers(&monitor), [false, true, false]);
    }

    #[test]
    fn an_edit_with_kubectl_has_the_api_servers_time() {
        let fields = json!({"f:metadata": {"f:annotations": {format!("f:{HOLD_UNTIL}"): {}}}});
        let monitor = json!({"metadata": {"managedFields": [{"time": "1970-01-01T00:00:07Z", "fieldsV1": fields}]}});
        assert_eq!(Control::Hold.changed_on(&monitor).map(Timestamp::as_second), Some(7));
        assert_eq!(Control::Suspend.changed_on(&monitor), None);
    }
}
