//! Edits objects, and times their correction on a watch.

use std::collections::HashMap;
use std::thread;
use std::time::{Duration, Instant};

use e2e::cluster::Watch;
use e2e::kind::CONFIG_MAP;
use e2e::wait::pause;
use e2e::{Bundle, Site};

use super::table::median;
use super::work::{LIMIT, WANTED};

const EDITORS: usize = 8;

pub struct Editor<'a> {
    site: &'a Site,
    watch: Watch,
    /// Follows each edit.
    nudge: fn(&Bundle),
}

impl<'a> Editor<'a> {
    pub fn new(site: &'a Site) -> Self {
        let watch = site.downstream().watch(CONFIG_MAP, "", "bench=edited");
        for _ in site.downstream().list(CONFIG_MAP, "", "bench=edited") {
            watch.until(LIMIT, "the watch has caught up", |_| true);
        }
        Self { site, watch, nudge: |_| {} }
    }

    pub fn nudging(self, nudge: fn(&Bundle)) -> Self {
        Self { nudge, ..self }
    }

    /// The median of the seconds that one edit lasts, from just before it is sent.
    pub fn one_at_a_time<'b>(&self, bundles: impl Iterator<Item = &'b Bundle<'b>>) -> f64 {
        let time = |bundle| {
            // Far enough apart that no two are taken for a burst, or on one object for a fight.
            pause(Duration::from_secs(2));
            self.all_at_once(std::slice::from_ref(bundle))
        };
        median(bundles.map(time).collect())
    }

    /// The seconds from the first edit to the last correction.
    pub fn all_at_once(&self, bundles: &[Bundle]) -> f64 {
        let start = Instant::now();
        edit(bundles, self.nudge);
        self.seconds_until_corrected(start, bundles.len())
    }

    /// The seconds from the start of the process to the correction of an edit that was made while it was stopped.
    pub fn across_a_restart(&self, bundle: &Bundle) -> f64 {
        self.site.agent.stop();
        edit(std::slice::from_ref(bundle), self.nudge);
        let start = Instant::now();
        self.site.agent.start();
        self.seconds_until_corrected(start, 1)
    }

    fn seconds_until_corrected(&self, start: Instant, edits: usize) -> f64 {
        // By namespace: whether the edit that was seen there is undone.
        let mut undone = HashMap::new();
        let agent_runs = || self.site.agent.assert_not_crashed();
        let last = self.watch.until_while(LIMIT, "all edits are corrected", agent_runs, |change| {
            let right = !change.deleted && change.object["data"]["value"] == WANTED;
            if !right || undone.contains_key(change.namespace()) {
                undone.insert(change.namespace().to_owned(), right);
            }
            undone.len() == edits && undone.values().all(|right| *right)
        });
        (last.seen - start).as_secs_f64()
    }
}

fn edit(bundles: &[Bundle], nudge: fn(&Bundle)) {
    thread::scope(|scope| {
        for share in bundles.chunks(bundles.len().div_ceil(EDITORS)) {
            scope.spawn(move || {
                for bundle in share {
                    bundle.edit_value("settings", "edited");
                    nudge(bundle);
                }
            });
        }
    });
}
