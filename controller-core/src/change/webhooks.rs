//! Webhooks, admission policies and aggregated APIs of the release itself, which can refuse the change that mends them.
//!
//! Helm writes and deletes those last. So where one is in the way, the agent does that first.

use super::deletion::Role;
use super::departures::Departures;
use super::steps::Step;
use super::transition::{Declared, Transition};
use crate::api::keys::ObjectKey;
use crate::api::marks::ADMISSION_GROUP;

pub(super) fn is_interceptor(key: &ObjectKey) -> bool {
    key.group() == ADMISSION_GROUP || key.is("apiregistration.k8s.io", "APIService")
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
