//! The source check, which warns before the next deploy fails.

use super::job::{BackgroundJob, JobResult, Trigger};
use crate::api::condition::{Condition, SOURCE_ACCESSIBLE};
use crate::bundle::redact::shorten;
use crate::lifecycle::event::Event;
use crate::reconcile::agent::Agent;
use crate::upstream::download::DownloadCache;
use crate::upstream::sources::SourceError;

pub struct SourceCheck;

impl BackgroundJob for SourceCheck {
    const NAME: &'static str = "source-check";
    const TRIGGER: Trigger = Trigger::Time;

    async fn run(&mut self, agent: &Agent) -> JobResult {
        // The credentials are on the manager.
        let Some(upstream) = agent.link.upstream() else { return Ok(()) };
        let downloaded: Vec<_> = agent.view(|all| all.deployments().filter(|each| each.spec.is_downloaded()).collect());
        for deployment in downloaded {
            let kept = DownloadCache::new(agent.programs.folder()?);
            let reach = agent.reach_of(&agent.acting_for(&deployment.spec.options.service_account));
            let checked = upstream.check_source(&deployment, &reach, &kept).await;
            note_source(agent, deployment.name(), checked.err().as_ref());
        }
        Ok(())
    }
}

/// Sets the condition `SourceAccessible` from a check or a download.
pub fn note_source(agent: &Agent, bundle: &str, error: Option<&SourceError>) {
    let condition = match error.map(|error| (error.reason(), error)) {
        None => Condition::new(SOURCE_ACCESSIBLE, Some(true), "Accessible", ""),
        Some((Some(reason), error)) => {
            Condition::new(SOURCE_ACCESSIBLE, Some(false), reason, &shorten(&error.to_string(), 1000))
        }
        Some((None, _)) => return,
    };
    if error.is_some() {
        tracing::warn!(bundle, reason = condition.reason, detail = condition.message, "the source is not accessible");
    }
    agent.tell(Event::SourceChecked(bundle.into(), condition));
}
