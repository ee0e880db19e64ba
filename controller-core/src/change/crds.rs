//! CRDs that must be on the cluster, or up to date, before Helm can go on. None is ever deleted here.

use std::collections::HashSet;

use serde_json::Value;

use super::facts::{Facts, Halt, Question};
use super::steps::Step;
use super::transition::{Action, Declared, Transition};
use crate::api::keys::ObjectKey;
use crate::api::object::Object;
use crate::bundle::post_render;
use crate::plan::desired;

/// One file's worth of a chart's `crds/`, and whether it is a subchart's.
pub type ChartCrd = (Value, bool);

fn key_of(crd: &Value) -> ObjectKey {
    ObjectKey { namespace: String::new(), ..ObjectKey::of(crd) }
}

/// Whether Helm must leave a chart's `crds/` to the agent on install. It would overwrite one that exists.
pub fn any_exists(crds: &[ChartCrd], facts: &Facts) -> Result<bool, Halt> {
    facts.require(crds.iter().map(|(crd, _)| Question::Metadata(key_of(crd))))?;
    Ok(crds.iter().any(|(crd, _)| facts.metadata(&key_of(crd)).is_ok_and(|live| live.is_some())))
}

/// One object of each kind and version.
fn instances(transition: &Transition) -> Vec<&Declared> {
    let mut seen = HashSet::new();
    transition.after.iter().filter(|each| seen.insert((&each.key.api_version, &each.key.kind))).collect()
}

/// The CRDs among the objects whose instances are there too, and that are not served yet or have changed.
pub(super) fn templated(transition: &Transition, facts: &Facts) -> Result<Vec<Declared>, Halt> {
    let (instances, mut needed) = (instances(transition), Vec::new());
    for index in transition.members().filter(|index| post_render::is_crd(&transition.after[*index].body)) {
        let Declared { key, body } = &transition.after[index];
        let Some(instance) = instances.iter().find(|each| post_render::defines(body, &each.body)) else { continue };
        let has_changed = transition.former(index).is_some() && !transition.is_unchanged(index);
        if has_changed || !facts.found(&instance.key)?.is_served {
            needed.push(Declared { key: key.clone(), body: transition.applied(index) });
        }
    }
    Ok(needed)
}

/// Those of the chart's `crds/` that the agent writes: the absent ones, and with `upgrades` all.
pub(super) fn of_chart(
    transition: &Transition,
    crds: &[ChartCrd],
    upgrades: bool,
    facts: &Facts,
) -> Result<Vec<Declared>, Halt> {
    let instances = instances(transition);
    let is_from_subchart = |each: &Declared| each.body.annotation(post_render::FILE_NAME).contains("/charts/");
    let installs_subchart = transition.action == Action::Install && transition.after.iter().any(is_from_subchart);
    // A subchart whose CRD is absent and unused is most likely switched off.
    let is_used = |(crd, in_subchart): &ChartCrd| {
        !in_subchart || installs_subchart || instances.iter().any(|each| post_render::defines(crd, &each.body))
    };
    let relevant = || crds.iter().filter(|each| upgrades || is_used(each));
    facts.require(relevant().map(|(crd, _)| Question::Metadata(key_of(crd))))?;
    let mut needed = Vec::new();
    for each @ (crd, _) in relevant() {
        if facts.metadata(&key_of(crd))?.map_or(is_used(each), |_| upgrades) {
            let mut body = crd.clone();
            desired::normalise(&mut body);
            needed.push(Declared { key: key_of(crd), body });
        }
    }
    Ok(needed)
}

/// Writes the CRDs, and waits until their instances among the objects are served.
pub(super) fn install(transition: &Transition, crds: Vec<Declared>) -> Vec<Step> {
    let is_defined = |each: &&Declared| crds.iter().any(|crd| post_render::defines(&crd.body, &each.body));
    let waits: Vec<_> =
        instances(transition).into_iter().filter(is_defined).map(|each| Step::AwaitKind(each.key.clone())).collect();
    crds.into_iter().map(Step::Apply).chain(waits).collect()
}
