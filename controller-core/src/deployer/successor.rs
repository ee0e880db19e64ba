//! Refuses a version of the agent's own bundle with which the agent would not start: nobody could deploy the next.

use std::collections::BTreeMap;

use serde_json::Value;

use super::error::DeployError;
use crate::api::keys::ObjectKey;
use crate::api::object::Object;
use crate::api::{names, secret};
use crate::bundle::successor::{self, Launch, LaunchCheck, Variable, VariableSource};
use crate::change::transition::{Declared, Transition};
use crate::cluster::downstream::Downstream;
use crate::cluster::resource::Kind;

pub struct Successor<'a> {
    pub cluster: &'a Downstream,
    pub check: LaunchCheck,
    /// The agent's Deployment as it is to be, with its namespace.
    pub wanted: &'a Value,
    /// The same in the revision before, or null.
    pub former: &'a Value,
    /// The same as it is on the cluster, or null.
    pub live: &'a Value,
    /// The objects that are deployed with it.
    pub siblings: &'a [Declared],
}

/// `check` is given for the agent's own bundle alone.
pub async fn admit(check: Option<LaunchCheck>, cluster: &Downstream, change: &Transition) -> Result<(), DeployError> {
    let Some(check) = check else { return Ok(()) };
    let Some(Declared { key, body }) = change.after.iter().find(|each| successor::is_agent(&each.body)) else {
        return Ok(());
    };
    let live = &cluster.read(key).await.map_err(DeployError::during(format!("read {key}")))?.unwrap_or_default();
    let former = change.before.iter().find(|each| each.key == *key).map_or(&Value::Null, |each| &each.body);
    let mut wanted = body.clone();
    wanted.set_meta("namespace", key.namespace.clone());
    let running = successor::container(live).text("/image");
    Successor { cluster, check, wanted: &wanted, former, live, siblings: &change.after }.check(running).await
}

impl Successor<'_> {
    /// `running` is the image that this agent is taken to be, if that is known.
    pub async fn check(&self, running: &str) -> Result<(), DeployError> {
        let (wanted, live) = (successor::container(self.wanted), successor::container(self.live));
        let image = wanted.text("/image");
        if !successor::is_mooring(image, running) {
            return Ok(());
        }
        let mounts = [wanted, live].into_iter().flat_map(|container| container.items("/volumeMounts"));
        let launch = Launch {
            arguments: successor::arguments(wanted),
            variables: self.variables().await?,
            is_same_image: running.is_empty() || image == running,
            mounts: mounts.map(|mount| mount.text("/mountPath").into()).collect(),
        };
        let refusal = |cause: &str| format!("the agent would not start with this version: {cause}");
        (self.check)(&launch).map_err(|fault| {
            let wrap = if fault.is_in_bundle { DeployError::BadOption } else { DeployError::Unmet };
            wrap(refusal(&fault.message))
        })?;
        let home = launch.variables.get("NAMESPACE").and_then(|each| each.value.as_deref());
        let Some(home) = home.filter(|name| *name != self.wanted.namespace() && names::is_dns_label(name)) else {
            return Ok(());
        };
        let found = self.cluster.find_metadata(&Kind::namespaces().one("", home)).await;
        let found = found.map_err(DeployError::during("look up the agent's namespace"))?;
        found.map(drop).ok_or_else(|| DeployError::Unmet(refusal("NAMESPACE: there is no such namespace")))
    }

    /// Of several with one name, the last counts.
    async fn variables(&self) -> Result<BTreeMap<String, Variable>, DeployError> {
        let [wanted, former, live] = [self.wanted, self.former, self.live].map(successor::container);
        let home = Variable { value: Some(self.wanted.namespace().into()), source: VariableSource::Cluster };
        let mut variables = BTreeMap::from([("NAMESPACE".to_owned(), home)]);
        for entry in wanted.items("/envFrom") {
            let data = self.data(&entry["secretRef"], &entry["configMapRef"]).await?;
            for (key, value) in data {
                let variable = Variable { value: String::from_utf8(value).ok(), source: VariableSource::Reference };
                variables.insert(format!("{}{key}", entry.text("/prefix")), variable);
            }
        }
        let stays = |entry: &&Value| !former.items("/env").iter().any(|old| old["name"] == entry["name"]);
        for entry in live.items("/env").iter().filter(stays) {
            let value = successor::literal(entry.text("/value")).filter(|_| entry["valueFrom"].is_null());
            variables.insert(entry.text("/name").into(), Variable { value, source: VariableSource::Cluster });
        }
        for entry in wanted.items("/env") {
            variables.insert(entry.text("/name").into(), self.variable(entry).await?);
        }
        Ok(variables)
    }

    /// The kubelet waits for a Secret that is missing, so that is no fault.
    async fn variable(&self, entry: &Value) -> Result<Variable, DeployError> {
        let from = &entry["valueFrom"];
        if from.is_null() {
            return Ok(Variable { value: successor::literal(entry.text("/value")), source: VariableSource::Bundle });
        }
        let (of_secret, of_map) = (&from["secretKeyRef"], &from["configMapKeyRef"]);
        let key = if of_secret.is_null() { of_map } else { of_secret }.text("/key");
        let value = self.data(of_secret, of_map).await?.remove(key).and_then(|bytes| String::from_utf8(bytes).ok());
        let home = (from.text("/fieldRef/fieldPath") == "metadata.namespace").then(|| self.wanted.namespace().into());
        Ok(Variable { value: value.or(home), source: VariableSource::Reference })
    }

    /// Of whichever of the two references is given.
    async fn data(&self, of_secret: &Value, of_map: &Value) -> Result<secret::Data, DeployError> {
        let (kind, reference) = if of_secret.is_null() { ("ConfigMap", of_map) } else { ("Secret", of_secret) };
        let Some(name) = reference["name"].as_str() else { return Ok(secret::Data::new()) };
        let namespace = self.wanted.namespace().into();
        let key = ObjectKey { api_version: "v1".into(), kind: kind.into(), namespace, name: name.into() };
        if let Some(sibling) = self.siblings.iter().find(|each| each.key == key) {
            return Ok(secret::data(&sibling.body));
        }
        let found = self.cluster.read(&key).await.map_err(DeployError::during(format!("read {key}")))?;
        Ok(found.as_ref().map(secret::data).unwrap_or_default())
    }
}
