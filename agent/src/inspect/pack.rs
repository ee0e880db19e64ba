//! A local folder as the objects that the manager's cluster takes.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Value, json};

use super::error::{Cause, InspectError};
use crate::folder::{PackOptions, Packed};
use controller_core::api::object::Object;
use controller_core::api::{marks, names};

/// A bundle on disk: manifests, a kustomization or a chart, with an optional `fleet.yaml`.
#[derive(Clone, Debug, Default)]
pub struct Folder {
    /// Where it is.
    pub dir: PathBuf,
    /// Wins over the name in `fleet.yaml`, which wins over the folder's.
    pub name: Option<String>,
    /// One of `targetCustomizations`.
    pub target: Option<String>,
    /// As Helm's `--set`. These win over all other values.
    pub set: Vec<String>,
    /// These win over the values of `fleet.yaml`.
    pub values_files: Vec<PathBuf>,
}

/// Kubernetes objects that were made from a folder.
#[derive(Debug, Serialize)]
pub struct Objects {
    pub items: Vec<Value>,
    pub warnings: Vec<String>,
}

impl Folder {
    pub(super) fn options(&self) -> PackOptions {
        let Self { name, target, set, values_files, .. } = self.clone();
        PackOptions { name, target, set, values_files, found: None }
    }
}

/// The Contents, and a BundleDeployment for each of `cluster_namespaces`, or one with no namespace.
///
/// Nothing is masked: these objects carry the files and values of the bundles.
pub(super) fn objects(
    bundles: Vec<Packed>,
    cluster_namespaces: &[String],
    commit: Option<&str>,
) -> Result<Objects, InspectError> {
    if let Some(bad) = cluster_namespaces.iter().find(|name| !names::is_dns_label(name)) {
        return Err(Cause::Input(format!("{bad:?} cannot name a namespace")).into());
    }
    if let Some(bad) = commit.filter(|commit| !is_label_value(commit)) {
        return Err(Cause::Input(format!("{bad:?} cannot name a commit; use at most 63 letters and digits")).into());
    }
    let mut all = Objects { items: Vec::new(), warnings: Vec::new() };
    let mut add = |object: &Value| {
        if !all.items.contains(object) {
            all.items.push(object.clone());
        }
    };
    for Packed { content, deployment, warnings, .. } in bundles {
        if deployment.spec.helm_chart_options.is_none() {
            add(&json!(content));
        }
        let mut deployment = json!(deployment);
        if let Some(commit) = commit {
            deployment.set_label(marks::COMMIT, commit);
        }
        for namespace in cluster_namespaces {
            deployment.set_meta("namespace", namespace.as_str());
            add(&deployment);
        }
        if cluster_namespaces.is_empty() {
            add(&deployment);
        }
        all.warnings.extend(warnings);
    }
    Ok(all)
}

fn is_label_value(text: &str) -> bool {
    let is_plain = |each: char| each.is_ascii_alphanumeric();
    let has_plain_ends = text.starts_with(is_plain) && text.ends_with(is_plain);
    text.len() <= 63 && has_plain_ends && text.chars().all(|each| is_plain(each) || "-_.".contains(each))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pack(fleet_yaml: &str, namespaces: &[&str], commit: Option<&str>) -> Result<Vec<Value>, InspectError> {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("fleet.yaml"), fleet_yaml).unwrap();
        std::fs::write(dir.path().join("a.yaml"), "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}").unwrap();
        let folder = Folder { dir: dir.path().into(), name: Some("shop".into()), ..Folder::default() };
        let namespaces: Vec<String> = namespaces.iter().map(ToString::to_string).collect();
        let draft = crate::folder::Draft::read(&folder.dir, &folder.options()).unwrap();
        let packed = draft.pack(controller_core::bundle::Files::new()).unwrap();
        Ok(objects(vec![packed], &namespaces, commit)?.items)
    }

    #[test]
    fn one_content_serves_each_cluster_namespace_once() {
        let items = pack("", &["a", "b", "a"], Some("0abc")).unwrap();
        let found: Vec<_> =
            items.iter().map(|each| (each.kind(), each.namespace(), each.label(marks::COMMIT))).collect();
        assert_eq!(found, [("Content", "", ""), ("BundleDeployment", "a", "0abc"), ("BundleDeployment", "b", "0abc")]);
        assert!(items[1].text("/spec/deploymentID").starts_with(&format!("{}:", items[0].name())));
    }

    #[test]
    fn a_chart_that_the_agent_downloads_needs_no_content() {
        let items = pack("helm: {repo: 'https://charts.invalid', chart: shop}", &[], None).unwrap();
        assert_eq!(items.iter().map(Object::kind).collect::<Vec<_>>(), ["BundleDeployment"]);
    }

    #[test]
    fn what_the_server_would_refuse_is_refused_here() {
        assert!(pack("", &["No_Good"], None).unwrap_err().to_string().contains("namespace"));
        assert!(pack("", &[], Some("feature/x")).unwrap_err().to_string().contains("commit"));
    }
}
