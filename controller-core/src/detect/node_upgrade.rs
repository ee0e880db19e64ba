//! Whether to raise the Plan of Rancher's system-upgrade-controller, which then upgrades the nodes that it selects.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;

use super::kube_version::{self, is_older, is_older_minor};
use crate::api::drift_monitor::IgnoreRule;
use crate::api::object::Object;
use crate::api::{marks, names};
use crate::health::Selector;

pub const PLAN_API_VERSION: &str = "upgrade.cattle.io/v1";
const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

#[derive(Clone, Debug, PartialEq)]
pub struct PlanName {
    pub namespace: String,
    pub name: String,
}

impl PlanName {
    /// What the agent raises is no drift in a bundle that has the Plan.
    pub fn ignore_rule(&self) -> IgnoreRule {
        let mark = format!("/metadata/annotations/{}", marks::RAISED_TO.replace('/', "~1"));
        IgnoreRule {
            api_version: PLAN_API_VERSION.into(),
            kind: "Plan".into(),
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            paths: vec!["/spec/version".into(), mark],
            managers: Vec::new(),
        }
    }
}

impl FromStr for PlanName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().split_once('/') {
            Some((namespace, name)) if names::is_dns_label(namespace) && name.split('.').all(names::is_dns_label) => {
                Ok(Self { namespace: namespace.into(), name: name.into() })
            }
            _ => Err("write NAMESPACE/NAME, such as system-upgrade/agents".into()),
        }
    }
}

impl fmt::Display for PlanName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the Plan {}/{}", self.namespace, self.name)
    }
}

/// A cluster in which some kubelet is outdated.
pub struct NodeUpgrade<'a> {
    pub plan: &'a Value,
    /// All in its namespace, where their controller runs.
    pub plans: &'a [Value],
    pub nodes: &'a [Value],
    /// The control plane's version.
    pub target: &'a str,
    /// `--min-kubelet-version`, or empty.
    pub minimum: &'a str,
}

impl NodeUpgrade<'_> {
    /// `Ok` if the Plan is to be raised to the target. Otherwise where it stands, as the rest of a sentence about it.
    pub fn check(&self) -> Result<(), String> {
        let (target, version) = (self.target, self.plan.text("/spec/version"));
        let selector = Selector::from_labels(&self.plan["spec"]["nodeSelector"]);
        let (selected, others): (Vec<&Value>, Vec<&Value>) = self.nodes.iter().partition(|node| selector.matches(node));
        let is_outdated = |node: &&Value| kube_version::is_outdated_kubelet(kubelet(node), target, self.minimum);
        let describe = |node: &Value| format!("the node {} runs {}", node.name(), kubelet(node));
        let refuse = |cause: String| Err(format!("is not raised to {target}: {cause}"));

        if !self.plan.items("/status/applying").is_empty() {
            return Err(self.progress(&selected));
        }
        if !selected.iter().any(is_outdated) {
            return Err("selects none of these nodes".into());
        }
        if kube_version::parse(version).is_none() {
            return refuse("its spec.version names no version; one that follows a channel is left alone".into());
        }
        if !is_older(version, target) {
            return Err(self.progress(&selected));
        }
        if !is_one_step(version, target) {
            return refuse(format!("it names {version}, and a minor version must not be skipped"));
        }
        if let Some(node) = selected.iter().find(|node| is_older(target, kubelet(node))) {
            return refuse(format!("{}, and would be downgraded", describe(node)));
        }
        if let Some(node) = selected.iter().find(|node| !is_one_step(kubelet(node), target)) {
            return refuse(format!("{}, and a minor version must not be skipped", describe(node)));
        }
        // The API server that has answered may be the only one that is upgraded.
        let is_old_server = |node: &&&Value| {
            node["metadata"]["labels"][CONTROL_PLANE].is_string() && is_older_minor(kubelet(node), target)
        };
        if let Some(node) = others.iter().find(is_old_server) {
            return Err(format!("waits for the control plane, in which {}", describe(node)));
        }
        match self.plans.iter().find(|plan| !plan.items("/status/applying").is_empty()) {
            Some(other) => Err(format!("waits for the Plan {}, which is being applied", other.name())),
            None => Ok(()),
        }
    }

    fn progress(&self, selected: &[&Value]) -> String {
        let (status, version) = (&self.plan["status"], self.plan.text("/spec/version"));
        let done = selected.iter().filter(|node| !is_older(kubelet(node), version)).count();
        let applying: Vec<&str> = status.items("/applying").iter().filter_map(Value::as_str).take(5).collect();
        let mut conditions = status.items("/conditions").iter();
        let complaint = conditions.find(|each| each["status"] == "False" && !each.text("/message").is_empty());
        // The controller writes the version as an image's tag.
        let is_heard = status.text("/latestVersion") == version.replace('+', "-");
        let is_complete =
            status.items("/conditions").iter().any(|each| each["type"] == "Complete" && each["status"] == "True");
        let state = match complaint {
            Some(complaint) => format!("{:.300}", complaint.text("/message")),
            None if !applying.is_empty() => format!("it is being applied to {}", applying.join(", ")),
            None if !is_heard => "its controller has yet to take it up".into(),
            None if is_complete => "its controller has nothing left to do".into(),
            None => "its controller is at work".into(),
        };
        format!("names {version:.60}, which {done} of its {} node(s) run; {state}", selected.len())
    }
}

pub fn kubelet(node: &Value) -> &str {
    node.text("/status/nodeInfo/kubeletVersion")
}

/// Never so for a version that does not parse.
fn is_one_step(from: &str, to: &str) -> bool {
    let versions = kube_version::parse(from).zip(kube_version::parse(to));
    versions
        .is_some_and(|([major, minor, _], [to_major, to_minor, _])| major == to_major && to_minor.abs_diff(minor) <= 1)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const TARGET: &str = "v1.34.2+k3s1";

    fn plan(version: &str) -> Value {
        let selector = json!({"matchExpressions": [{"key": CONTROL_PLANE, "operator": "DoesNotExist"}]});
        json!({"metadata": {"name": "agents"}, "spec": {"version": version, "nodeSelector": selector}})
    }

    /// The first kubelet is the server's.
    fn check(plans: &[Value], kubelets: &[&str]) -> Result<(), String> {
        let node = |(index, version): (usize, &&str)| {
            let labels = if index == 0 { json!({CONTROL_PLANE: "true"}) } else { json!({}) };
            json!({"metadata": {"name": index.to_string(), "labels": labels}, "status": {"nodeInfo": {"kubeletVersion": version}}})
        };
        let nodes: Vec<Value> = kubelets.iter().enumerate().map(node).collect();
        NodeUpgrade { plan: &plans[0], plans, nodes: &nodes, target: TARGET, minimum: "" }.check()
    }

    #[test]
    fn a_plan_is_raised_by_one_minor_version_and_takes_no_node_down_or_further() {
        let old = "v1.33.5+k3s1";
        assert_eq!(check(&[plan(old)], &[TARGET, old, TARGET]), Ok(()));
        for (version, kubelets, said) in [
            ("v1.32.0", [TARGET, old, old], "it names v1.32.0, and a minor version"),
            (old, [TARGET, old, "v1.32.9"], "the node 2 runs v1.32.9, and a minor version"),
            (old, [TARGET, old, "v1.34.2+k3s2"], "would be downgraded"),
            ("v1.35.0", [TARGET, old, old], "names v1.35.0"),
            ("", [TARGET, old, old], "channel"),
            (old, [old, old, old], "waits for the control plane"),
            (old, [old, TARGET, TARGET], "selects none"),
        ] {
            let answer = check(&[plan(version)], &kubelets).unwrap_err();
            assert!(answer.contains(said), "{answer}");
        }
    }

    #[test]
    fn one_upgrade_runs_at_a_time_and_its_progress_is_told() {
        let kubelets = [TARGET, TARGET, "v1.33.5"];
        let applying = |version: &str, conditions: Value| {
            let mut plan = plan(version);
            plan["status"] = json!({"applying": ["2"], "conditions": conditions});
            plan
        };
        assert!(check(&[applying("v1.33.6", json!([]))], &kubelets).is_err());
        assert!(
            check(&[plan("v1.33.5"), applying(TARGET, json!([]))], &kubelets)
                .unwrap_err()
                .contains("waits for the Plan")
        );
        assert_eq!(
            check(&[applying(TARGET, json!([]))], &kubelets).unwrap_err(),
            "names v1.34.2+k3s1, which 1 of its 2 node(s) run; it is being applied to 2"
        );
        let failed = json!([{"type": "Complete", "status": "False", "reason": "JobFailed", "message": "Job failed"}]);
        assert!(check(&[applying(TARGET, failed)], &kubelets).unwrap_err().ends_with("Job failed"));
    }
}
