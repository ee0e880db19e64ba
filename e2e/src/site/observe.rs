//! What became of a bundle: its status, its objects, Helm's records and its DriftMonitor. And a user's edits to them.

use serde_json::{Value, json};

use super::{Bundle, Record};
use crate::cluster::Kind;
use crate::cluster::kind::{BUNDLE_DEPLOYMENT, CONFIG_MAP, DRIFT_MONITOR, SECRET};
use crate::wait::is_failing;

/// One condition of a status, or `null`.
pub fn condition<'a>(status: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

impl Bundle<'_> {
    /// The BundleDeployment's status, or `null`.
    #[track_caller]
    pub fn status(&self) -> Value {
        let found = self.site.upstream().get(BUNDLE_DEPLOYMENT, &self.site.cluster_namespace, &self.name);
        found.unwrap_or_default()["status"].take()
    }

    /// Waits for a status that `wanted` accepts, and gives it.
    #[track_caller]
    pub fn wait_status(&self, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        self.site.eventually(&format!("{}: {what}", self.name), || Some(self.status()).filter(&wanted))
    }

    /// Whether this status says that the bundle as it is now is deployed, ready and unmodified.
    pub fn is_ready(&self, status: &Value) -> bool {
        status["ready"] == true
            && status["nonModified"] == true
            && condition(status, "Ready")["status"] == "True"
            && status["appliedDeploymentID"] == self.deployment_id()
    }

    #[track_caller]
    pub fn wait_ready(&self) -> Value {
        self.wait_status("it is ready", |status| self.is_ready(status))
    }

    /// Waits until the bundle as it is now was deployed or rejected, ready or not.
    #[track_caller]
    pub fn wait_applied(&self) -> Value {
        let id = self.deployment_id();
        self.wait_status("it is applied", |status| status["appliedDeploymentID"] == id)
    }

    /// Waits until drift is reported, and gives `modifiedStatus`.
    #[track_caller]
    pub fn wait_modified(&self) -> Vec<Value> {
        let status = self.wait_status("drift is reported", |status| status["modifiedStatus"][0].is_object());
        status["modifiedStatus"].as_array().cloned().unwrap_or_default()
    }

    /// Waits until a condition is False with `text` in its message, and gives the message.
    #[track_caller]
    pub fn wait_false(&self, kind: &str, text: &str) -> String {
        self.site.eventually(&format!("{}: {kind} is False with {text:?}", self.name), || {
            let status = self.status();
            let condition = condition(&status, kind);
            let message = condition["message"].as_str().filter(|message| message.contains(text));
            message.filter(|_| condition["status"] == "False").map(str::to_owned)
        })
    }

    /// An object in the bundle's namespace, or a cluster-scoped one.
    #[track_caller]
    pub fn get(&self, kind: Kind, name: &str) -> Option<Value> {
        self.site.downstream().get(kind, &self.namespace, name)
    }

    /// An object that must exist.
    #[track_caller]
    pub fn live(&self, kind: Kind, name: &str) -> Value {
        let Some(object) = self.get(kind, name) else { panic!("{} {}/{name} does not exist", kind.1, self.namespace) };
        object
    }

    #[track_caller]
    pub fn uid(&self, kind: Kind, name: &str) -> Value {
        self.live(kind, name)["metadata"]["uid"].take()
    }

    #[track_caller]
    pub fn wait_object(&self, kind: Kind, name: &str, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        self.site.eventually(&format!("{} {name}: {what}", kind.1), || self.get(kind, name).filter(&wanted))
    }

    #[track_caller]
    pub fn wait_gone(&self, kind: Kind, name: &str) {
        self.site.eventually(&format!("{} {name} is gone", kind.1), || self.get(kind, name).is_none());
    }

    /// Patches an object behind the agent's back: a list is a JSON patch, and a map a merge patch.
    #[track_caller]
    pub fn edit(&self, kind: Kind, name: &str, patch: &Value) -> Value {
        self.site.downstream().patch(kind, &self.namespace, name, patch)
    }

    /// Deletes an object behind the agent's back.
    #[track_caller]
    pub fn delete_object(&self, kind: Kind, name: &str) {
        self.site.downstream().delete(kind, &self.namespace, name);
    }

    /// The value of a [`crate::objects::config_map`].
    #[track_caller]
    pub fn value(&self, name: &str) -> String {
        self.live(CONFIG_MAP, name)["data"]["value"].as_str().unwrap_or_default().into()
    }

    #[track_caller]
    pub fn edit_value(&self, name: &str, value: &str) {
        self.edit(CONFIG_MAP, name, &json!({"data": {"value": value}}));
    }

    #[track_caller]
    pub fn wait_value(&self, name: &str, value: &str) {
        self.wait_object(CONFIG_MAP, name, &format!("it holds {value:?}"), |live| live["data"]["value"] == value);
    }

    /// Helm's records, oldest first.
    #[track_caller]
    pub fn records(&self) -> Vec<Record> {
        Record::list(self.site.downstream(), &self.namespace, &self.release)
    }

    /// The number and status of each record.
    #[track_caller]
    pub fn revisions(&self) -> Vec<(u64, String)> {
        self.records().into_iter().map(|record| (record.revision, record.status)).collect()
    }

    /// Waits until the newest record has this status.
    #[track_caller]
    pub fn wait_record(&self, status: &str) -> Record {
        self.site.eventually(&format!("{} is {status}", self.release), || {
            self.records().pop().filter(|last| last.status == status)
        })
    }

    #[track_caller]
    pub fn wait_uninstalled(&self) {
        self.site.eventually(&format!("{} has no records", self.release), || self.records().is_empty());
    }

    /// The whole DriftMonitor.
    #[track_caller]
    pub fn monitor(&self) -> Option<Value> {
        self.site.downstream().get(DRIFT_MONITOR, &self.site.namespace, &self.name)
    }

    /// Waits for a DriftMonitor that `wanted` accepts, and gives it.
    #[track_caller]
    pub fn wait_monitor(&self, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        self.site.eventually(&format!("the DriftMonitor {}: {what}", self.name), || self.monitor().filter(&wanted))
    }

    /// Waits until its removal is held for this reason, and gives that entry of the DriftMonitor.
    #[track_caller]
    pub fn wait_held(&self, reason: &str) -> Value {
        let is_held = |monitor: &Value| monitor["status"]["heldRemovals"][0]["reason"] == reason;
        self.wait_monitor(&format!("the removal is held: {reason}"), is_held)["status"]["heldRemovals"][0].take()
    }

    /// Waits until the DriftMonitor reports the bundle as it is now to be synced and healthy.
    #[track_caller]
    pub fn wait_synced(&self) -> Value {
        let id = self.deployment_id();
        self.wait_monitor("it is Synced and Healthy", |monitor| {
            let status = &monitor["status"];
            status["state"] == "Synced" && status["health"] == "Healthy" && status["deploymentID"] == id
        })
    }

    /// Sets an operator's annotation on the DriftMonitor.
    #[track_caller]
    pub fn annotate_monitor(&self, key: &str, value: &str) {
        let patch = json!({"metadata": {"annotations": {key: value}}});
        self.site.downstream().patch(DRIFT_MONITOR, &self.site.namespace, &self.name, &patch);
    }

    /// Prints all that is known of the bundle. It never panics, since it runs while a test unwinds.
    pub fn print_state(&self) {
        let Self { site, name, .. } = self;
        let status =
            |found: Result<Value, _>| found.map_or_else(|error| format!("{error}"), |it| it["status"].to_string());
        let upstream = site.upstream().try_get(BUNDLE_DEPLOYMENT, &site.cluster_namespace, name);
        eprintln!("--- bundle {name}, wanted as {}\nstatus: {}", self.deployment_id(), status(upstream));
        eprintln!("DriftMonitor: {}", status(site.downstream().try_get(DRIFT_MONITOR, &site.namespace, name)));
        for record in site.downstream().try_list(SECRET, &self.namespace, "owner=helm").unwrap_or_default() {
            eprintln!("record: {}", record["metadata"]["labels"]);
        }
    }
}

impl Drop for Bundle<'_> {
    fn drop(&mut self) {
        if is_failing() && self.site.has_room_to_report() {
            self.print_state();
            // Any other site prints its whole log when it is dropped.
            if self.site.agent.is_shared {
                self.site.print_log(&self.name);
            }
        }
    }
}
