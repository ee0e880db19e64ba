//! One large chart that the user supplies. No operator runs, so a deploy ends with Helm and not with readiness.

use std::path::Path;
use std::time::Instant;

use e2e::Bundle;
use e2e::kind::BUNDLE_DEPLOYMENT;
use serde_json::{Value, json};

use super::cases;
use super::meter::Subject;
use super::repository::Repository;
use super::rows::Row;
use super::table::Figures;
use super::work;

/// `deploy` gets the values and the revision that is to have them, and gives its own seconds.
pub fn measure(subject: &Subject, change: &Value, figures: &mut Figures, mut deploy: impl FnMut(&Value, u32) -> f64) {
    use Row::{ChartChangeCpu, ChartChangeMemory, ChartChangeRequests, ChartChangeTime};
    let install = [Row::ChartTime, Row::ChartMemory, Row::ChartCpu, Row::ChartRequests];
    cases::deploy(subject, install, figures, || deploy(&json!({}), 1));
    let upgrade = [ChartChangeTime, ChartChangeMemory, ChartChangeCpu, ChartChangeRequests];
    cases::deploy(subject, upgrade, figures, || deploy(change, 2));
    cases::idle(subject, [Row::ChartIdleCpu, Row::ChartIdleRequests, Row::ChartIdleMemory], figures);
}

pub fn run(program: &Path, chart: &Path, change: &Value, figures: &mut Figures) {
    let site = work::site(program);
    let (Repository { url, chart }, mut bundle) = (Repository::of(&site, chart), site.bundle("real"));
    bundle.options(json!({"helm": {"repo": url, "chart": chart}})).spec(json!({"helmChartOptions": {}}));
    bundle.correct_drift();
    measure(&Subject::agent_of(&site), change, figures, |values, _| until_applied(bundle.values(values.clone())));
}

fn until_applied(bundle: &Bundle) -> f64 {
    let (site, id) = (bundle.site, bundle.deployment_id());
    let (watch, start) = (site.upstream().watch(BUNDLE_DEPLOYMENT, &site.cluster_namespace, ""), Instant::now());
    bundle.apply_without_content();
    let agent_runs = || site.agent.assert_running();
    let applied = watch.until_while(work::LIMIT, "the chart is deployed", agent_runs, |change| {
        change.object["status"]["appliedDeploymentID"] == id
    });
    // A rejected version counts as applied too.
    bundle.wait_record("deployed");
    assert_eq!(
        e2e::condition(&applied.object["status"], "Installed")["status"],
        "True",
        "{}",
        applied.object["status"]
    );
    (applied.seen - start).as_secs_f64()
}
