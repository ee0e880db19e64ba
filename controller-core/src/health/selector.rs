//! Which Pods are a workload's.

use std::fmt;

use serde_json::Value;

use crate::api::object::{Object, group_of};

/// A label selector. Its text is the `labelSelector` of a list request, for its Pods or a ReplicaSet.
pub struct Selector<'a>(Vec<Requirement<'a>>);

struct Requirement<'a> {
    key: &'a str,
    /// With none, the key alone counts.
    values: Vec<&'a str>,
    is_negated: bool,
}

impl<'a> Selector<'a> {
    /// `None` for a kind that has no Pods, and for a selector that would match them all.
    pub fn of(workload: &'a Value) -> Option<Self> {
        let has_pods = matches!(
            (group_of(workload.api_version()), workload.kind()),
            ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet")
                | ("batch", "Job")
                | ("argoproj.io", "Rollout")
        );
        Some(Self::from_labels(&workload["spec"]["selector"])).filter(|selector| has_pods && !selector.0.is_empty())
    }

    /// From a `LabelSelector`. An empty one matches everything.
    pub fn from_labels(selector: &'a Value) -> Self {
        let labels = selector["matchLabels"].as_object().into_iter().flatten().map(|(key, value)| Requirement {
            key,
            values: vec![value.as_str().unwrap_or_default()],
            is_negated: false,
        });
        let expressions = selector.items("/matchExpressions").iter().map(|each| Requirement {
            key: each.text("/key"),
            values: each.items("/values").iter().filter_map(Value::as_str).collect(),
            is_negated: matches!(each.text("/operator"), "NotIn" | "DoesNotExist"),
        });
        Self(labels.chain(expressions).collect())
    }

    pub fn matches(&self, object: &Value) -> bool {
        self.0.iter().all(|each| {
            let label = object["metadata"]["labels"][each.key].as_str();
            label.is_some_and(|value| each.values.is_empty() || each.values.contains(&value)) != each.is_negated
        })
    }
}

impl fmt::Display for Selector<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spell = |Requirement { key, values, is_negated }: &Requirement| match (values.as_slice(), is_negated) {
            ([], false) => (*key).to_owned(),
            ([], true) => format!("!{key}"),
            ([value], false) => format!("{key}={value}"),
            (_, false) => format!("{key} in ({})", values.join(",")),
            (_, true) => format!("{key} notin ({})", values.join(",")),
        };
        out.write_str(&self.0.iter().map(spell).collect::<Vec<_>>().join(","))
    }
}
