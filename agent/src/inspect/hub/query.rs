//! Which bundles and clusters a `hub` command is about.

use std::time::Duration;

/// Which BundleDeployments to look at.
#[derive(Clone, Debug)]
pub struct HubQuery {
    pub bundle: Option<String>,
    /// The namespace of the Bundles, such as `fleet-default`.
    pub namespace: Option<String>,
    /// As for kubectl, on the labels of the Cluster and of the BundleDeployment together.
    pub selector: Option<String>,
    /// How long a cluster may say nothing before its last report stops counting.
    pub silent_after: Duration,
}

impl Default for HubQuery {
    /// Everything. A cluster is silent once it has missed three check-ins at Fleet's usual interval.
    fn default() -> Self {
        Self { bundle: None, namespace: None, selector: None, silent_after: Duration::from_mins(45) }
    }
}
