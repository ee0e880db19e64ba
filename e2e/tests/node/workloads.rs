//! Workloads whose containers run a line of shell, and releases of them.

use std::ops::{Deref, DerefMut};
use std::thread;

use e2e::kind::{NAMESPACE, POD};
use e2e::machine::SHELL;
use e2e::objects::{config_map, deployment, job, merged};
use e2e::{Bundle, Site, condition};
use serde_json::{Value, json};

/// What a good application does.
pub const SERVES: &str = "exec sleep 999999";

/// A Deployment `web`. `container` is merged into its only one, which has the volume `/data` of 1 MiB.
pub fn web(script: &str, container: Value) -> Value {
    let mounts = json!([{"name": "data", "mountPath": "/data"}]);
    let container = merged(merged(shell(script), json!({"volumeMounts": mounts})), container);
    let volumes = json!([{"name": "data", "emptyDir": {"sizeLimit": "1Mi"}}]);
    let pod = json!({"containers": [container], "volumes": volumes, "terminationGracePeriodSeconds": 1});
    merged(deployment("web", SHELL), json!({"spec": {"replicas": null, "template": {"spec": pod}}}))
}

pub fn stateful(workload: Value) -> Value {
    merged(workload, json!({"kind": "StatefulSet", "spec": {"serviceName": "web"}}))
}

pub fn task(name: &str, script: &str) -> Value {
    merged(job(name, SHELL), json!({"spec": {"template": {"spec": {"containers": [shell(script)]}}}}))
}

pub fn shell(script: &str) -> Value {
    json!({"name": "app", "image": SHELL, "command": ["sh", "-c", script]})
}

/// A probe of a port on which only `httpd -p 80` listens.
pub fn knock() -> Value {
    json!({"tcpSocket": {"port": 80}, "periodSeconds": 3, "timeoutSeconds": 5})
}

/// A bundle that rolls back, and leaves the node when its test ends.
pub struct Release<'a>(Bundle<'a>);

impl<'a> Release<'a> {
    /// Its ConfigMap `settings` holds `one`.
    #[track_caller]
    pub fn running(site: &'a Site, stem: &str, workload: Value) -> Self {
        let mut release = Self::new(site, stem);
        release.chart([config_map("settings", "one"), workload]).deploy();
        release.label("mooring.dev/on-failure", "rollback");
        release
    }

    pub fn new(site: &'a Site, stem: &str) -> Self {
        Self(site.bundle(stem))
    }

    /// Sends a version whose `settings` holds `two`.
    #[track_caller]
    pub fn send(&mut self, objects: impl IntoIterator<Item = Value>) {
        self.chart(objects.into_iter().chain([config_map("settings", "two")])).apply();
    }

    #[track_caller]
    pub fn wait_rollout(&self, reason: &str) -> String {
        let status = self.wait_status(reason, |status| {
            let rollout = condition(status, "Rollout");
            assert!(rollout["reason"] == reason || rollout["status"] != "False", "a wrong verdict: {rollout}");
            rollout["reason"] == reason
        });
        condition(&status, "Rollout")["message"].as_str().unwrap_or_default().into()
    }

    pub fn pods(&self) -> Vec<Value> {
        self.site.downstream().list(POD, &self.namespace, "app=web")
    }

    /// In its namespace.
    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        self.site.downstream().kubectl(&[&["--namespace", &self.namespace], arguments].concat()).success()
    }
}

impl<'a> Deref for Release<'a> {
    type Target = Bundle<'a>;

    fn deref(&self) -> &Bundle<'a> {
        &self.0
    }
}

impl DerefMut for Release<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl Drop for Release<'_> {
    /// Every Pod that stays slows the emulated node. Going by the namespace spares it a run of Helm.
    fn drop(&mut self) {
        if thread::panicking() {
            return;
        }
        let _ = self.site.upstream().try_delete(e2e::kind::BUNDLE_DEPLOYMENT, &self.site.cluster_namespace, &self.name);
        let _ = self.site.downstream().try_delete(NAMESPACE, "", &self.namespace);
    }
}
