//! The command that an operator is likely to want for some clusters.

use crate::inspect::HubState;

/// All of it has a Kubernetes name's or a label's characters, so a shell takes it as it is.
pub struct Subject<'a> {
    pub bundle: &'a str,
    pub workspace: &'a str,
    /// As `approve --commit` takes it.
    pub version: &'a str,
    pub clusters: Vec<&'a str>,
}

pub struct NextStep {
    pub purpose: &'static str,
    pub command: String,
}

pub fn next_step(state: HubState, subject: &Subject<'_>) -> Option<NextStep> {
    let commit = format!(" --commit {}", subject.version);
    let (purpose, verb, flags) = match state {
        HubState::AwaitingApproval => ("Approve it, once you have reviewed it", "approve", &*commit),
        HubState::AwaitingWindow => ("Deploy it outside its window", "deploy", " --reason 'it is urgent'"),
        HubState::RolledBack | HubState::Rejected | HubState::ErrApplied => {
            ("Try it again, once the cause is gone", "retry", "")
        }
        HubState::NotReady => ("See where a rollback would go", "rollback", " --reason 'it is not ready' --dry-run"),
        HubState::Suspended => ("Let deploys go on", "resume", ""),
        HubState::Modified => ("Put it right", "sync", ""),
        _ => return None,
    };
    let Subject { bundle, workspace, clusters, .. } = subject;
    let namespace = if workspace.is_empty() { String::new() } else { format!(" -n {workspace}") };
    let command = format!("mooring hub {verb} {bundle}{namespace}{flags} --cluster {}", clusters.join(","));
    Some(NextStep { purpose, command })
}
