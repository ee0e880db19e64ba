//! From a bundle's layout to the objects that are applied. The agent and the command line share this.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Map, Value};

use super::error::DeployError;
use crate::api::object::Object;
use crate::api::options::Options;
use crate::bundle::post_render::{self, PostRender};
use crate::bundle::{self, Layout, leniency, sops};
use crate::change::ChartCrd;
use crate::cluster::downstream::Downstream;
use crate::helm::command;
use crate::helm::programs::Programs;
use crate::helm::workdir::Workdir;
use crate::plan::desired;

#[derive(Clone, Copy)]
pub struct Renderer<'a> {
    pub programs: &'a Programs,
    pub workdir: &'a Workdir,
    pub options: &'a Options,
    pub set_id: &'a str,
    pub agent_namespace: &'a str,
    /// Without one, only CRDs in the bundle and the common built-in kinds are known to be cluster-scoped.
    pub cluster: Option<&'a Downstream>,
}

const COMMON_CLUSTER_SCOPED: [&str; 12] = [
    "APIService",
    "CSIDriver",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "IngressClass",
    "MutatingWebhookConfiguration",
    "Namespace",
    "PersistentVolume",
    "PriorityClass",
    "StorageClass",
    "ValidatingWebhookConfiguration",
];

impl Renderer<'_> {
    /// Writes the chart and the values for Helm.
    pub fn stage(
        &self,
        layout: &Layout,
        annotations: &BTreeMap<String, String>,
        values: &Map<String, Value>,
    ) -> Result<(), DeployError> {
        self.workdir.write_tree(command::CHART, layout.chart.files(annotations))?;
        self.workdir.write_tree(bundle::SCHEMA_FOLDER, layout.chart.remote_schemas.files().iter())?;
        Ok(self.workdir.write(command::VALUES, crate::api::yaml::stream(&[Value::Object(values.clone())]))?)
    }

    /// Completes what Helm has `rendered`: kustomize, the raw manifests, and Fleet's marks.
    pub async fn finish(&self, layout: &Layout, rendered: Vec<Value>) -> Result<Vec<Value>, DeployError> {
        let mut objects = match &layout.kustomization {
            Some(kustomization) => self.programs.kustomize(self.workdir, kustomization, &rendered).await?,
            None => rendered,
        };
        objects.extend(layout.objects.iter().cloned());
        if objects.len() > bundle::MAX_OBJECTS {
            return Err(DeployError::BadOption(format!(
                "the bundle has more than the limit of {} objects",
                bundle::MAX_OBJECTS
            )));
        }
        sops::refuse_ciphertext(&objects)?;
        leniency::mend(&mut objects, self.options.target_namespace())?;
        objects.iter_mut().for_each(desired::normalise);
        let cluster_scoped =
            &if self.options.namespace.is_empty() { HashSet::new() } else { self.cluster_scoped(&objects).await? };
        PostRender {
            options: self.options,
            set_id: self.set_id,
            agent_namespace: self.agent_namespace,
            cluster_scoped,
        }
        .apply(&mut objects)?;
        Ok(objects)
    }

    async fn cluster_scoped(&self, objects: &[Value]) -> Result<HashSet<(String, String)>, DeployError> {
        let mut found = HashSet::new();
        for object in one_of_each_kind(objects) {
            let is_cluster_scoped = match (objects.iter().find(|crd| post_render::defines(crd, object)), self.cluster) {
                (Some(crd), _) => crd.text("/spec/scope") == "Cluster",
                (None, None) => COMMON_CLUSTER_SCOPED.contains(&object.kind()),
                (None, Some(cluster)) => {
                    let kind = cluster.served_kind(object.api_version(), object.kind()).await;
                    kind.map_err(DeployError::during(format!("look up the kind {}", object.kind())))?
                        .is_some_and(|kind| !kind.namespaced)
                }
            };
            found.extend(is_cluster_scoped.then(|| (object.api_version().to_owned(), object.kind().to_owned())));
        }
        Ok(found)
    }
}

/// The CRDs in the `crds/` of the chart and of its subcharts.
pub fn chart_crds(layout: &Layout) -> Result<Vec<ChartCrd>, DeployError> {
    let crds = layout.chart.crds()?.into_iter().filter(|(crd, _)| post_render::is_crd(crd));
    Ok(crds.map(|(crd, in_subchart)| ChartCrd::new(crd, in_subchart)).collect())
}

/// A server-side apply needs a name, so the agent makes one up for each hook as the server would.
pub fn name_hooks(objects: &mut [Value]) {
    const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    for hook in objects.iter_mut().filter(|object| post_render::is_hook(object) && object.name().is_empty()) {
        let suffix =
            std::iter::repeat_with(|| fastrand::choice(LETTERS)).flatten().take(5).map(|letter| char::from(*letter));
        let prefix = hook.text("/metadata/generateName");
        if !prefix.is_empty() {
            let name: String = prefix.chars().take(58).chain(suffix).collect();
            hook.set_meta("name", name);
        }
    }
}

fn one_of_each_kind(objects: &[Value]) -> Vec<&Value> {
    let mut seen = HashSet::new();
    objects.iter().filter(|object| seen.insert((object.api_version(), object.kind()))).collect()
}
