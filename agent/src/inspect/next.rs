//! What the version that waits would change.

use super::agents::Inspector;
use super::diff::Diff;
use super::error::{Cause, InspectError};
use super::manager::{self, ManagerAccess};
use super::observe::{Release, acting_for};
use super::preview::Preview;
use super::render::Tools;
use super::trial::Trial;
use controller_core::bundle::post_render;
use controller_core::lifecycle::event::Answer;

impl Inspector {
    /// Compares the version that the manager wants, or else the one that it has staged, with what is deployed.
    ///
    /// It writes nothing. The program must call [`controller_core::run_if_child`] first, since Helm runs it as its post-renderer.
    pub async fn next(&self, bundle: &str, access: &ManagerAccess, tools: &Tools) -> Result<Diff, InspectError> {
        let monitor = self.entry(bundle).await?;
        let (cluster, mut access) = (&self.cluster(monitor.agent_namespace()), access.clone());
        let on_record = Some(monitor.spec.cluster_namespace.clone()).filter(|name| !name.is_empty());
        access.cluster_namespace = access.cluster_namespace.or(on_record);
        let upstream = access.connect(cluster).await?;
        let Answer::Present(deployment) = upstream.ask_for(bundle).await.map_err(manager::unanswered(&upstream))?
        else {
            return Err(Cause::Input(format!("the manager no longer has the bundle {bundle}")).into());
        };
        let deployed = Release::read(cluster, &monitor).await?;
        let trial = Trial::new(cluster.clone(), upstream, tools).await?;
        let mut diff = Diff { bundle: bundle.into(), ..Diff::default() };
        let Some(version) = trial.waiting(&deployment, &deployed).await else {
            diff.warnings.push("no version is waiting".into());
            return Ok(diff);
        };

        let mut redactor = deployed.wanted.redactor.clone();
        let refusal = match trial.rehearse(&deployment, version, &deployed, &mut redactor).await {
            Ok(rehearsed) => {
                let next = version.of(&deployment);
                let preview = Preview {
                    cluster,
                    account: &acting_for(cluster, &next.spec.options.service_account).await,
                    release: &next.release(),
                    before: &deployed.wanted,
                    is_rehearsed: true,
                };
                let objects = rehearsed.objects.into_iter().map(post_render::as_stored).collect();
                let departures = rehearsed.outcome.as_deref().unwrap_or_default();
                preview.compare(&[], objects, departures, &mut redactor, &mut diff).await;
                rehearsed.outcome.err()
            }
            Err(error) => Some(error),
        };
        diff.errors.extend(refusal.map(|error| error.failure(&redactor).message));
        Ok(diff)
    }
}
