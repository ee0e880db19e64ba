//! What a bundle or a tenant can bring that is out of all proportion.

use std::io::{self, Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::Bundle;
use crate::objects::{IMAGE, deployment, merged, secret};

/// Template actions that never end.
pub const LOOPING: &str = "{{ range 100000000000 }}{{ end }}";
pub const ALLOCATING: &str =
    "{{ $all := list }}{{ range 100000000000 }}{{ $all = append $all (repeat 50000000 `x`) }}{{ end }}";

/// A Deployment with no Pods, whose container has `count` variables.
pub fn with_variables(name: &str, count: u32) -> Value {
    let mut object = merged(deployment(name, IMAGE), json!({"spec": {"replicas": 0, "minReadySeconds": 1}}));
    let variables = (0..count).map(|number| json!({"name": format!("V{number}"), "value": "a"}));
    object["spec"]["template"]["spec"]["containers"][0]["env"] = variables.collect();
    object
}

/// Adds a record to the bundle's release that is small, and whose manifest is a comment of this many MiB.
pub fn forge_record(bundle: &Bundle, revision: u32, mib: u64) {
    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    write!(packed, r#"{{"version":{revision},"info":{{"status":"superseded"}},"manifest":""#)
        .and_then(|()| io::copy(&mut io::repeat(b'#').take(mib << 20), &mut packed))
        .and_then(|_| packed.write_all(br#""}"#))
        .expect("memory takes it");
    let release = BASE64_STANDARD.encode(packed.finish().expect("memory takes it"));
    let record = secret(&format!("sh.helm.release.v1.{}.v{revision}", bundle.release), &[("release", &release)]);
    let labels = json!({"metadata": {"labels": {"owner": "helm", "name": bundle.release}}});
    bundle.site.downstream().create(&bundle.namespace, &merged(record, labels));
}
