//! Why a command could not do its work.

use crate::folder::{self, FolderError};
use controller_core::api::error::ApiError;
use controller_core::bundle::redact::Masked;
use controller_core::cluster::kubeconfig::ConfigError;
use controller_core::cluster::releases::StorageError;
use controller_core::helm::ProgramError;

/// Its text names the cause, and holds no Secret value.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct InspectError(Box<Cause>);

impl From<Cause> for InspectError {
    fn from(cause: Cause) -> Self {
        Self(Box::new(cause))
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    /// What was asked for is wrong, or does not apply.
    #[error("{0}")]
    Input(String),
    #[error(transparent)]
    Folder(#[from] FolderError),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Program(#[from] ProgramError),
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error("cannot {step}: {error}")]
    Cluster { step: String, error: ApiError },
    #[error("cannot search all namespaces for the agent; name its namespace with --agent-namespace: {0}")]
    Search(ApiError),
    #[error("found no Mooring agent {0}; check --context and --agent-namespace, or run `mooring doctor`")]
    NoAgent(String),
    #[error("Fleet's agent has taken over in {0}, so Mooring no longer runs there")]
    Succeeded(String),
    #[error("this cluster has several agents; choose one with --agent-namespace: {}", .0.join(", "))]
    SeveralAgents(Vec<String>),
    #[error("there is no bundle {name:?}; {hint}")]
    NoBundle { name: String, hint: String },
    #[error("the DriftMonitor {name} cannot be read: {cause}")]
    Monitor { name: String, cause: serde_json::Error },
    #[error("{0}")]
    Render(Masked),
    #[error("{0}")]
    Unanswered(String),
}

impl Cause {
    /// For `map_err`: names the step that a request belonged to.
    pub fn during(step: impl Into<String>) -> impl FnOnce(ApiError) -> Self {
        move |error| Self::Cluster { step: step.into(), error }
    }

    pub fn no_bundle<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<&str> = known.into_iter().collect();
        let hint = match folder::suggestion(name, known.iter().copied()) {
            Some(nearest) => format!("did you mean {nearest}?"),
            None => "`mooring status` lists them".into(),
        };
        Self::NoBundle { name: name.into(), hint }
    }

    /// Whether asking again may help: the server is away or busy.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Cluster { error, .. } if matches!(error.code(), 0 | 429 | 500..))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_bundle_suggests_the_nearest_name_if_one_is_near() {
        let hint = |name| Cause::no_bundle(name, ["shop", "platform-git-ingress"]).to_string();
        assert!(hint("shpo").ends_with("did you mean shop?"));
        assert!(hint("ingress").ends_with("did you mean platform-git-ingress?"));
        assert!(hint("zzz").ends_with("lists them"));
    }
}
