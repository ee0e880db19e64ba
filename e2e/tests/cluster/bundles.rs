//! Every form of bundle, and every option, that the manager can send.

mod accounts;
mod awkward;
mod block_text;
mod crds;
mod dependencies;
mod forms;
mod helm_options;
mod limits;
mod moves;
mod namespaces;
mod remote_bases;
mod values;

use e2e::Bundle;
use e2e::objects::namespace;
use serde_json::Value;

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
