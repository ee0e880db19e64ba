//! One revision of a release, as Helm stores it.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::cluster::Api;
use crate::cluster::kind::SECRET;
use crate::objects::{merged, secret, secret_text};

#[derive(Clone, Debug)]
pub struct Record {
    pub revision: u64,
    /// `deployed`, `superseded`, `failed`, `pending-install` and so on.
    pub status: String,
    /// Helm's JSON, with `manifest`, `config`, `chart`, `info` and the rest.
    pub release: Value,
    pub secret: Value,
}

impl Record {
    /// The revisions of one release, oldest first.
    #[track_caller]
    pub fn list(api: &Api, namespace: &str, release: &str) -> Vec<Self> {
        let secrets = api.list(SECRET, namespace, &format!("owner=helm,name={release}"));
        let mut records: Vec<_> = secrets.into_iter().map(Self::decode).collect();
        records.sort_by_key(|record| record.revision);
        records
    }

    /// Writes a revision as Helm would, over the stored one if there is any.
    pub fn store(api: &Api, release: &Value) {
        let text = |value: &Value| value.as_str().expect("the release has a name and a namespace").to_owned();
        let (name, revision) = (text(&release["name"]), release["version"].to_string());
        let labels = json!({"owner": "helm", "name": name, "status": release["info"]["status"], "version": revision});
        let record = secret(&format!("sh.helm.release.v1.{name}.v{revision}"), &[("release", &packed(release))]);
        let record = merged(record, json!({"type": "helm.sh/release.v1", "metadata": {"labels": labels}}));
        api.apply("helm", &text(&release["namespace"]), &record);
    }

    /// A chart annotation, such as `fleet.cattle.io/bundle-id`.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.release["chart"]["metadata"]["annotations"][key].as_str()
    }

    fn decode(secret: Value) -> Self {
        let zipped = BASE64_STANDARD.decode(secret_text(&secret, "release")).expect("a record is base64");
        let release: Value = serde_json::from_reader(GzDecoder::new(&zipped[..])).expect("a record is zipped JSON");
        Self {
            revision: release["version"].as_u64().unwrap_or_default(),
            status: release["info"]["status"].as_str().unwrap_or_default().into(),
            release,
            secret,
        }
    }
}

/// Base64 of gzip of JSON, which Helm's records and Fleet's Contents have in common.
pub(super) fn packed(value: &Value) -> String {
    let mut zipper = GzEncoder::new(Vec::new(), Compression::default());
    zipper.write_all(value.to_string().as_bytes()).expect("memory is writable");
    BASE64_STANDARD.encode(zipper.finish().expect("memory is writable"))
}
