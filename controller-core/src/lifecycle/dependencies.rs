//! `dependsOn`: whether a bundle may be deployed yet. Pure.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};

use crate::api::bundle_deployment::{BundleDeployment, Dependency};
use crate::api::keys::BundleName;
use crate::api::marks;

const STATES: [&str; 7] = ["Ready", "NotReady", "WaitApplied", "ErrApplied", "OutOfSync", "Modified", "Pending"];

/// The bundles that wait for others, indexed so that a change finds only those whom it concerns.
#[derive(Debug, Default)]
pub(super) struct Dependants {
    waiting: BTreeMap<BundleName, Vec<Dependency>>,
    /// By the name that they wait for, which is empty for a selector.
    by_name: BTreeMap<String, BTreeSet<BundleName>>,
}

impl Dependants {
    /// With no dependencies, the bundle no longer waits.
    pub fn set(&mut self, bundle: &BundleName, dependencies: &[Dependency]) {
        if self.waiting.get(bundle).map_or(&[][..], Vec::as_slice) == dependencies {
            return;
        }
        for old in self.waiting.remove(bundle).unwrap_or_default() {
            if self.by_name.get_mut(&old.name).is_some_and(|names| names.remove(bundle) && names.is_empty()) {
                self.by_name.remove(&old.name);
            }
        }
        for new in dependencies {
            self.by_name.entry(new.name.clone()).or_default().insert(bundle.clone());
        }
        if !dependencies.is_empty() {
            self.waiting.insert(bundle.clone(), dependencies.to_vec());
        }
    }

    /// Those whose wait may end, or get other words, now that a BundleDeployment has come, changed or gone.
    pub fn concerned_by(&self, old: Option<&BundleDeployment>, new: Option<&BundleDeployment>) -> Vec<BundleName> {
        let [before, after] = [old, new].map(|each| each.map_or(&[][..], |each| &each.spec.depends_on));
        if before != after {
            // A cycle may have been closed or broken, and each of its members names it.
            return self.waiting.keys().cloned().collect();
        }
        let [before, after] = [old, new].map(|each| each.map(|each| (each.state(), &each.metadata.labels)));
        if before == after {
            return Vec::new();
        }
        let concerned: BTreeSet<_> = old.into_iter().chain(new).flat_map(|each| self.waiting_for(each)).collect();
        concerned.into_iter().collect()
    }

    pub fn waiting_for(&self, other: &BundleDeployment) -> Vec<BundleName> {
        let is_selected = |dependency: &Dependency| {
            dependency
                .selector
                .as_ref()
                .is_some_and(|selector| matches(selector, other.metadata.labels.as_ref()) == Ok(true))
        };
        let selects = |bundle: &&BundleName| self.waiting.get(*bundle).is_some_and(|all| all.iter().any(is_selected));
        let named = self.by_name.get(other.label(marks::BUNDLE_NAME)).into_iter().flatten();
        named.chain(self.by_name.get("").into_iter().flatten().filter(selects)).cloned().collect()
    }
}

/// Gives what `acceptedStates` names.
pub type StateOf<'a> = &'a dyn Fn(&BundleDeployment) -> &'static str;

/// Why the bundle must wait, if it must.
pub fn obstacle(deployment: &BundleDeployment, all: &[Arc<BundleDeployment>], state_of: StateOf<'_>) -> Option<String> {
    let blockers = match blockers(deployment, all, state_of) {
        Ok(blockers) if blockers.is_empty() => return None,
        Ok(blockers) => blockers,
        Err(problem) => return Some(problem),
    };
    let names: BTreeSet<&str> = blockers.iter().map(|each| each.name()).collect();
    let waiting = format!("dependent bundle(s) are not ready: [{}]", Vec::from_iter(names).join(" "));
    Some(
        cycle(deployment, all, state_of)
            .map_or_else(|| waiting.clone(), |path| format!("{waiting}; dependency cycle: {}", path.join(" -> "))),
    )
}

pub fn matches(selector: &LabelSelector, labels: Option<&BTreeMap<String, String>>) -> Result<bool, String> {
    let selector =
        Selector::try_from(selector.clone()).map_err(|error| format!("the label selector is invalid: {error}"))?;
    Ok(selector.matches(labels.unwrap_or(&BTreeMap::new())))
}

fn blockers<'a>(
    deployment: &BundleDeployment,
    all: &'a [Arc<BundleDeployment>],
    state_of: StateOf<'_>,
) -> Result<Vec<&'a BundleDeployment>, String> {
    let mut blockers = Vec::new();
    for dependency in deployment.spec.depends_on.iter().filter(|each| !each.name.is_empty() || each.selector.is_some())
    {
        if let Some(state) = dependency.accepted_states.iter().find(|state| !STATES.contains(&state.as_str())) {
            return Err(format!("dependsOn: {state:?} is not one of the states {}", STATES.join(", ")));
        }
        let accepts = |state| {
            if dependency.accepted_states.is_empty() {
                state == "Ready"
            } else {
                dependency.accepted_states.iter().any(|each| each == state)
            }
        };
        let mut found = false;
        for other in all {
            if selects(dependency, deployment, other).map_err(|problem| format!("dependsOn: {problem}"))? {
                found = true;
                blockers.extend((!accepts(state_of(other))).then_some(other.as_ref()));
            }
        }
        if !found {
            let wanted = if dependency.name.is_empty() {
                serde_json::json!(dependency.selector).to_string()
            } else {
                dependency.name.clone()
            };
            return Err(format!("no bundles matching {wanted} are deployed to this cluster"));
        }
    }
    Ok(blockers)
}

fn selects(dependency: &Dependency, dependant: &BundleDeployment, other: &BundleDeployment) -> Result<bool, String> {
    let is_named = other.label(marks::BUNDLE_NAME) == dependency.name
        && other.label(marks::BUNDLE_NAMESPACE) == dependant.label(marks::BUNDLE_NAMESPACE);
    let is_selected =
        dependency.selector.as_ref().map_or(Ok(true), |selector| matches(selector, other.metadata.labels.as_ref()))?;
    Ok(is_selected && (is_named || dependency.name.is_empty()))
}

/// The shortest chain of waiting bundles that leads back to `start`.
fn cycle<'a>(
    start: &'a BundleDeployment,
    all: &'a [Arc<BundleDeployment>],
    state_of: StateOf<'_>,
) -> Option<Vec<&'a str>> {
    let mut seen = BTreeSet::new();
    let mut paths = VecDeque::from([(start, vec![start.name()])]);
    while let Some((last, path)) = paths.pop_front() {
        for next in blockers(last, all, state_of).unwrap_or_default() {
            let longer = [path.as_slice(), &[next.name()]].concat();
            if next.name() == start.name() {
                return Some(longer);
            }
            if seen.insert(next.name()) {
                paths.push_back((next, longer));
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::lenient;

    fn obstacle(deployment: &BundleDeployment, all: &[Arc<BundleDeployment>]) -> Option<String> {
        super::obstacle(deployment, all, &BundleDeployment::state)
    }

    fn bundle(name: &str, ready: bool, depends_on: &Value) -> Arc<BundleDeployment> {
        let sent = json!({
            "metadata": {"name": name, "labels": {marks::BUNDLE_NAME: name, "tier": "data"}},
            "spec": {"dependsOn": depends_on},
            "status": {"ready": ready, "nonModified": true},
        });
        Arc::new(lenient::decode(sent).unwrap())
    }

    #[test]
    fn every_match_must_be_in_an_accepted_state() {
        let all = [bundle("b", false, &json!([])), bundle("a", false, &json!([])), bundle("c", true, &json!([]))];
        let check = |depends_on| obstacle(&bundle("app", false, &depends_on), &all);
        assert_eq!(check(json!([{}, {"name": "c"}, {"name": "a", "acceptedStates": ["NotReady"]}])), None);
        let by_label = json!([{"selector": {"matchLabels": {"tier": "data"}}}]);
        assert_eq!(check(by_label).unwrap(), "dependent bundle(s) are not ready: [a b]");
        assert!(check(json!([{"name": "absent"}])).unwrap().contains("no bundles matching absent"));
        assert!(check(json!([{"name": "c", "acceptedStates": ["ready"]}])).unwrap().contains("\"ready\" is not"));
    }

    #[test]
    fn a_change_of_state_concerns_only_those_who_wait_for_that_bundle() {
        let (mut dependants, tier) =
            (Dependants::default(), |tier| json!([{"selector": {"matchLabels": {"tier": tier}}}]));
        for (name, depends_on) in
            [("w", json!([{"name": "a"}])), ("x", json!([{"name": "b"}])), ("y", tier("data")), ("z", tier("web"))]
        {
            dependants.set(&name.into(), &bundle(name, false, &depends_on).spec.depends_on);
        }
        let [unready, ready] = [false, true].map(|is_ready| bundle("a", is_ready, &json!([])));
        assert_eq!(dependants.concerned_by(Some(&unready), Some(&ready)), ["w".into(), "y".into()]);
        assert_eq!(dependants.concerned_by(Some(&ready), Some(&ready)), []);
        dependants.set(&"w".into(), &[]);
        assert_eq!(dependants.concerned_by(Some(&ready), None), ["y".into()]);
    }

    #[test]
    fn a_cycle_is_named() {
        let all = [bundle("a", false, &json!([{"name": "b"}])), bundle("b", false, &json!([{"name": "a"}]))];
        assert!(obstacle(&all[0], &all).unwrap().ends_with("dependency cycle: a -> b -> a"));
        assert!(!obstacle(&bundle("outside", false, &json!([{"name": "a"}])), &all).unwrap().contains("cycle"));
    }
}
