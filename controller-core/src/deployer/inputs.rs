//! What a deploy depends on beyond its deployment ID: `valuesFrom` and `downstreamResources`.

use serde_json::{Map, Value, json};

use super::copies;
use super::error::DeployError;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::object::Object;
use crate::api::options::{KeyRef, Options};
use crate::api::{names, secret};
use crate::bundle::redact::{self, Redactor};
use crate::bundle::{self, BundleError};
use crate::change::copies::payload;
use crate::cluster::downstream::Downstream;
use crate::cluster::resource::Kind;
use crate::upstream::manager::Upstream;

/// One key of a ConfigMap or Secret on the managed cluster, with every default filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct ValueSource {
    pub kind: Kind,
    pub at: KeyRef,
}

/// In the order in which they are merged.
pub fn value_sources(options: &Options) -> Vec<ValueSource> {
    let entries = options.helm.values_from.iter();
    let refs = entries
        .flat_map(|entry| [(Kind::config_maps(), &entry.config_map_key_ref), (Kind::secrets(), &entry.secret_key_ref)]);
    let resolve = |(kind, given): (Kind, &Option<KeyRef>)| {
        let mut at = given.clone()?;
        let is_copy = options
            .downstream_resources
            .iter()
            .any(|each| each.name == at.name && each.kind.eq_ignore_ascii_case(&kind.name));
        if is_copy || at.namespace.is_empty() {
            at.namespace = options.target_namespace().into();
        }
        if at.key.is_empty() {
            at.key = "values.yaml".into();
        }
        Some(ValueSource { kind, at })
    };
    refs.filter_map(resolve).collect()
}

/// The values, and the resource version that they were read at.
type Layer = (Result<Map<String, Value>, BundleError>, String);

impl ValueSource {
    pub fn is_secret(&self) -> bool {
        self.kind == Kind::secrets()
    }

    pub async fn read(&self, cluster: &Downstream) -> Result<Layer, DeployError> {
        let what = self.describe();
        let found = cluster.find(&self.kind.one(&self.at.namespace, &self.at.name)).await;
        let found = found.map_err(DeployError::during(format!("read {what}")))?;
        self.parse(&found.ok_or_else(|| DeployError::Unmet(format!("{what} is not found")))?)
    }

    fn describe(&self) -> String {
        format!("the {} {}/{} of valuesFrom", self.kind.name, self.at.namespace, self.at.name)
    }

    fn parse(&self, found: &Value) -> Result<Layer, DeployError> {
        let what = self.describe();
        let text = secret::data(found).remove(&self.at.key);
        let text = text.ok_or_else(|| DeployError::Unmet(format!("{what} has no key {}", self.at.key)))?;
        Ok((
            bundle::parse_values(&text, &format!("the key {} in {what}", self.at.key)),
            found.resource_version().into(),
        ))
    }
}

#[derive(Default)]
pub struct Inputs {
    /// From `valuesFrom`, to be merged over `helm.values` in this order.
    layers: Vec<Map<String, Value>>,
    /// Of the contents. It is stored only in Helm's records, since a weak secret could be guessed from it.
    pub hash: String,
    /// The resource versions of the sources. They tell nothing, and so may be stored anywhere.
    pub versions: Vec<String>,
    /// The objects on the manager that are to be copied.
    pub originals: Vec<Value>,
    pub redactor: Redactor,
}

impl Inputs {
    /// Writes nothing: where `valuesFrom` names a copy, its original stands in. `cluster` acts as the bundle's account.
    pub async fn resolve(
        cluster: &Downstream,
        upstream: &Upstream,
        deployment: &BundleDeployment,
    ) -> Result<Self, DeployError> {
        Self::with_originals(cluster, copies::originals(upstream, deployment).await?, deployment).await
    }

    /// The same, with the originals of the `copies` at hand.
    pub async fn with_originals(
        cluster: &Downstream,
        copies: Vec<Value>,
        deployment: &BundleDeployment,
    ) -> Result<Self, DeployError> {
        let mut inputs = Self::default();
        let mut payloads = Vec::new();
        for copy in &copies {
            inputs.redactor.learn_object(copy);
            inputs.versions.push(copy.resource_version().into());
            payloads.push(payload(copy));
        }
        for source in value_sources(&deployment.spec.options) {
            let copy = copies.iter().find(|copy| copy.kind() == source.kind.name && copy.name() == source.at.name);
            let (values, version) =
                if let Some(copy) = copy { source.parse(copy)? } else { source.read(cluster).await? };
            // The source is watched, so this is tried again as soon as someone mends it.
            let values = values.map_err(|error| DeployError::Unmet(error.to_string()))?;
            if source.is_secret() {
                inputs.redactor.learn_values(&values, redact::Inputs::Secret);
            }
            inputs.layers.push(values);
            inputs.versions.push(version);
        }
        inputs.hash = names::sha256_hex(json!([inputs.layers, payloads]).to_string());
        Ok(Self { originals: copies, ..inputs })
    }

    /// Enough to read a version's files, and not to deploy it.
    pub fn of_originals(originals: Vec<Value>) -> Self {
        Self { originals, ..Self::default() }
    }

    pub fn merged_over(&self, mut values: Map<String, Value>) -> Map<String, Value> {
        self.layers.iter().for_each(|layer| bundle::merge_values(&mut values, layer.clone()));
        values
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::lenient;

    #[test]
    fn sources_get_their_defaults_and_a_copy_is_read_where_it_was_put() {
        let options: Options = lenient::decode(json!({
            "defaultNamespace": "shop",
            "downstreamResources": [{"kind": "secret", "name": "copied"}],
            "helm": {"valuesFrom": [
                {"secretKeyRef": {"name": "copied", "namespace": "else"}, "configMapKeyRef": {"name": "copied", "namespace": "else", "key": "k"}},
            ]},
        }))
        .unwrap();
        let found: Vec<_> =
            value_sources(&options).into_iter().map(|each| (each.kind.name, each.at.namespace, each.at.key)).collect();
        assert_eq!(
            found,
            [("ConfigMap".into(), "else".into(), "k".into()), ("Secret".into(), "shop".into(), "values.yaml".into())]
        );
    }
}
