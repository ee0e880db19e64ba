//! What a list of conditions says, by the polarity of each type.

use serde_json::Value;

use super::words::{Tone, tone};
use crate::api::drift_monitor::Health::{Degraded, Healthy, Progressing, Suspended};
use crate::api::object::Object;
use crate::health::conditions::ObjectCondition;
use crate::health::opinion::Opinion;
use crate::health::progress;

#[derive(Clone, Copy, PartialEq)]
enum ConditionRole {
    /// True when the whole object works.
    Summary,
    /// True when it has come to a good end. A lasting object with a summary may have it False.
    End,
    /// False when the spec was refused.
    Check,
    /// False until a step that the object needs is done.
    Step,
    /// True when the whole object is broken.
    Failure,
    NotReady,
    Pause,
    Other,
}

fn role(kind: &str) -> ConditionRole {
    // `example.com/Ready`, `ACK.Terminal`
    match kind.rsplit(['/', '.']).next().unwrap_or(kind) {
        "Ready" | "ready" | "Available" | "Healthy" => ConditionRole::Summary,
        "Succeeded" | "Complete" | "Completed" => ConditionRole::End,
        "Accepted" | "Admitted" | "ReconcileSuccess" | "ResolvedRefs" | "Synced" | "Valid" | "Validated" => {
            ConditionRole::Check
        }
        "Applied" | "Configured" | "Deployed" | "Established" | "Installed" | "Programmed" | "Provisioned"
        | "Reconciled" | "ResourceSynced" => ConditionRole::Step,
        "Conflicted" | "Degraded" | "Denied" | "Error" | "ErrorOccurred" | "Failed" | "Failure" | "HasErrors"
        | "Invalid" | "InvalidSpec" | "Rejected" | "Stalled" | "Terminal" => ConditionRole::Failure,
        "NotReady" => ConditionRole::NotReady,
        "Hibernated" | "Paused" | "ReconciliationPaused" | "Stopped" | "Suspended" => ConditionRole::Pause,
        _ => ConditionRole::Other,
    }
}

/// The conditions of a status or of one of its parts. Some operators append to a history, so the last of a type counts.
pub struct List<'a>(Vec<(ObjectCondition<'a>, &'a Value)>);

impl<'a> List<'a> {
    pub fn of(holder: &'a Value) -> Self {
        let mut seen = std::collections::HashSet::new();
        let all = holder.items("/conditions").iter().map(|raw| (ObjectCondition::lenient(raw), raw));
        let mut latest: Vec<_> = all.rev().filter(|(each, _)| seen.insert(each.kind)).collect();
        latest.reverse();
        Self(latest)
    }

    pub fn is_ready(&self) -> bool {
        self.0.iter().any(|(each, _)| each.is("Ready", "True"))
    }

    /// Whether one of them speaks for the whole object.
    pub fn has_summary(&self) -> bool {
        self.0.iter().any(|(each, _)| role(each.kind) == ConditionRole::Summary)
    }

    /// Why even the newest condition is of an older spec. Some operators stamp only those that change.
    pub fn lag(&self, object: &Value) -> Option<String> {
        let wanted = object["metadata"]["generation"].as_i64()?;
        let seen = |(_, raw): &(ObjectCondition, &Value)| raw["observedGeneration"].as_i64().filter(|seen| *seen > 0);
        let seen = self.0.iter().filter(|(each, _)| role(each.kind) != ConditionRole::Other).filter_map(seen).max()?;
        (seen < wanted).then(|| progress::lag(object, wanted, seen))
    }

    /// One for each condition that says something.
    pub fn opinions(&self) -> impl Iterator<Item = Opinion> {
        let (is_ready, has_summary) = (self.is_ready(), self.has_summary());
        self.0.iter().filter_map(move |(each, raw)| {
            let sure = |health| Some(Opinion::sure(health, describe(*each)));
            let unsure = |health| Some(Opinion::unsure(health, describe(*each)));
            let why = cause(*each, raw);
            match (role(each.kind), each.status) {
                _ if each.reason == "Error" => sure(Degraded),
                (ConditionRole::End, "False" | "Unknown") if has_summary => None,
                (ConditionRole::Summary | ConditionRole::End | ConditionRole::Check | ConditionRole::Step, "True") => {
                    unsure(Healthy)
                }
                (
                    ConditionRole::Summary | ConditionRole::End | ConditionRole::Check | ConditionRole::Step,
                    "Unknown",
                ) => {
                    if tone(each.reason) == Some(Tone::Bad) {
                        sure(Degraded)
                    } else {
                        unsure(Progressing)
                    }
                }
                (ConditionRole::Summary | ConditionRole::End | ConditionRole::Step, "False") => match why {
                    Some(Tone::Bad) => sure(Degraded),
                    Some(Tone::Paused) => unsure(Suspended),
                    _ if is_ready => unsure(Progressing),
                    _ => sure(Progressing),
                },
                (ConditionRole::Check, "False") | (ConditionRole::NotReady, "True") => match why {
                    Some(Tone::Busy) => sure(Progressing),
                    Some(Tone::Paused) => unsure(Suspended),
                    _ => sure(Degraded),
                },
                (ConditionRole::Failure, "True") => sure(Degraded),
                (ConditionRole::Pause, "True") => unsure(Suspended),
                (ConditionRole::Other, "True") if each.kind == "Reconciling" => sure(Progressing),
                // The rest are details, for which a summary has made allowance.
                (ConditionRole::Other, _) if !is_ready => detail(*each, why).and_then(|tone| unsure(tone.health())),
                _ => None,
            }
        })
    }
}

fn detail(condition: ObjectCondition, why: Option<Tone>) -> Option<Tone> {
    match (tone(condition.kind), condition.status) {
        (Some(Tone::Bad), "True") => Some(Tone::Bad),
        // As on a Deployment, `Progressing` may stay True after the rollout.
        (Some(Tone::Busy), "True") if why != Some(Tone::Good) && condition.reason != "NewReplicaSetAvailable" => {
            Some(Tone::Busy)
        }
        (Some(Tone::Bad | Tone::Paused), _) => None,
        (_, "False") if tone(condition.reason) == Some(Tone::Bad) => Some(Tone::Bad),
        (Some(Tone::Good), "False")
            if ["Ready", "Healthy", "Available"].iter().any(|it| condition.kind.ends_with(it)) =>
        {
            Some(Tone::Busy)
        }
        (Some(Tone::Good), "True") => Some(Tone::Good),
        _ => None,
    }
}

/// Why a condition is as it is: by Cluster API's severity, else its reason, else its message.
fn cause(condition: ObjectCondition, raw: &Value) -> Option<Tone> {
    match (raw.text("/severity"), tone(condition.reason)) {
        ("Error", _) => Some(Tone::Bad),
        ("Info", Some(Tone::Bad)) => Some(Tone::Busy),
        (_, Some(said @ (Tone::Bad | Tone::Paused | Tone::Busy))) => Some(said),
        (_, said) => tone(condition.message).filter(|it| matches!(it, Tone::Bad | Tone::Busy)).or(said),
    }
}

fn describe(condition: ObjectCondition) -> String {
    let ObjectCondition { kind, status, reason, message } = condition;
    let reason = if reason.is_empty() || reason == kind { String::new() } else { format!(" ({reason})") };
    format!("{kind} is {status}{reason}{}{message}", if message.is_empty() { "" } else { ": " })
}
