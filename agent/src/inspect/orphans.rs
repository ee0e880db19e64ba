//! The orphan sweep's survey, on demand.

use serde::Serialize;

use super::agents::Inspector;
use super::error::{Cause, InspectError};
use controller_core::cleanup::orphans::{self, Orphan};

#[derive(Debug, Serialize)]
pub struct Orphans {
    pub items: Vec<Orphan>,
    pub warnings: Vec<String>,
}

impl Inspector {
    /// Objects that the agent deployed and that have outlived their release, in `namespace` or anywhere.
    pub async fn orphans(&self, namespace: Option<&str>) -> Result<Orphans, InspectError> {
        let agent = self.agent().await?;
        let wanted = self.monitors(&agent).await?.into_iter().map(|monitor| monitor.spec.release).collect();
        let mut survey =
            orphans::survey(&self.cluster(&agent), &wanted).await.map_err(Cause::during("look for orphans"))?;
        survey.orphans.retain(|orphan| namespace.is_none_or(|namespace| orphan.object.namespace == namespace));
        let warnings = survey.unreadable.iter().map(|kind| format!("not searched: {kind}")).collect();
        Ok(Orphans { items: survey.orphans, warnings })
    }
}
