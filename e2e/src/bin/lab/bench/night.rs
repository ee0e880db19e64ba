//! What `pull-ahead` saves once the window opens, on the real node with the registry behind a thin link.

use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use e2e::kind::BUNDLE_DEPLOYMENT;
use e2e::machine::{Machine, Registry, SHELL};
use e2e::objects::deployment;
use e2e::wait::{eventually_within, next_minute, time_of_day};
use e2e::{Bundle, Site, World, condition};
use serde_json::json;

use super::rows::Row;
use super::table::Figures;
use super::work;

/// Beside the 1 MB of the image's one program.
const FILLING: usize = 2_000_000;

pub fn run(program: &Path, figures: &mut Figures) {
    let site = Site::builder().world(World::without_node()).program(program).build();
    let registry = Registry::start();
    let _node = Machine::start(&site.world, None, &[registry.forward()]);
    let set_night = |dusk: SystemTime| {
        let night = json!({"start": time_of_day(dusk), "end": time_of_day(dusk + work::LIMIT), "timeZone": "UTC"});
        site.agent.set("MOORING_WINDOWS", json!({"night": night}).to_string());
    };
    set_night(SystemTime::now() + work::LIMIT);
    site.agent.start();

    let mut cases = [(Row::NightTime, "false"), (Row::NightPulledTime, "true")].map(|(row, pulls_ahead)| {
        let mut bundle = site.bundle("night");
        bundle.label("mooring.dev/window", "night").label("mooring.dev/pull-ahead", pulls_ahead);
        bundle.manifests([deployment("web", SHELL)]).deploy();
        (row, bundle)
    });
    registry.link.narrow(work::THIN_KBIT, work::THIN_ROUND_TRIP);
    for (_, bundle) in &mut cases {
        let image = registry.push_without_shell(&bundle.name, FILLING);
        bundle.manifests([deployment("web", &image)]).apply();
    }
    for (_, bundle) in &cases {
        eventually_within(work::LIMIT, "it is prepared", || {
            condition(&bundle.status(), "Prepared")["status"] == "True"
        });
    }

    // The agent reads its windows when it starts.
    let dusk = next_minute(SystemTime::now() + Duration::from_secs(15));
    let opening = Instant::now() + dusk.duration_since(SystemTime::now()).unwrap_or_default();
    set_night(dusk);
    let watch = site.upstream().watch(BUNDLE_DEPLOYMENT, &site.cluster_namespace, "");
    site.agent.restart();
    let mut waiting = Vec::from(cases);
    let agent_runs = || site.agent.assert_running();
    watch.until_while(work::LIMIT, "both are ready", agent_runs, |change| {
        let is_ready = |bundle: &Bundle| bundle.name == change.name() && bundle.is_ready(&change.object["status"]);
        for (row, _) in waiting.extract_if(.., |(_, bundle)| is_ready(bundle)) {
            assert!(change.seen > opening, "it did not wait for its window");
            figures.put(row, (change.seen - opening).as_secs_f64());
        }
        waiting.is_empty()
    });
}
