//! The agent's container in the manager's bundle, and what it would be started with.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;

use crate::api::object::Object;

/// Of the Deployment, and of its container.
pub const AGENT_NAME: &str = "fleet-agent";

/// The binary's own parser, which says whether the agent would start.
pub type LaunchCheck = fn(&Launch) -> Result<(), LaunchFault>;

/// It has no `Debug`, since a value may be a secret.
#[derive(Default)]
pub struct Launch {
    /// Without the program's name.
    pub arguments: Vec<String>,
    pub variables: BTreeMap<String, Variable>,
    /// Another version of Mooring may have settings and choices that this one lacks.
    pub is_same_image: bool,
    /// The folders of volumes, whose files cannot be seen from here.
    pub mounts: Vec<PathBuf>,
}

pub struct Variable {
    /// `None` if only the kubelet can tell.
    pub value: Option<String>,
    pub source: VariableSource,
}

#[derive(Clone, Copy, PartialEq)]
pub enum VariableSource {
    Bundle,
    /// A Secret or a ConfigMap. Its value is never shown.
    Reference,
    /// Someone else has set it on the Deployment, where it stays.
    Cluster,
}

#[derive(Debug)]
pub struct LaunchFault {
    pub message: String,
    /// If not, it can be mended without a new version of the bundle.
    pub is_in_bundle: bool,
}

pub fn is_agent(object: &Value) -> bool {
    object.kind() == "Deployment" && object.name() == AGENT_NAME && object.api_version().starts_with("apps/")
}

/// Null if there is none.
pub fn container(deployment: &Value) -> &Value {
    let all = deployment.items("/spec/template/spec/containers");
    all.iter().find(|each| each["name"] == AGENT_NAME).or(all.first()).unwrap_or(&Value::Null)
}

/// Whether the image is named as Fleet's agent. Mooring may have been pushed under that name, if it is what runs.
pub fn is_fleet(image: &str, running: &str) -> bool {
    let name = short_name(image);
    repository(image).ends_with("rancher/fleet-agent")
        || (name.contains("fleet") && !name.contains("mooring") && image != running)
}

/// Whether the image is known to be Mooring. Any other may be Fleet's agent, and the way back is never barred.
pub fn is_mooring(image: &str, running: &str) -> bool {
    let is_akin = running.is_empty() || repository(image) == repository(running);
    !is_fleet(image, running) && (is_akin || short_name(image).contains("mooring"))
}

fn short_name(image: &str) -> &str {
    repository(image).rsplit('/').next().unwrap_or_default()
}

fn repository(image: &str) -> &str {
    let named = image.split('@').next().unwrap_or_default();
    named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(named, |(repository, _)| repository)
}

/// None if the container starts with another program, such as a shell.
pub fn arguments(container: &Value) -> Vec<String> {
    let (command, rest) = (container.items("/command"), container.items("/args"));
    let program = command.first().and_then(Value::as_str).and_then(|path| path.rsplit('/').next());
    let words = command.iter().skip(1).chain(rest).map(|word| literal(word.as_str()?));
    let is_agent = matches!(program, None | Some("fleetagent" | "mooring"));
    words.collect::<Option<_>>().filter(|_| is_agent).unwrap_or_default()
}

/// The text as the kubelet passes it on, unless it may refer to a variable.
pub fn literal(text: &str) -> Option<String> {
    (!text.replace("$$", "").contains("$(")).then(|| text.replace("$$", "$"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_image_that_is_known_to_be_mooring_is_checked() {
        for (image, running, expected) in [
            ("hub:5000/agent:2", "hub:5000/agent:1", true),
            ("hub/agent@sha256:ab", "hub/agent", true),
            ("mirror/mooring:2", "rancher/fleet-agent:v0.14", true),
            ("hub/fleet-agent:ours", "hub/fleet-agent:ours", true),
            ("hub/fleet-agent:v0.14", "hub/fleet-agent:ours", false),
            ("mirror/rancher/fleet-agent:v0.14", "mirror/rancher/fleet-agent:v0.14", false),
            ("mooring/fleet-agent:v0.14", "", false),
            ("mirror/renamed:v0.14", "hub/mooring:1", false),
        ] {
            assert_eq!(is_mooring(image, running), expected, "{image} after {running}");
        }
    }

    #[test]
    fn arguments_are_those_that_reach_the_agent() {
        assert_eq!(arguments(&json!({"command": ["/bin/fleetagent", "--debug"], "args": ["$$"]})), ["--debug", "$"]);
        assert!(arguments(&json!({"command": ["sh", "-c", "fleetagent"]})).is_empty());
        assert!(arguments(&json!({"args": ["--soak", "$(SOAK)"]})).is_empty());
    }
}
