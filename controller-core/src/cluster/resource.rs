//! A kind of object as the API serves it, and its URLs.

use kube::core::ApiResource;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    pub api_version: String,
    pub name: String,
    pub plural: String,
    pub namespaced: bool,
}

impl Kind {
    pub fn namespaced(api_version: &str, name: &str, plural: &str) -> Self {
        Self { api_version: api_version.into(), name: name.into(), plural: plural.into(), namespaced: true }
    }

    pub fn cluster_scoped(api_version: &str, name: &str, plural: &str) -> Self {
        Self { namespaced: false, ..Self::namespaced(api_version, name, plural) }
    }

    pub fn secrets() -> Self {
        Self::namespaced("v1", "Secret", "secrets")
    }

    pub fn config_maps() -> Self {
        Self::namespaced("v1", "ConfigMap", "configmaps")
    }

    pub fn service_accounts() -> Self {
        Self::namespaced("v1", "ServiceAccount", "serviceaccounts")
    }

    pub fn namespaces() -> Self {
        Self::cluster_scoped("v1", "Namespace", "namespaces")
    }

    pub fn nodes() -> Self {
        Self::cluster_scoped("v1", "Node", "nodes")
    }

    pub fn pods() -> Self {
        Self::namespaced("v1", "Pod", "pods")
    }

    pub fn leases() -> Self {
        Self::namespaced("coordination.k8s.io/v1", "Lease", "leases")
    }

    pub fn crds() -> Self {
        Self::cluster_scoped("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions")
    }

    pub fn drift_monitors() -> Self {
        Self::namespaced("mooring.dev/v1alpha1", "DriftMonitor", "driftmonitors")
    }

    pub fn bundle_deployments() -> Self {
        Self::namespaced("fleet.cattle.io/v1alpha1", "BundleDeployment", "bundledeployments")
    }

    /// All objects in `namespace`, or in every namespace if that is empty.
    pub fn all(&self, namespace: &str) -> Url {
        let root = Url::of_group(&self.api_version);
        if self.namespaced && !namespace.is_empty() { root.join("namespaces").join(namespace) } else { root }
            .join(&self.plural)
    }

    pub fn one(&self, namespace: &str, name: &str) -> Url {
        self.all(namespace).join(name)
    }

    pub(super) fn api_resource(&self) -> ApiResource {
        let (group, version) = self.api_version.rsplit_once('/').unwrap_or(("", &self.api_version));
        ApiResource {
            group: group.into(),
            version: version.into(),
            api_version: self.api_version.clone(),
            kind: self.name.clone(),
            plural: self.plural.clone(),
        }
    }
}

/// A path and query in which every name is escaped, so that no name can address something else.
///
/// kube's request builders do not escape a group or version, and cannot take a path that already ends in a name.
#[derive(Clone, Debug, PartialEq)]
pub struct Url(String);

impl Url {
    pub fn fixed(path: &'static str) -> Self {
        Self(path.into())
    }

    pub fn of_group(api_version: &str) -> Self {
        match api_version.split_once('/') {
            Some((group, version)) => Self::fixed("/apis").join(group).join(version),
            None => Self::fixed("/api").join(api_version),
        }
    }

    pub fn join(mut self, step: &str) -> Self {
        self.0.push('/');
        // The server decodes the path before it routes, so these stand for a name that cannot exist.
        let is_unsafe = matches!(step, "" | "." | "..") || step.contains('/');
        let step = if is_unsafe { format!("%{}", step.replace('/', "%")) } else { step.into() };
        self.0.extend(
            form_urlencoded::byte_serialize(step.as_bytes()).map(|part| if part == "+" { "%20" } else { part }),
        );
        self
    }

    pub fn query(mut self, name: &str, value: &str) -> Self {
        self.0.push(if self.0.contains('?') { '&' } else { '?' });
        self.0.extend([name, "="].into_iter().chain(form_urlencoded::byte_serialize(value.as_bytes())));
        self
    }

    pub fn by(self, field_manager: &str) -> Self {
        self.query("fieldManager", field_manager)
    }

    pub fn dry_run(self, on: bool) -> Self {
        if on { self.query("dryRun", "All") } else { self }
    }

    /// A dry run that refuses unknown fields, as Helm's own write would.
    pub fn strict_dry_run(self) -> Self {
        self.by(crate::api::marks::HELM_MANAGER).dry_run(true).query("fieldValidation", "Strict")
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_reach_another_path_or_the_query() {
        let url = Kind::secrets().one("..", "a/../b?watch=1").by("x&y");
        assert_eq!(url.as_str(), "/api/v1/namespaces/%25../secrets/%25a%25..%25b%3Fwatch%3D1?fieldManager=x%26y");
        assert_eq!(Kind::secrets().one("ns", "").as_str(), "/api/v1/namespaces/ns/secrets/%25");
    }
}
