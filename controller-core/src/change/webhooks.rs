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

/// The interceptors that the change deletes or rewrites, each with the step that does so now.
pub(super) fn lifts<'a>(transition: &'a Transition, departures: &'a Departures) -> Vec<(&'a ObjectKey, Step)> {
    let leaving = departures.to_delete(Role::Leaving).filter(|each| is_interceptor(&each.key));
    let changing = transition.members().filter(|index| transition.is_rewritten(*index));
    let apply = |index: usize| {
        let key = &transition.after[index].key;
        is_interceptor(key).then(|| (key, Step::Apply(Declared { key: key.clone(), body: transition.applied(index) })))
    };
    leaving.map(|each| (&each.key, Step::Delete(each.key.clone()))).chain(changing.filter_map(apply)).collect()
}
