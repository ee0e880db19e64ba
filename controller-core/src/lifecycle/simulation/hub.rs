//! Orders from the hub, and their invariants: each is carried out once, and only for its version.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{Value, json};

use super::manager::Offer;
use super::runtime::World;
use super::workers::{Ending, Worker};
use crate::api::caller::Control;
use crate::api::drift_monitor::{APPROVED, ROLLBACK, RollbackRequest};
use crate::api::keys::BundleName;
use crate::api::object::Object;
use crate::api::order::{HubOrder, Verb};
use crate::lifecycle::effect::ControlWrite;
use crate::lifecycle::event::Failure;

#[derive(Default)]
pub struct OrderBooks {
    given: BTreeMap<String, HubOrder>,
    carried_out: BTreeSet<String>,
}

impl OrderBooks {
    /// A DriftMonitor is lost, and the manager's memory may be too.
    pub fn forget(&mut self) {
        self.carried_out.clear();
    }
}

impl World {
    pub fn give_order(&mut self, name: &BundleName) {
        use Verb::{Approve, Hold, Resume, Retry, Rollback, Suspend, Sync};
        let Some(mut offer) = self.offers.get(name).cloned() else { return };
        let verb = self.random.choice([Approve, Retry, Rollback, Rollback, Suspend, Resume, Hold, Sync]).unwrap();
        let number = self.next_number();
        let order = HubOrder {
            verb,
            id: number.to_string(),
            time: self.wall() + Duration::from_nanos(number),
            deployment_id: offer.version.id.clone(),
            until: (verb == Hold).then(|| self.wall() + Duration::from_secs(15)),
            ..HubOrder::default()
        };
        self.trace(|| format!("! order {verb} {name} for {}", order.deployment_id));
        self.books.approved.extend((verb == Approve).then(|| order.deployment_id.clone()));
        offer.orders.insert(order.annotation(), json!(order).to_string());
        self.books.orders.given.insert(order.id.clone(), order);
        self.offer(name, Some(offer));
    }

    pub fn withdraw_orders(&mut self, name: &BundleName) {
        if let Some(offer) = self.offers.get(name).cloned().filter(|offer| !offer.orders.is_empty()) {
            self.offer(name, Some(Offer { orders: BTreeMap::new(), ..offer }));
        }
    }

    fn check_order(&mut self, name: &BundleName, patch: &Value) {
        let caller = Control::ALL.iter().find_map(|control| control.caller_on(patch)).unwrap();
        let order = self.books.orders.given[&caller.order].clone();
        assert!(self.books.orders.carried_out.insert(caller.order), "{order:?} is carried out twice");
        let undone = serde_json::from_str::<RollbackRequest>(patch.annotation(ROLLBACK)).map(|it| it.deployment_id);
        for version in [patch.annotation(APPROVED), &undone.unwrap_or_default()] {
            assert!(["", &order.deployment_id].contains(&version), "{order:?} is carried out for {version}");
        }
        if matches!(order.verb, Verb::Retry | Verb::Sync) {
            self.books.allow_redeploy(name);
        }
    }
}

impl Worker {
    pub async fn write_controls(&self, write: &ControlWrite) -> Ending<()> {
        let name = &self.job.bundle;
        let patch = |world: &mut World| {
            let monitor = world.cluster.monitors.get_mut(name).filter(|it| it.version.to_string() == write.version)?;
            let mut annotations = json!(monitor.annotations);
            json_patch::merge(&mut annotations, &write.patch["metadata"]["annotations"]);
            monitor.annotations = annotations.as_object()?.clone();
            world.check_order(name, &write.patch);
            world.monitor_changed(name);
            Some(())
        };
        self.request(patch).await?.ok_or_else(|| Failure::transient("the DriftMonitor has changed"))
    }
}
