//! Every form of bundle, and every option, that the manager can send.

pub mod accounts;
mod awkward;
mod block_text;
mod crds;
mod dependencies;
mod forms;
mod helm_options;
mod limits;
mod moves;
mod namespaces;
mod reach;
mod remote_bases;
mod values;

use e2e::kind::PERSISTENT_VOLUME_CLAIM;
use e2e::objects::{namespace, object};
use e2e::{Bundle, Kind};
use serde_json::{Value, json};

pub fn yaml(object: &Value) -> String {
    format!("{object:#}\n")
}

/// Makes the bundle's namespace, with these objects in it.
pub fn prepare(bundle: &Bundle, objects: impl IntoIterator<Item = Value>) {
    let cluster = bundle.site.downstream();
    cluster.ensure("", &namespace(&bundle.namespace));
    for object in objects {
        cluster.create(&bundle.namespace, &object);
    }
}

/// The claim `data`. This makes the one volume that it binds to.
pub fn claim(bundle: &Bundle) -> Value {
    let (volume, size) = (Kind("v1", "PersistentVolume"), json!({"storage": "1Gi"}));
    let spec = json!({"storageClassName": bundle.name, "accessModes": ["ReadWriteOnce"]});
    let mut offer = object(volume, &bundle.name, json!({"spec": spec}));
    (offer["spec"]["capacity"], offer["spec"]["hostPath"]) = (size.clone(), json!({"path": "/data"}));
    bundle.site.downstream().create("", &offer);
    bundle.wait_object(volume, &bundle.name, "it is available", |live| live["status"]["phase"] == "Available");
    let mut claim = object(PERSISTENT_VOLUME_CLAIM, "data", json!({"spec": spec}));
    claim["spec"]["resources"] = json!({"requests": size});
    claim
}

/// Whether the object is there, and is not being deleted.
#[track_caller]
pub fn is_intact(bundle: &Bundle, kind: Kind, name: &str) -> bool {
    bundle.get(kind, name).is_some_and(|live| live["metadata"]["deletionTimestamp"].is_null())
}

/// Applies a bundle that is wrong, and gives the reason for which it is not installed.
#[track_caller]
pub fn refusal(bundle: &Bundle, cause: &str) -> String {
    bundle.apply().wait_applied();
    bundle.wait_false("Installed", cause)
}

/// Applies a bundle that lacks something, and waits until that is reported.
#[track_caller]
pub fn wait_retrying(bundle: &Bundle, cause: &str) -> String {
    bundle.apply().wait_false("Deployed", cause)
}

pub fn last_revision(bundle: &Bundle) -> u64 {
    bundle.records().pop().map_or(0, |record| record.revision)
}
