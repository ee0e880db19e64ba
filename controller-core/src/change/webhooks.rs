//! Webhooks, admission policies and aggregated APIs of the release itself, which can refuse the change that mends them.
//!
//! Helm writes and deletes those last. So where one is in the way, the agent does that first.

use serde_json::Value;

use super::deletion::Role;
use super::departures::Departures;
use super::steps::Step;
use super::transition::{Declared, Transition};
use crate::api::error::ApiError;
use crate::api::keys::ObjectKey;
use crate::api::marks::ADMISSION_GROUP;
use crate::api::object::Object;

pub(super) fn is_interceptor(key: &ObjectKey) -> bool {
    key.group() == ADMISSION_GROUP || key.is("apiregistration.k8s.io", "APIService")
}

/// Whether the API server's refusal quotes the name of this object, or of one of its webhooks.
pub(super) fn is_named_in(object: &Value, refusal: &ApiError) -> bool {
    if ObjectKey::of(object).group() != ADMISSION_GROUP {
        return false;
    }
    let message = refusal.to_string();
    let webhooks = object.items("/webhooks").iter().map(|webhook| format!("webhook \"{}\"", webhook.text("/name")));
    let policy = format!("'{}'", object.name());
    webhooks.chain([policy]).any(|name| message.contains(&name))
}

/// The steps that take the interceptors for which `is_in_the_way` holds to where the change will leave them.
pub(super) fn lift(
    transition: &Transition,
    departures: &Departures,
    is_in_the_way: impl Fn(&Declared) -> bool,
) -> Vec<Step> {
    let is_due = |old: &Declared| is_interceptor(&old.key) && is_in_the_way(old);
    let leaving = departures.to_delete(Role::Leaving);
    let leaving = leaving.filter(|each| is_due(&Declared { key: each.key.clone(), body: each.stored.clone() }));
    let changing = transition.members().filter(|index| transition.is_rewritten(*index));
    let changing = changing.filter(|index| transition.former(*index).is_some_and(is_due));
    let apply = |index: usize| {
        Step::Apply(Declared { key: transition.after[index].key.clone(), body: transition.applied(index) })
    };
    leaving.map(|each| Step::Delete(each.key.clone())).chain(changing.map(apply)).collect()
}
