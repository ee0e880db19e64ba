//! Stands in for the kubelet: it runs nothing, and gives each Pod the status that its first image's name asks for.
//!
//! A Pod with any other image is ready at once, or, if it is not meant to restart, succeeds at once.

use std::collections::{HashMap, HashSet};
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::kind::POD;
use super::{Api, Change};
use crate::host::lock;
use crate::wait::eventually;

/// An image that runs for ever and is never ready.
pub const NEVER_READY: &str = "stand-in/never-ready";
/// An image that exits with an error, again and again if it is restarted.
pub const FAILS: &str = "stand-in/fails";
/// An image that cannot be pulled, so that its Pod never starts.
pub const UNPULLABLE: &str = "stand-in/unpullable";
const TAKES: &str = "stand-in/takes:";
const HELD: &str = "stand-in/held:";
const TICK: Duration = Duration::from_millis(50);

/// An image that is ready, or done, after this long.
pub fn takes_seconds(seconds: u64) -> String {
    format!("{TAKES}{seconds}")
}

#[derive(Default)]
struct GateState {
    open: bool,
    /// Its Pods are Running while they are held, and not Pending.
    runs: bool,
    pods: HashSet<String>,
}

/// By image.
type Gates = Mutex<HashMap<String, GateState>>;

pub struct Node {
    gates: Arc<Gates>,
}

/// Holds the Pods of one image while it is closed, and counts them.
pub struct Gate {
    image: String,
    gates: Arc<Gates>,
}

impl Node {
    pub(super) fn start(api: Api) -> Self {
        let gates = Arc::default();
        let weak = Arc::downgrade(&gates);
        thread::spawn(move || {
            while weak.strong_count() > 0 {
                serve(&api, &weak);
                thread::sleep(TICK * 4);
            }
        });
        Self { gates }
    }

    /// A new, closed gate.
    pub fn gate(&self) -> Gate {
        let mut gates = lock(&self.gates);
        let image = format!("{HELD}{}", gates.len());
        gates.insert(image.clone(), GateState::default());
        Gate { image, gates: Arc::clone(&self.gates) }
    }
}

impl Gate {
    pub fn image(&self) -> &str {
        &self.image
    }

    /// Has its Pods run while they are held, as a hook at work does. Otherwise they are Pending.
    #[must_use]
    pub fn running(self) -> Self {
        self.with(|gate| gate.runs = true);
        self
    }

    pub fn open(&self) {
        self.with(|gate| gate.open = true);
    }

    pub fn close(&self) {
        self.with(|gate| gate.open = false);
    }

    /// How many Pods have had this image: for a hook, how often it was started.
    pub fn pods(&self) -> usize {
        self.with(|gate| gate.pods.len())
    }

    #[track_caller]
    pub fn wait_for_pods(&self, count: usize) {
        eventually(&format!("{count} Pods have reached the gate"), || self.pods() >= count);
    }

    fn with<T>(&self, action: impl FnOnce(&mut GateState) -> T) -> T {
        action(lock(&self.gates).entry(self.image.clone()).or_default())
    }
}

/// Serves until the watch breaks or the node is dropped.
fn serve(api: &Api, gates: &Weak<Gates>) {
    let Ok(watch) = api.try_watch(POD, "", "") else { return };
    let mut waiting: HashMap<String, Change> = HashMap::new();
    loop {
        match watch.next(TICK) {
            Ok(change) => {
                let uid = change.object["metadata"]["uid"].as_str().unwrap_or_default().to_owned();
                if change.deleted || !is_waiting(&change.object) {
                    waiting.remove(&uid);
                } else {
                    waiting.entry(uid).or_insert(change);
                }
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        let Some(gates) = gates.upgrade() else { return };
        waiting.retain(|uid, pod| !(is_due(api, &gates, uid, pod) && report(api, uid, pod, image(&pod.object))));
    }
}

fn image(pod: &Value) -> &str {
    pod["spec"]["containers"][0]["image"].as_str().unwrap_or_default()
}

fn is_waiting(pod: &Value) -> bool {
    let status = &pod["status"];
    let runs_at_gate = image(pod).starts_with(HELD) && status["containerStatuses"][0]["ready"] == false;
    status["phase"] == "Pending" || (status["phase"] == "Running" && runs_at_gate)
}

fn is_due(api: &Api, gates: &Gates, uid: &str, pod: &Change) -> bool {
    let image = image(&pod.object);
    if let Some(gate) = lock(gates).get_mut(image) {
        if gate.open || !gate.runs || gate.pods.contains(uid) || report(api, uid, pod, NEVER_READY) {
            gate.pods.insert(uid.to_owned());
        }
        return gate.open;
    }
    let seconds = image.strip_prefix(TAKES).and_then(|seconds| seconds.parse().ok()).unwrap_or(0);
    Instant::now().duration_since(pod.seen) >= Duration::from_secs(seconds)
}

/// Gives the Pod the status of `image`. Returns whether it is dealt with.
fn report(api: &Api, uid: &str, pod: &Change, image: &str) -> bool {
    // The UID keeps the status from landing on a successor of the same name.
    let patch = json!({"metadata": {"uid": uid}, "status": stand_in_status(&pod.object, image)});
    let result = api.try_patch_as("kubelet", POD, pod.namespace(), &format!("{}/status", pod.name()), &patch);
    result.err().is_none_or(|error| matches!(error.code(), Some(404 | 409 | 422)))
}

/// The node suite checks each of these against what a real kubelet writes.
pub fn stand_in_status(pod: &Value, image: &str) -> Value {
    let since = &pod["metadata"]["creationTimestamp"];
    let restarts = pod["spec"]["restartPolicy"] == "Always";
    let (phase, ready, state) = match (image, restarts) {
        (UNPULLABLE, _) => ("Pending", false, json!({"waiting": {"reason": "ImagePullBackOff"}})),
        (NEVER_READY, _) => ("Running", false, json!({"running": {"startedAt": since}})),
        (FAILS, true) => ("Running", false, json!({"waiting": {"reason": "CrashLoopBackOff"}})),
        (FAILS, false) => ("Failed", false, json!({"terminated": {"exitCode": 1, "reason": "Error"}})),
        (_, true) => ("Running", true, json!({"running": {"startedAt": since}})),
        (_, false) => ("Succeeded", false, json!({"terminated": {"exitCode": 0, "reason": "Completed"}})),
    };
    let crashes = (image, restarts) == (FAILS, true);
    let last_state = if crashes { json!({"terminated": {"exitCode": 1, "reason": "Error"}}) } else { json!({}) };
    let conditions = [("PodScheduled", true), ("Initialized", true), ("ContainersReady", ready), ("Ready", ready)].map(
        |(kind, holds)| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": since}),
    );
    let containers: Vec<_> = (pod["spec"]["containers"].as_array().into_iter().flatten())
        .map(|container| {
            let (name, image) = (&container["name"], &container["image"]);
            json!({
                "name": name, "image": image, "imageID": "", "ready": ready, "restartCount": u8::from(crashes),
                "state": state, "lastState": last_state,
            })
        })
        .collect();
    json!({"phase": phase, "startTime": since, "conditions": conditions, "containerStatuses": containers})
}
