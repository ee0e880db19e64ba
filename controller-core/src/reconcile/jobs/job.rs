//! What a background job is.

use crate::reconcile::agent::Agent;

pub(super) type JobResult = Result<(), Box<dyn std::error::Error + Send + Sync>>;

/// What brings a job's next run, besides its interval.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Trigger {
    /// Nothing; and its first run waits too, to keep start-up light.
    Time,
    /// The manager's return. The job runs only while that is connected.
    Manager,
    /// The return of the managed cluster's API server.
    Cluster,
}

pub(super) trait BackgroundJob: Send + 'static {
    const NAME: &'static str;
    const TRIGGER: Trigger;

    fn run(&mut self, agent: &Agent) -> impl Future<Output = JobResult> + Send;
}
