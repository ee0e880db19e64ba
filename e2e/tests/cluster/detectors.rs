//! Each detector and background job: where it acts, and where it must not.

mod orphans;
mod repair;
mod revision;
mod version;

use e2e::Site;

/// Waits until a job has run from start to end, at least twice, after this call.
#[track_caller]
fn wait_for_runs(site: &Site, job: &str) {
    let last = || site.agent.metrics().count("mooring_job_last_success_timestamp_seconds", &[("job_name", job)]);
    for _ in 0..3 {
        let before = last();
        site.eventually(&format!("{job} has run again"), || last() > before);
    }
}
