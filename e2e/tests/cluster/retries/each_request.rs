//! Each request of an install and of an upgrade fails in turn, once, with `atomic` set.

use std::ops::Range;

use e2e::cluster::Proxy;
use e2e::objects::{IMAGE, config_map, hook};
use e2e::{Bundle, Site, condition};
use serde_json::json;

use crate::drift::workload;

/// Says whether a request is one of those to be failed in turn, for the bundle of this name.
type Picks = fn(&str, &str) -> bool;

fn set_version(bundle: &mut Bundle, version: &str) {
    let web = workload("web", json!({}), json!({"args": [version]}));
    bundle.chart([config_map("settings", version), web, hook("migrate", "pre-install,pre-upgrade", IMAGE)]);
    bundle.options(json!({"helm": {"atomic": true}}));
}

/// Installs and upgrades one bundle for each of `turns`, all at once. Returns how many requests it has failed.
fn wave(site: &Site, proxy: &Proxy, turns: Range<usize>, picks: Picks) -> usize {
    let mut bundles: Vec<_> = turns.map(|turn| (turn, site.bundle("turn"))).collect();
    let mut failed = 0;
    for version in ["one", "two"] {
        let start = |(turn, bundle): &mut (usize, Bundle)| {
            let name = bundle.name.clone();
            let trap = proxy.fail_after(*turn, move |request| picks(request, &name));
            set_version(bundle, version);
            bundle.apply();
            trap
        };
        let traps: Vec<_> = bundles.iter_mut().map(start).collect();
        for ((_, bundle), trap) in bundles.iter().zip(&traps) {
            site.eventually(&format!("{} is ready", bundle.name), || {
                let status = bundle.status();
                assert_ne!(condition(&status, "Installed")["status"], "False", "after {:?}", trap.caught());
                bundle.is_ready(&status)
            });
            println!("{} is at version {version} after {:?}", bundle.name, trap.caught());
            assert_eq!(bundle.value("settings"), version);
            for record in bundle.records() {
                assert!(!record.release["info"]["description"].to_string().contains("Rollback"), "{record:?}");
            }
        }
        proxy.disarm();
        failed += traps.iter().filter(|trap| trap.caught().is_some()).count();
    }
    failed
}

/// Goes on, `width` bundles at a time, until a deploy has too few requests to reach its turn. Returns how many failed.
fn fail_in_turn(width: usize, picks: Picks) -> usize {
    let site = Site::builder().build();
    let (proxy, audit) = (site.proxy_downstream(), site.audit_downstream());
    site.agent.start();
    site.barrier();
    let waves = (0..).step_by(width).map(|first| wave(&site, &proxy, first..first + width, picks));
    let failed = waves.take_while(|failed| *failed > 0).sum();

    // Helm makes way for a hook's next run, and keeps its history short.
    let is_routine = |name: &str| name == "migrate" || name.starts_with("sh.helm.release.");
    let deletions: Vec<_> =
        audit.work().into_iter().filter(|it| it.verb == "delete" && !is_routine(&it.name)).collect();
    assert!(deletions.is_empty(), "{deletions:#?}");
    failed
}

#[test]
fn a_bundle_ends_ready_with_nothing_deleted_whichever_of_its_requests_fails() {
    let failed = fail_in_turn(8, |request, bundle| request.contains(bundle));
    assert!(failed >= 30, "only {failed} requests were failed");
}

#[test]
fn the_same_holds_for_the_requests_in_which_helm_asks_about_the_cluster() {
    let failed = fail_in_turn(1, |request, _| request.contains("User-Agent: Helm") && !request.contains("/namespaces"));
    assert!(failed >= 4, "only {failed} requests were failed");
}
