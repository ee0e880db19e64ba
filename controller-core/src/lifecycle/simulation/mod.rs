//! Drives the real lifecycle, planner and gate against a model of the manager, Helm's storage and the cluster.
//!
//! A seed fixes every event, delay, failure and crash. `SEEDS=n` tries that many, and `SEED=n` replays one with its trace.

mod api_server;
mod books;
mod changes;
mod checks;
mod cluster;
mod convergence;
mod drift;
mod helm;
mod hub;
mod manager;
mod people;
mod removals;
mod runtime;
mod sites;
mod store;
mod workers;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use self::runtime::Simulation;
use self::sites::Feat;

const DEFAULT_SEEDS: u64 = 600;
/// After so many, a thread tries no more seeds.
const MAX_FAILURES: usize = 8;
/// Of things that people and faults do in one run.
const INCIDENTS: usize = 14;

/// Returns the kinds of event that were sent, and what the agent has done of a site's work.
fn run(seed: u64, is_traced: bool) -> (BTreeSet<usize>, BTreeSet<Feat>) {
    let mut simulation = Simulation::new(seed, is_traced);
    for _ in 0..INCIDENTS {
        simulation.incident();
        simulation.run_a_while();
    }
    simulation.calm_down();
    let world = simulation.world.borrow();
    world.check_converged();
    world.check_store();
    (world.books.events.clone(), world.books.sites.feats.clone())
}

#[test]
fn every_kind_of_event_is_sent() {
    let sent: BTreeSet<usize> = (0..60).flat_map(|seed| run(seed, false).0).collect();
    assert_eq!(sent, (0..books::KINDS_OF_EVENT).collect());
}

#[test]
fn the_promises_to_a_site_are_put_to_the_test() {
    let done: BTreeSet<Feat> = (0..100).flat_map(|seed| run(seed, false).1).collect();
    assert_eq!(
        done,
        [Feat::DeployWithNoLink, Feat::DeployFromMemory, Feat::Rebuild, Feat::DeployInWindow, Feat::DeployAfterPull]
            .into()
    );
}

#[test]
fn every_promise_holds_under_every_seed() {
    let number =
        |name| std::env::var(name).ok().filter(|text| !text.is_empty()).map(|text| text.parse::<u64>().expect(name));
    if let Some(seed) = number("SEED") {
        return drop(run(seed, true));
    }
    let (seeds, threads) =
        (number("SEEDS").unwrap_or(DEFAULT_SEEDS), std::thread::available_parallelism().unwrap().get());
    let failures = |thread: usize| -> Vec<u64> {
        let failing = (thread as u64..seeds)
            .step_by(threads)
            .filter(|seed| catch_unwind(AssertUnwindSafe(|| run(*seed, false))).is_err());
        failing.inspect(|seed| eprintln!("seed {seed} fails")).take(MAX_FAILURES).collect()
    };
    let failed: BTreeSet<u64> = std::thread::scope(|scope| {
        let running: Vec<_> = (0..threads).map(|thread| scope.spawn(move || failures(thread))).collect();
        running.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert!(failed.is_empty(), "the seeds {failed:?} fail; replay one with: make simulate SEED=number");
}
