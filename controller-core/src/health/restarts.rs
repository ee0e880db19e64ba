//! Notices containers that have crashed and run again. A kubelet restarts the first time at once, so the workload may
//! never look unhealthy.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::cause::{containers, last_end};
use crate::api::object::Object;

/// By the Pod's UID and the container's name. Counts need no clock, which a node may not share with the agent.
#[derive(Debug, Default)]
pub struct Restarts(HashMap<(String, String), Counts>);

#[derive(Debug)]
struct Counts {
    when_first_ready: u64,
    last: u64,
}

impl Restarts {
    /// Gives each Pod that has crashed since the last call, as it would have looked at that moment.
    pub fn note(&mut self, pods: &[Value]) -> Vec<Value> {
        let mut fallen = Vec::new();
        for (pod, container) in pods.iter().flat_map(|pod| containers(pod).map(move |container| (pod, container))) {
            let key = (pod.uid().to_owned(), container.text("/name").to_owned());
            let count = container["restartCount"].as_u64().unwrap_or(0);
            if let Some(counts) = self.0.get_mut(&key) {
                let is_repeated = count >= counts.when_first_ready.saturating_add(2);
                if count > counts.last && last_end(container).is_some_and(|end| is_repeated || is_its_own_doing(end)) {
                    fallen.push(at_its_crash(pod, container));
                }
                counts.last = count;
            } else if container["ready"] == true {
                self.0.insert(key, Counts { when_first_ready: count, last: count });
            }
        }
        fallen
    }
}

/// The other codes follow a signal. A liveness probe sends one again and again, and a node that shuts down only once.
fn is_its_own_doing(end: &Value) -> bool {
    end["reason"] == "OOMKilled" || !matches!(end["exitCode"].as_i64(), Some(0 | 137 | 143))
}

fn at_its_crash(pod: &Value, container: &Value) -> Value {
    let waiting = json!({
        "name": container["name"], "ready": false,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": last_end(container)},
    });
    let status = json!({"phase": "Running", "podIP": pod["status"]["podIP"], "containerStatuses": [waiting]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": pod["metadata"], "spec": pod["spec"], "status": status})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::cause;

    /// What each look finds. It sees the container ready or not, after so many restarts, the last with this end.
    fn causes(looks: &[(bool, u64, u8, &str)]) -> Vec<String> {
        let mut restarts = Restarts::default();
        let look = |(ready, count, code, reason): &(bool, u64, u8, &str)| {
            let container = json!({
                "name": "app", "ready": ready, "restartCount": count,
                "state": {"running": {}}, "lastState": {"terminated": {"exitCode": code, "reason": reason}},
            });
            let fallen = restarts.note(&[json!({"status": {"containerStatuses": [container]}})]);
            cause::of(&Value::Null, &fallen.iter().collect::<Vec<_>>(), &[], &[]).unwrap_or_default()
        };
        looks.iter().map(look).collect()
    }

    #[test]
    fn a_restart_counts_once_and_only_after_the_container_was_ready() {
        let looks = [(false, 0, 1, ""), (true, 1, 1, "Error"), (true, 2, 4, "Error"), (true, 2, 4, "Error")];
        assert_eq!(causes(&looks), ["", "", "CrashLoopBackOff: container app exits with code 4", ""]);
        assert!(causes(&[(true, 0, 0, ""), (true, 1, 137, "OOMKilled")])[1].starts_with("OOMKilled"));
    }

    #[test]
    fn a_signal_counts_from_its_second_time_and_a_power_cut_never() {
        let killed = causes(&[(true, 3, 0, ""), (true, 4, 137, "Error"), (true, 5, 137, "Error")]);
        assert_eq!(killed.iter().map(String::is_empty).collect::<Vec<_>>(), [true, true, false]);
        assert_eq!(causes(&[(true, 0, 0, ""), (true, 1, 255, "Unknown"), (true, 2, 255, "Unknown")]), ["", "", ""]);
    }
}
