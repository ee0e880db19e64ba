//! The source check, which warns before the next deploy fails.

use super::{Job, JobResult, Trigger};
use crate::api::condition::{Condition, SOURCE_ACCESSIBLE};
use crate::bundle::redact::shorten;
use crate::reconcile::agent::Agent;
use crate::reconcile::registry::Bundle;
use crate::upstream::sources::{self, SourceError};

pub struct SourceCheck;

impl Job for SourceCheck {
    const NAME: &'static str = "source-check";
    const TRIGGER: Trigger = Trigger::Time;

    async fn run(&mut self, agent: &Agent) -> JobResult {
        // The credentials are on the manager.
        let Some(upstream) = agent.link.upstream() else { return Ok(()) };
        for bundle in agent.bundles.all() {
            let deployment = bundle.state().deployment.clone();
            if let Some(deployment) = deployment.filter(|deployment| sources::is_downloaded(deployment)) {
                note_source(agent, &bundle, upstream.check_source(&deployment).await.err().as_ref());
            }
        }
        Ok(())
    }
}

/// Sets the condition `SourceAccessible` from a check or a download.
pub fn note_source(agent: &Agent, bundle: &Bundle, error: Option<&SourceError>) {
    let condition = match error.map(|error| (error.reason(), error)) {
        None => Condition::new(SOURCE_ACCESSIBLE, Some(true), "Accessible", ""),
        Some((Some(reason), error)) => {
            Condition::new(SOURCE_ACCESSIBLE, Some(false), reason, &shorten(&error.to_string(), 1000))
        }
        Some((None, _)) => return,
    };
    if bundle.state().source_condition.replace(condition.clone()).as_ref() != Some(&condition) {
        if error.is_some() {
            tracing::warn!(
                bundle = &*bundle.name,
                reason = condition.reason,
                detail = condition.message,
                "the source is not accessible"
            );
        }
        agent.queues.status.add(&bundle.name);
        agent.queues.monitor.add(&bundle.name);
    }
}
