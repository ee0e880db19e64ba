//! The ConfigMap `fleet-agent`, which the manager writes.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::api::duration::parse_duration;
use crate::api::error::ApiError;
use crate::api::object::Object;
use crate::api::{lenient, yaml};
use crate::cluster::downstream::Downstream;
use crate::cluster::kubeconfig::Target;
use crate::cluster::resource::Kind;

#[derive(Debug, thiserror::Error)]
pub enum AgentConfigError {
    #[error("cannot read the ConfigMap fleet-agent: {0}")]
    Read(#[from] ApiError),
    #[error("the key `config` of the ConfigMap fleet-agent is wrong: {0}")]
    Invalid(String),
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentConfig {
    labels: BTreeMap<String, Value>,
    #[serde(rename = "clientID")]
    pub client_id: String,
    #[serde(rename = "agentTLSMode")]
    tls_mode: String,
    garbage_collection_interval: String,
}

impl AgentConfig {
    pub async fn read(cluster: &Downstream) -> Result<Self, AgentConfigError> {
        let found = cluster.find(&Kind::config_maps().one(cluster.agent_namespace(), "fleet-agent")).await?;
        Self::parse(found.unwrap_or_default().text("/data/config")).map_err(AgentConfigError::Invalid)
    }

    fn parse(text: &str) -> Result<Self, String> {
        let document = yaml::document(text.as_bytes()).map_err(|error| error.to_string())?;
        let config: Self =
            lenient::decode::<Option<Self>>(document).map_err(|error| error.to_string())?.unwrap_or_default();
        if !["", "strict", "system-store"].contains(&config.tls_mode.as_str()) {
            return Err(format!("agentTLSMode is {:?}, not strict or system-store", config.tls_mode));
        }
        if !config.garbage_collection_interval.is_empty() {
            parse_duration(&config.garbage_collection_interval)
                .map_err(|error| format!("garbageCollectionInterval: {error}"))?;
        }
        Ok(config)
    }

    /// A label written as `tier: 1` is the text `1`.
    pub fn labels(&self) -> BTreeMap<String, String> {
        self.labels
            .iter()
            .map(|(key, value)| (key.clone(), value.as_str().map_or_else(|| value.to_string(), String::from)))
            .collect()
    }

    pub fn collection_interval(&self) -> Duration {
        parse_duration(&self.garbage_collection_interval)
            .ok()
            .filter(|set| !set.is_zero())
            .unwrap_or(Duration::from_mins(15))
    }

    /// With no mode set, the given CA is trusted, or the system's if there is none.
    pub fn trust(&self, target: Target) -> Target {
        match self.tls_mode.as_str() {
            "strict" => target.with_given_roots_only(),
            "" if target.config.root_cert.as_ref().is_some_and(|roots| !roots.is_empty()) => target,
            _ => target.with_system_roots(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_and_yaml_are_read_and_other_keys_ignored() {
        let json =
            AgentConfig::parse(r#"{"labels": null, "garbageCollectionInterval": "0s", "bootstrap": {}}"#).unwrap();
        assert_eq!(json.collection_interval(), Duration::from_mins(15));
        let yaml = AgentConfig::parse("labels: {tier: 1}\ngarbageCollectionInterval: 2m").unwrap();
        assert_eq!((yaml.labels()["tier"].as_str(), yaml.collection_interval()), ("1", Duration::from_mins(2)));
        assert!(AgentConfig::parse("").is_ok());
    }

    #[test]
    fn a_misspelt_tls_mode_is_refused() {
        assert!(AgentConfig::parse("agentTLSMode: Strict").unwrap_err().contains("agentTLSMode"));
    }
}
