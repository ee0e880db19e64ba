//! No deploy, rollback or removal loses data, and Helm's records count only as far as the ledger confirms them.

mod ledger;
mod retention;
mod undoing;

use e2e::kind::PERSISTENT_VOLUME_CLAIM;
use e2e::objects::object;
use e2e::{Bundle, Kind};
use serde_json::{Value, json};

/// One that waits for its first Pod, and so needs no volume.
pub fn claim(bundle: &Bundle, name: &str) -> Value {
    let class = json!({"provisioner": "example.com/disk", "volumeBindingMode": "WaitForFirstConsumer"});
    bundle.site.downstream().ensure("", &object(Kind("storage.k8s.io/v1", "StorageClass"), &bundle.name, class));
    let size = json!({"requests": {"storage": "1Gi"}});
    let spec = json!({"storageClassName": bundle.name, "accessModes": ["ReadWriteOnce"], "resources": size});
    object(PERSISTENT_VOLUME_CLAIM, name, json!({"spec": spec}))
}

/// What `mooring removals` lists as retained for the bundle, by name.
fn retained(bundle: &Bundle) -> Vec<String> {
    let listed: Value = serde_json::from_str(&bundle.site.cli(&["removals", "--output", "json"]).stdout).unwrap();
    let own = listed["retained"].as_array().unwrap().iter().filter(|each| each["bundle"] == bundle.name);
    own.map(|each| each["object"]["name"].as_str().unwrap().into()).collect()
}

#[track_caller]
fn wait_retained(bundle: &Bundle, names: &[&str]) {
    bundle.site.eventually(&format!("exactly {names:?} are retained"), || retained(bundle) == names);
}
