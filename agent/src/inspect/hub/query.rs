//! Which bundles and clusters a `hub` command is about.

use std::time::Duration;

use kube::core::Selector;

/// Which BundleDeployments to look at.
#[derive(Clone, Debug)]
pub struct HubQuery {
    pub bundle: Option<String>,
    /// The namespace of the Bundles, such as `fleet-default`.
    pub namespace: Option<String>,
    /// Only the clusters with these names, if there are any.
    pub clusters: Vec<String>,
    /// On the labels of the Cluster and of the BundleDeployment together.
    pub selector: Selector,
    /// How long a cluster may say nothing before its last report stops counting.
    pub silent_after: Duration,
}

impl Default for HubQuery {
    /// Everything. A cluster is silent once it has missed three check-ins at Fleet's usual interval.
    fn default() -> Self {
        let (clusters, selector) = Default::default();
        Self { bundle: None, namespace: None, clusters, selector, silent_after: Duration::from_mins(45) }
    }
}

impl HubQuery {
    pub fn has_cluster(&self, name: &str) -> bool {
        self.clusters.is_empty() || self.clusters.iter().any(|each| each == name)
    }

    pub(super) fn has_namespace(&self, namespace: &str) -> bool {
        self.namespace.as_ref().is_none_or(|wanted| wanted == namespace)
    }
}
