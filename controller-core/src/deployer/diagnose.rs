//! Whether a failure to render is the bundle's own: it is, if it repeats with no cluster involved.

use serde_json::{Map, Value};

use super::error::DeployError;
use super::render::Renderer;
use crate::api::keys::ReleaseKey;
use crate::api::options::HelmOptions;
use crate::api::revision::Origin;
use crate::bundle::Layout;
use crate::change::refusal::{Fault, Refusal};
use crate::helm::{ProgramError, command};

pub struct Repeat<'a> {
    pub renderer: Renderer<'a>,
    pub layout: &'a Layout,
    pub values: &'a Map<String, Value>,
    pub release: &'a ReleaseKey,
    pub origin: &'a Origin,
    pub is_upgrade: bool,
}

impl Repeat<'_> {
    pub async fn judge(&self, error: DeployError) -> DeployError {
        let DeployError::Program(ProgramError::Failed(message)) = error else { return error };
        let chart = &self.layout.chart;
        let repeats = match self.render().await {
            // Each command of Helm's has a prefix of its own.
            Err(DeployError::Program(ProgramError::Failed(again))) => again.repeats(&message),
            _ => false,
        };
        // With no cluster these find nothing, as they do while what they look for is yet to come.
        let is_raised = message.contains("execution error at") || message.contains("nil pointer");
        let asks_cluster = is_raised && ["lookup ", "getHostByName"].iter().any(|call| chart.mentions(call));
        let fault = if repeats && !asks_cluster { Fault::Bundle } else { Fault::Transient };
        let awaits_kinds = asks_cluster || chart.mentions("APIVersions");
        DeployError::Refused(Refusal { awaits_kinds, ..Refusal::new(fault, message) })
    }

    /// In a new folder, in case the first was what failed.
    async fn render(&self) -> Result<(), DeployError> {
        let workdir = &self.renderer.programs.workdir()?;
        let renderer = Renderer { workdir, cluster: None, ..self.renderer };
        renderer.stage(self.layout, &self.origin.annotations(), self.values)?;
        let helm = &renderer.options.helm;
        // A schema's server may be down.
        let skip_schema_validation = helm.skip_schema_validation || self.layout.chart.has_remote_schema();
        let options = HelmOptions { skip_schema_validation, ..HelmOptions::default() };
        let version = self.origin.stamp.as_ref().map(|stamp| stamp.kube_version.as_str()).unwrap_or_default();
        let invocation = command::template(self.release, &options, false, self.is_upgrade).for_kubernetes(version);
        let (_, objects) = renderer.programs.render(workdir, &invocation, None).await?;
        renderer.finish(self.layout, objects).await.map(drop)
    }
}
