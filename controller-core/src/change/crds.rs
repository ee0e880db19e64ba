//! CRDs that must be on the cluster, or up to date, before Helm can go on. None is ever deleted here.

use std::collections::HashSet;

use serde_json::Value;

use super::facts::{Facts, Halt, Question};
use super::refusal::{Fault, Refusal};
use super::steps::Step;
use super::transition::{self, Action, Declared, Transition};
use crate::api::keys::ObjectKey;
use crate::api::ledger::Digest;
use crate::api::object::Object;
use crate::bundle::post_render;
use crate::plan::desired;

/// A CRD in a chart's `crds/`. It is kept as text, since its schemas are seldom needed and ten times as large parsed.
pub struct ChartCrd {
    key: ObjectKey,
    /// The CRD without its versions.
    outline: Value,
    text: String,
    /// Absent for a subchart's, which Helm's record does not hold.
    digest: Option<Digest>,
}

impl ChartCrd {
    pub fn new(mut crd: Value, in_subchart: bool) -> Self {
        let key = ObjectKey { namespace: String::new(), ..ObjectKey::of(&crd) };
        let digest = (!in_subchart).then(|| transition::digest(&crd));
        desired::normalise(&mut crd);
        let text = crd.to_string();
        crd.pointer_mut("/spec/versions").map(Value::take);
        Self { key, outline: crd, text, digest }
    }

    pub(super) fn digest_in_record(&self) -> Option<Digest> {
        self.digest.clone()
    }

    fn is_in_subchart(&self) -> bool {
        self.digest.is_none()
    }

    fn declared(&self) -> Result<Declared, Refusal> {
        let unreadable = |error| Refusal::new(Fault::Bundle, format!("cannot read {}: {error}", self.key));
        Ok(Declared { key: self.key.clone(), body: serde_json::from_str(&self.text).map_err(unreadable)? })
    }
}

/// Whether Helm must leave a chart's `crds/` to the agent on install. It would overwrite one that exists.
pub fn any_exists(crds: &[ChartCrd], facts: &Facts) -> Result<bool, Halt> {
    facts.require(crds.iter().map(|crd| Question::Metadata(crd.key.clone())))?;
    Ok(crds.iter().any(|crd| facts.metadata(&crd.key).is_ok_and(|live| live.is_some())))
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
    let is_used = |crd: &ChartCrd| {
        !crd.is_in_subchart()
            || installs_subchart
            || instances.iter().any(|each| post_render::defines(&crd.outline, &each.body))
    };
    let relevant = || crds.iter().filter(|each| upgrades || is_used(each));
    facts.require(relevant().map(|crd| Question::Metadata(crd.key.clone())))?;
    let mut needed = Vec::new();
    for crd in relevant() {
        if facts.metadata(&crd.key)?.map_or(is_used(crd), |_| upgrades) {
            needed.push(crd.declared()?);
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
