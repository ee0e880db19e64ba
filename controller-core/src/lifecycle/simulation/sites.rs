//! The promises to a site with windows and long outages, and what happens to such a site.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::manager::{Offer, WEBHOOK};
use super::runtime::{Simulation, World};
use crate::api::keys::{BundleName, ReleaseKey};
use crate::api::object::Object;
use crate::api::revision::Phase;
use crate::lifecycle::effect::{JobId, Rendering};

/// Every run begins at 8:00, so the window soon opens.
pub const WINDOWS: &str = "day: {start: '8:02', end: '20:00', timeZone: UTC}";
const OPENS: Duration = Duration::from_mins(2);
const CLOSES: Duration = Duration::from_hours(12);
const DAY: Duration = Duration::from_hours(24);
/// After so many steps with no lost write, the agent must have stored that a version was withdrawn.
const TIME_TO_STORE: u64 = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feat {
    DeployWithNoLink,
    /// By a process that has never heard the manager.
    DeployFromMemory,
    Rebuild,
    DeployInWindow,
    DeployAfterPull,
}

#[derive(Default)]
pub struct SiteBooks {
    pub steps: u64,
    /// The version that each bundle was last told to deploy, by any process.
    sent: BTreeMap<BundleName, String>,
    /// What was sent before, and the step from which the agent has had the chance to store that it no longer is.
    withdrawn: BTreeMap<(BundleName, String), u64>,
    /// The withdrawals that a crash or a restored backup has rightly made the agent forget.
    forgotten: BTreeSet<(BundleName, String)>,
    /// The bundles that the running process has heard of from the manager.
    heard: BTreeSet<BundleName>,
    has_run: BTreeSet<String>,
    /// The versions whose images the running process has checked for their deploy.
    pub pulled: BTreeSet<String>,
    /// The releases that were lost so lately that the running process may not have seen it.
    pub just_lost: BTreeSet<ReleaseKey>,
    pub rebuilds: BTreeSet<u64>,
    /// When the lifecycle last had the manager, while it has not.
    pub offline_since: Option<Duration>,
    pub feats: BTreeSet<Feat>,
}

impl SiteBooks {
    pub fn note_sent(&mut self, name: &BundleName, offer: Option<&Offer>) {
        self.heard.insert(name.clone());
        let id = offer.filter(|offer| !offer.is_paused).map(|offer| offer.version.id.clone());
        let before = match &id {
            Some(id) => self.sent.insert(name.clone(), id.clone()),
            None => self.sent.remove(name),
        };
        let again = self.forgotten.extract_if(.., |(bundle, _)| bundle == name);
        let withdrawn = again.chain(before.filter(|before| Some(before) != id.as_ref()).map(|id| (name.clone(), id)));
        self.withdrawn.extend(withdrawn.map(|key| (key, self.steps)));
    }

    pub fn note_lost_write(&mut self, name: &BundleName) {
        self.withdrawn.iter_mut().filter(|((bundle, _), _)| bundle == name).for_each(|(_, since)| *since = self.steps);
    }

    pub fn note_restart(&mut self) {
        let recent =
            std::mem::take(&mut self.withdrawn).into_iter().filter(|(_, since)| since + TIME_TO_STORE > self.steps);
        self.forgotten.extend(recent.map(|(key, _)| key));
        (self.heard, self.pulled, self.just_lost, self.rebuilds) = Default::default();
    }

    /// The agent has nothing left to do.
    pub fn note_quiet(&mut self) {
        self.withdrawn.clear();
        self.just_lost.clear();
    }

    pub fn note_run(&mut self, id: &str) {
        self.has_run.insert(id.into());
    }
}

impl World {
    fn time_of_day(&self) -> Duration {
        Duration::from_secs(self.clock.as_secs() % DAY.as_secs())
    }

    fn has_window(&self) -> bool {
        !self.config.windows.default.is_empty()
    }

    /// Nothing staged or withdrawn is deployed, nothing new outside its window, and nothing past the offline limit.
    pub fn check_version(&mut self, job: &JobId, rendering: &Rendering) {
        let (name, id) = (&job.bundle, &rendering.origin.stamp.as_ref().unwrap().deployment_id);
        let (books, records) = (&self.books.sites, self.cluster.records(&self.versions[id].release));
        let is_rebuild = books.rebuilds.contains(&job.number);
        let may_be_sent = |id: Option<&String>| {
            let is_it = |each: &String| id.is_none_or(|id| id == each);
            books.sent.get(name).is_some_and(is_it)
                || books.forgotten.iter().any(|(bundle, each)| bundle == name && is_it(each))
        };
        let mut since_uninstall = records.iter().rev().take_while(|each| each.revision.phase != Phase::Uninstalled);
        let runs = since_uninstall.any(|each| matches!(each.revision.phase, Phase::Deployed | Phase::Superseded));
        if is_rebuild {
            assert!(books.has_run.contains(id) && !runs, "{id} is rebuilt, and has not been lost");
            assert!(may_be_sent(None), "{id} is rebuilt, and its bundle is withdrawn or paused");
        } else {
            assert!(may_be_sent(Some(id)), "{id} is deployed, and is staged or withdrawn");
        }
        let is_open = (OPENS..CLOSES).contains(&self.time_of_day());
        let is_new = runs && records.iter().all(|each| each.version.id != *id) && !books.has_run.contains(id);
        assert!(!self.has_window() || is_open || !is_new, "{id} is deployed outside its window");
        let has_run =
            records.iter().any(|each| each.revision.phase == Phase::Deployed && each.revision.failure().is_none());
        let needs_images = is_new && has_run && rendering.rollout.pull_ahead;
        assert!(!needs_images || books.pulled.contains(id), "{id} is deployed without its images");
        let feats = [
            (needs_images, Feat::DeployAfterPull),
            (!self.is_connected, Feat::DeployWithNoLink),
            (!books.heard.contains(name), Feat::DeployFromMemory),
            (is_rebuild, Feat::Rebuild),
            (self.has_window() && is_new, Feat::DeployInWindow),
        ];
        self.books.sites.feats.extend(feats.into_iter().filter(|(is_so, _)| *is_so).map(|(_, feat)| feat));
    }

    pub fn check_offline_limit(&self, job: &JobId) {
        let (limit, since) = (self.config.offline_limit, self.books.sites.offline_since);
        let is_past = !limit.is_zero() && since.is_some_and(|since| since + limit < self.clock);
        assert!(!is_past, "{} begins a deploy past the offline limit", job.bundle);
    }

    /// The cluster is as it was at a backup, and so is what the agent knows of the manager.
    pub fn note_restored_indexes(&mut self) {
        let sent = self.cluster.indexes.iter().filter_map(|(name, stored)| {
            Some((name.clone(), stored.intent.as_ref()?.sent.as_ref()?.deployment.spec.deployment_id.clone()))
        });
        self.books.sites.forgotten.extend(sent);
    }

    /// Someone deletes the release's records and all of its objects that hold no data.
    pub fn lose_release(&mut self, name: &BundleName) {
        let is_its_own = |records: &Vec<super::cluster::StoredRecord>| {
            records.iter().all(|each| each.version.id.starts_with(&**name))
        };
        let own =
            self.cluster.releases.iter().find(|(_, records)| is_its_own(records)).map(|(release, _)| release.clone());
        let Some(release) = own.filter(|_| self.process.changing.is_empty()) else { return };
        self.trace(|| format!("! lose {release}"));
        self.cluster.releases.remove(&release);
        self.records_changed(&release);
        self.books.sites.just_lost.insert(release.clone());
        let lost = self.cluster.objects.extract_if(.., |_, live| {
            live.holder() == release && ["Deployment", "Job", WEBHOOK].contains(&live.body.kind())
        });
        for (key, _) in lost.collect::<Vec<_>>() {
            self.object_changed(&key);
        }
    }

    /// So that a run need not wait through a night, half a minute at a time.
    pub fn skip_to_window(&mut self) {
        let now = self.time_of_day();
        if self.has_window() && now + Duration::from_hours(3) > CLOSES {
            self.clock += DAY.saturating_sub(now);
        }
    }
}

impl Simulation {
    /// One version runs and the next has to wait. Then the manager may think better of it.
    pub fn prepare_by_day(&mut self, name: &BundleName) {
        self.world.borrow_mut().publish(name, false);
        self.run_steps(100);
        self.world.borrow_mut().publish_for_approval(name);
        self.run_steps(40);
        let mut world = self.world.borrow_mut();
        let offer = world.offers.get(name).cloned();
        match world.random.u8(..4) {
            0 => world.offer(name, None),
            1 => world.offer(name, offer.map(|offer| Offer { is_paused: true, ..offer })),
            _ => return,
        }
        drop(world);
        self.run_steps(20);
    }

    /// The link goes for hours, in which the power may fail, a release may be lost and a version be approved.
    pub fn long_outage(&mut self, name: &BundleName) {
        let mut world = self.world.borrow_mut();
        if world.is_connected {
            world.disconnect();
        }
        if world.random.bool() {
            world.lose_release(name);
        }
        let (hours, has_power) = (world.random.u64(1..16), world.random.bool());
        world.trace(|| format!("! {hours} hours pass, has_power={has_power}"));
        world.clock += Duration::from_hours(hours);
        drop(world);
        if !has_power {
            self.restart();
        }
        self.run_a_while();
        self.world.borrow_mut().approve(name);
    }
}
