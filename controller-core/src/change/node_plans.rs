//! No deploy or rollback lowers a node upgrade's Plan that the agent has raised, since that would downgrade nodes.

use serde_json::Value;

use super::Change;
use super::facts::{Facts, Halt};
use crate::api::marks;
use crate::api::object::Object;
use crate::detect::kube_version;
use crate::detect::node_upgrade::PLAN_API_VERSION;

/// Adds each such Plan to `amended`, with the version that it has on the cluster.
pub(super) fn keep_raised(change: Change<'_>, amended: &mut Vec<(usize, Value)>, facts: &Facts) -> Result<(), Halt> {
    let transition = change.transition;
    for (index, plan) in transition.members().filter_map(|index| Some((index, transition.after.get(index)?))) {
        if (&*plan.key.api_version, &*plan.key.kind) != (PLAN_API_VERSION, "Plan") {
            continue;
        }
        let Some(live) = facts.whole(&plan.key)?.filter(|live| !live.annotation(marks::RAISED_TO).is_empty()) else {
            continue;
        };
        let version = live.text("/spec/version");
        if kube_version::is_older(plan.body.text("/spec/version"), version) {
            let earlier = amended.extract_if(.., |(place, _)| *place == index).next();
            let mut body = earlier.map_or_else(|| plan.body.clone(), |(_, body)| body);
            body["spec"]["version"] = version.into();
            amended.push((index, body));
        }
    }
    Ok(())
}
