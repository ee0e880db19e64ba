use askama::Template;
use serde_json::json;

use super::views::{Filter, Source};
use super::*;
use crate::inspect::Fleet;
use crate::inspect::hub_fixtures::{NOW, fleet, reported, with_bundle};

fn shops() -> Fleet {
    let failed = reported(json!({"state": "RolledBack", "cause": "<b>tills</b> are slow"}));
    let waiting = || reported(json!({"state": "AwaitingApproval"}));
    with_bundle(fleet(NOW, &[failed, waiting(), waiting()]), &json!({}), true, 0)
}

fn pages(fleet: &Fleet, q: &str, state: &str) -> [String; 3] {
    let filter = &Filter { q: q.into(), state: state.into() };
    let source = Source { fleet, query: &HubQuery::default(), filter, now: NOW.parse().unwrap() };
    assert!(source.bundle("elsewhere", "shop").is_none() && source.cluster("shops", "edge-9").is_none());
    let (bundle, cluster) = (source.bundle("shops", "shop").unwrap(), source.cluster("shops", "edge-0").unwrap());
    [source.overview().render(), bundle.render(), cluster.render()].map(Result::unwrap)
}

#[test]
fn a_cause_and_a_filter_stay_text() {
    let [_, bundle, cluster] = pages(&shops(), "", "");
    assert!(bundle.contains("tills") && cluster.contains("tills"));
    for page in pages(&shops(), "\"><b>", "<b>").into_iter().chain([bundle, cluster]) {
        assert!(!page.contains("<b>"), "{page}");
    }
}

#[test]
fn a_rollout_has_its_partitions_and_the_next_step_for_each_cause() {
    let [_, page, _] = pages(&shops(), "", "");
    let at = |text| page.find(text).unwrap_or_else(|| panic!("no {text} in {page}"));
    assert!(at("canary") < at("/clusters/shops/edge-0") && at("/clusters/shops/edge-0") < at("rest"));
    at("mooring hub approve shop -n shops --commit beef --cluster edge-1,edge-2");
    at("mooring hub retry shop -n shops --cluster edge-0");
}

#[test]
fn a_filter_narrows_cells_and_commands_alike() {
    let [overview, bundle, _] = pages(&shops(), "EDGE-2", "");
    assert!(bundle.contains("--cluster edge-2") && !bundle.contains("edge-1") && !overview.contains("edge-1"));
    let [overview, bundle, _] = pages(&shops(), "", "Soaking");
    assert!(!overview.contains("/bundles/") && !bundle.contains("/clusters/"));
}

#[test]
fn the_page_is_served_under_no_name_that_someone_else_may_own() {
    let allowed = ["fleet.example.com".to_owned()];
    for host in ["localhost:8377", "127.0.0.1:8377", "[::1]:80", "Fleet.example.com"] {
        assert!(is_own_host(host, &allowed), "{host}");
    }
    for host in ["example.com", "localhost.example.com", "127.0.0.1.example.com:8377", "a@localhost", ""] {
        assert!(!is_own_host(host, &allowed), "{host}");
    }
}
