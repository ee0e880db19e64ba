//! Objects that are modified, missing or extra.

use std::collections::HashMap;

use serde_json::Value;

use super::Detector;
use super::finding::{Finding, FindingId, Remediation};
use super::snapshot::{Observed, ObservedObject, Wanted};
use crate::api::keys::ObjectKey;
use crate::api::marks;
use crate::api::object::Object;
use crate::plan::compare::{self, Comparison, Policy};
use crate::plan::managers::DeployWrites;
use crate::plan::ownership::{self, Holder};
use crate::plan::pointer::Pattern;
use crate::plan::rules::IgnoreRules;
use crate::plan::{desired, patch};

pub const REPLICAS: &str = "/spec/replicas";

/// One object with all that its comparison depends on.
#[derive(Clone, Copy)]
pub struct ComparedObject<'a> {
    pub wanted: &'a Wanted,
    pub desired: &'a Value,
    pub observed: &'a ObservedObject,
    pub trusted: Option<DeployWrites>,
}

impl ComparedObject<'_> {
    pub fn rules(&self) -> IgnoreRules {
        let mut rules = IgnoreRules::for_object(&self.wanted.spec, &self.observed.key, self.desired);
        rules.paths.extend(Pattern::parse(REPLICAS).filter(|_| self.observed.autoscaled));
        rules
    }

    pub fn holder(&self, live: &Value) -> Holder {
        ownership::holder(live, &self.wanted.spec.release, self.desired.annotation(marks::SET_ID))
    }

    /// The local comparison, before the server has its say. `None` if nothing of ours differs.
    pub fn compare(&self, live: &Value, widen: bool) -> Option<Comparison> {
        let rules = self.rules();
        if rules.whole_object || desired::is_create_only(self.desired) || matches!(self.holder(live), Holder::Other(_))
        {
            return None;
        }
        compare::compare(self.desired, live, Policy { rules: &rules, trusted: self.trusted, widen })
    }

    /// The drift, as far as the server has confirmed it.
    pub fn drift(&self) -> Option<Comparison> {
        let live = self.observed.live.as_ref()?;
        let local = self.compare(live, false)?;
        match &self.observed.answer {
            Some(answer) => local.confirmed_by(answer, live),
            None => Some(local),
        }
    }

    fn finding(&self) -> Option<Finding> {
        let key = &self.observed.key;
        let Some(live) = &self.observed.live else {
            let missing = Finding::about(FindingId::ObjectMissing, key, "missing").remedy(Remediation::Create);
            return (!self.observed.expired).then_some(missing);
        };
        if desired::is_create_only(self.desired) {
            return None;
        }
        let not_owned = Finding::about(FindingId::ObjectNotOwned, key, "is not owned by us");
        // A terminating object is put back once it is gone.
        let remedy = (!live.is_terminating()).then_some(Remediation::Patch);
        match self.holder(live) {
            Holder::Other(other) => {
                // A change of the release's name has handed it over, and was then taken back.
                let reclaim = ownership::is_of_same_bundle(live, self.desired).then_some(Remediation::Restore);
                Some(not_owned.details(format!("it belongs to {other}")).remedy(reclaim))
            }
            Holder::Nobody => {
                let changed_by = self.drift().map(|drift| drift.authors()).unwrap_or_default();
                Some(Finding { changed_by, ..not_owned.details("it was made outside the release").remedy(remedy) })
            }
            Holder::Us | Holder::UsUnmarked => {
                let drift = self.drift()?;
                let shown = self.wanted.redactor.patch(key, patch::merge_patch(live, &drift.target));
                let modified = Finding::about(FindingId::ObjectModified, key, "modified").details(shown).remedy(remedy);
                Some(Finding { changed_by: drift.authors(), ..modified })
            }
        }
    }
}

fn extra(wanted: &Wanted, observed: &ObservedObject) -> Option<Finding> {
    let (key, live) = (&observed.key, observed.live.as_ref()?);
    let is_ours = ownership::holder(live, &wanted.spec.release, "") == Holder::Us;
    if !is_ours || IgnoreRules::for_object(&wanted.spec, key, &Value::Null).whole_object {
        return None;
    }
    let finding = Finding::about(FindingId::ObjectExtra, key, "extra");
    Some(if desired::is_kept(live) || desired::is_irreplaceable(key) {
        finding.details("it has left the bundle, and is never pruned; delete it by hand")
    } else {
        finding.remedy((!live.is_terminating()).then_some(Remediation::Prune))
    })
}

pub struct ObjectDetector;

impl Detector for ObjectDetector {
    fn name(&self) -> &'static str {
        "objects"
    }

    fn detect(&self, wanted: &Wanted, observed: &Observed, findings: &mut Vec<Finding>) -> Result<(), String> {
        let trusted = wanted.trusted_writes(observed);
        let desired: HashMap<ObjectKey, &Value> =
            wanted.objects.iter().map(|each| (ObjectKey::of(each), each)).collect();
        let malformed = IgnoreRules::problems_in(&wanted.spec.compare_patches).into_iter();
        findings.extend(malformed.map(|problem| Finding::new(FindingId::RuleMalformed, problem)));
        let mut errors = Vec::new();
        for object in &observed.objects {
            if let Some(error) = &object.error {
                errors.push(format!("{}: {error}", object.key));
            } else if object.extra {
                findings.extend(extra(wanted, object));
            } else if let Some(desired) = desired.get(&object.key) {
                let subject = ComparedObject { wanted, desired, observed: object, trusted };
                let rules = subject.rules();
                let malformed = |problem| {
                    Finding::about(FindingId::RuleMalformed, &object.key, &format!("has a bad rule: {problem}"))
                };
                findings.extend(rules.problems.iter().map(malformed));
                findings.extend(if rules.whole_object { None } else { subject.finding() });
            }
        }
        if errors.is_empty() { Ok(()) } else { Err(errors.join("; ")) }
    }
}
