//! The world, the agent's process in it, and the order in which things happen.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::books::{Books, ProcessBooks};
use super::cluster::{AGENT, Cluster};
use super::manager::{CLUSTER_NAMESPACE, Offer, Offers, Version};
use super::people::BUNDLES;
use super::sites::WINDOWS;
use super::store::Indexes;
use super::workers::Worker;
use crate::api::keys::{BundleName, ObjectKey, ReleaseKey};
use crate::api::retained::Retained;
use crate::api::window::Windows;
use crate::lifecycle::brakes::Brakes;
use crate::lifecycle::effect::{Effect, Job, JobId, Order};
use crate::lifecycle::event::{Event, Manager};
use crate::lifecycle::time::{Moment, Now};
use crate::lifecycle::{Config, Lifecycle};

/// A world that takes more steps than this to go quiet never does.
const PATIENCE: usize = 20_000;

/// What a watch has yet to deliver.
pub enum News {
    Offer(BundleName, Option<Offer>),
    Listed(BTreeSet<BundleName>),
    Other(Event),
}

pub struct World {
    pub random: fastrand::Rng,
    pub is_traced: bool,
    pub clock: Duration,
    pub counter: u64,
    /// Of each request, in hundredths.
    pub failure_rate: u8,
    pub offers: Offers,
    pub versions: BTreeMap<String, Arc<Version>>,
    pub cluster: Cluster,
    /// The content of each bundle's Secret on the manager.
    pub originals: BTreeMap<BundleName, u64>,
    pub is_connected: bool,
    /// An aggregated API does not answer, so no namespace can be looked into.
    pub is_group_down: bool,
    /// The third bundle is a tenant's.
    pub has_tenant: bool,
    pub config: Config,
    pub process: Process,
    pub books: Books,
}

/// All that a crash loses.
pub struct Process {
    lifecycle: Lifecycle,
    started: Duration,
    /// The manager's watch, that of DriftMonitors, and the others. Each keeps its order.
    pub watches: [VecDeque<News>; 3],
    timers: BTreeMap<BundleName, Moment>,
    to_start: Vec<(JobId, Job)>,
    pub orders: BTreeMap<u64, VecDeque<Order>>,
    /// The jobs that can do nothing until they get an order.
    pub asking: BTreeSet<u64>,
    /// The jobs that may plan a change. What people do between a plan and its steps is beyond any plan.
    pub changing: BTreeSet<u64>,
    /// The objects that each bundle watches.
    pub tracked: BTreeMap<BundleName, Vec<ObjectKey>>,
    /// The manager's bundles, as far as the lifecycle has been told.
    pub told: Offers,
    pub store: Indexes,
}

type Work = Pin<Box<dyn Future<Output = ()>>>;

pub struct Simulation {
    pub world: Rc<RefCell<World>>,
    workers: Vec<(u64, Work)>,
    pub backups: Vec<(Offers, Cluster)>,
}

impl Process {
    fn new(config: &Config, started: Duration) -> Self {
        Self {
            lifecycle: Lifecycle::new(config.clone()),
            started,
            watches: Default::default(),
            timers: BTreeMap::new(),
            to_start: Vec::new(),
            orders: BTreeMap::new(),
            asking: BTreeSet::new(),
            changing: BTreeSet::new(),
            tracked: BTreeMap::new(),
            told: Offers::new(),
            store: Indexes::new(),
        }
    }
}

impl World {
    pub fn wall(&self) -> Timestamp {
        Timestamp::from_second(1_800_000_000).unwrap() + self.clock
    }

    pub fn next_number(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    pub fn trace(&self, text: impl FnOnce() -> String) {
        if self.is_traced {
            println!("{:>9.3} {}", self.clock.as_secs_f64(), crate::bundle::redact::shorten(&text(), 260));
        }
    }

    pub fn tell(&mut self, event: Event) {
        self.trace(|| match &event {
            Event::Seen { deployment, spec } => {
                format!("> Seen {} {} paused={}", deployment.name(), spec.deployment_id, spec.paused)
            }
            Event::Monitor(name, monitor) => {
                format!("> Monitor {name} {:?} {:?}", monitor.controls, monitor.content.1.held_removals)
            }
            Event::Report(job, report) => format!("> {}#{} {report:?}", job.bundle, job.number),
            other => format!("> {other:?}"),
        });
        self.books.note_event(&event);
        let now = Now { moment: self.clock.saturating_sub(self.process.started), wall: self.wall() };
        if self.random.u8(..100) == 0 {
            self.process.lifecycle.rest(3);
        }
        for effect in self.process.lifecycle.step(event, now) {
            self.trace(|| match &effect {
                Effect::Start(job, what) => format!(
                    "    start {}#{} {}",
                    job.bundle,
                    job.number,
                    format!("{what:?}").split([' ', '(']).next().unwrap()
                ),
                Effect::Order(job, order) => format!("    order {}#{} {order:?}", job.bundle, job.number),
                other => format!("    {other:?}"),
            });
            self.check_effect(&effect);
            let process = &mut self.process;
            match effect {
                Effect::Start(job, what) => {
                    process.orders.insert(job.number, VecDeque::new());
                    if matches!(
                        *what,
                        Job::Deploy { .. }
                            | Job::Rebuild { .. }
                            | Job::Remedy { .. }
                            | Job::Remove { .. }
                            | Job::EndRetention(_)
                            | Job::Sweep(_)
                    ) {
                        process.changing.insert(job.number);
                    }
                    process.to_start.push((job, *what));
                }
                Effect::Order(job, order) => {
                    process.asking.remove(&job.number);
                    process.orders.entry(job.number).and_modify(|orders| orders.push_back(order));
                }
                Effect::Timer(name, at) => drop(process.timers.insert(name, at + process.started)),
                Effect::Unwatch(name) => drop(process.tracked.remove(&name)),
                Effect::UnexpectedReport(job) => panic!("{job:?} has reported out of turn"),
                Effect::Note(..) | Effect::WatchInputs(..) | Effect::WatchKinds(_) => {}
            }
        }
    }

    /// Writes a BundleDeployment, or deletes it.
    pub fn offer(&mut self, name: &BundleName, offer: Option<Offer>) {
        let resource_version = self.next_number();
        let offer = offer.map(|offer| Offer { resource_version, ..offer });
        match &offer {
            Some(offer) => self.offers.insert(name.clone(), offer.clone()),
            None => self.offers.remove(name),
        };
        if self.is_connected {
            self.process.watches[0].push_back(News::Offer(name.clone(), offer));
        }
    }

    /// What the watch had yet to deliver is lost.
    pub fn disconnect(&mut self) {
        self.is_connected = false;
        self.process.watches[0].clear();
        self.tell_disconnected();
    }

    fn tell_disconnected(&mut self) {
        let since = *self.books.sites.offline_since.get_or_insert(self.clock);
        self.tell(Event::Disconnected { since: self.wall() - self.clock.saturating_sub(since) });
    }

    pub fn connect(&mut self) {
        self.is_connected = true;
        let all = self.offers.iter().map(|(name, offer)| News::Offer(name.clone(), Some(offer.clone())));
        let listed = News::Listed(self.offers.keys().cloned().collect());
        self.process.watches[0] = std::iter::once(News::Other(Event::Listing)).chain(all).chain([listed]).collect();
    }

    pub fn records_changed(&mut self, release: &ReleaseKey) {
        self.cluster.releases.retain(|_, records| !records.is_empty());
        self.process.watches[2].push_back(News::Other(Event::RecordsChanged(release.clone())));
    }

    pub fn monitor_changed(&mut self, name: &BundleName) {
        let version = self.next_number();
        let event = self.cluster.monitors.get_mut(name).map_or(Event::MonitorDeleted(name.clone()), |monitor| {
            monitor.version = version;
            monitor.seen(name)
        });
        self.process.watches[1].push_back(News::Other(event));
    }

    /// The background job that finds releases which no listed bundle names.
    pub fn collect(&mut self) {
        let named: Vec<ReleaseKey> = self.process.told.values().map(|offer| offer.version.release.clone()).collect();
        for (release, records) in self.cluster.releases.iter().filter(|(release, _)| !named.contains(release)) {
            let owner = records.last().and_then(|newest| newest.revision.origin.as_ref());
            let found = owner.map(|origin| Event::Found(origin.bundle.as_str().into(), release.clone()));
            self.process.watches[2].extend(found.map(News::Other));
        }
    }

    fn deliver(&mut self, news: News) {
        match news {
            News::Offer(name, Some(offer)) => {
                let event = offer.seen(&name);
                self.books.note_offer(&name, &offer);
                self.books.sites.note_sent(&name, Some(&offer));
                self.process.told.insert(name, offer);
                self.tell(event);
            }
            News::Offer(name, None) => {
                self.process.told.remove(&name);
                self.books.sites.note_sent(&name, None);
                self.tell(Event::Deleted(name));
            }
            News::Listed(names) => {
                self.process.told.retain(|name, _| names.contains(name));
                for name in BUNDLES.map(BundleName::from).iter().filter(|name| !names.contains(*name)) {
                    self.books.sites.note_sent(name, None);
                }
                self.books.sites.offline_since = None;
                let manager = Manager { cluster_namespace: CLUSTER_NAMESPACE.into(), agent_bundle: None };
                self.tell(Event::Listed { manager, names });
                self.collect();
            }
            News::Other(event) => self.tell(event),
        }
    }
}

impl Simulation {
    pub fn new(seed: u64, is_traced: bool) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let brakes = Brakes {
            grace: Duration::from_secs(if random.u8(..4) == 0 { 20 } else { 0 }),
            moved_grace: Duration::ZERO,
            limit: usize::from(random.u8(..6) == 0),
            window: Duration::from_secs(30),
        };
        let mut windows = Windows::default();
        if random.u8(..3) == 0 {
            windows = Windows::parse(WINDOWS).unwrap();
            windows.default = "day".into();
        }
        let config = Config {
            windows,
            offline_limit: Duration::from_hours(if random.u8(..4) == 0 { 6 } else { 0 }),
            agent_namespace: AGENT.into(),
            helm_processes: random.usize(1..=2),
            brakes,
            retention: Duration::from_secs(if random.u8(..4) == 0 { 0 } else { 40 }),
            ..Config::default()
        };
        let world = World {
            has_tenant: random.bool(),
            failure_rate: random.choice([0, 2, 10]).unwrap(),
            process: Process::new(&config, Duration::ZERO),
            random,
            is_traced,
            clock: Duration::ZERO,
            counter: 0,
            offers: Offers::new(),
            versions: BTreeMap::new(),
            cluster: Cluster::default(),
            originals: BTreeMap::new(),
            is_connected: true,
            is_group_down: false,
            config,
            books: Books::default(),
        };
        let mut this = Self { world: Rc::new(RefCell::new(world)), workers: Vec::new(), backups: Vec::new() };
        this.restart();
        this
    }

    /// Ends every worker where it stands, and starts the agent anew.
    pub fn restart(&mut self) {
        self.workers.clear();
        let world = &mut *self.world.borrow_mut();
        world.process = Process::new(&world.config, world.clock);
        world.books.process = ProcessBooks::default();
        // A sync is carried out again if its answer had not been stored.
        for (name, _) in world.cluster.monitors.iter().filter(|(_, monitor)| monitor.controls().sync.is_some()) {
            world.books.allow_redeploy(name);
        }
        world.books.sites.note_restart();
        world.tell_disconnected();
        world.tell(Event::Versions { server: "v1.34.3".into() });
        for (name, monitor) in world.cluster.monitors.clone() {
            world.deliver(News::Other(monitor.seen(&name)));
        }
        world.tell(Event::MonitorsListed(world.cluster.monitors.keys().cloned().collect()));
        world.open_store();
        let notes = world.retained();
        let listed = Event::RetainedListed(notes.iter().map(Retained::note_name).collect());
        let seen = notes.into_iter().map(|note| Event::Retained(Box::new(note)));
        world.process.watches[1].extend(seen.chain([listed]).map(News::Other));
        if world.is_connected {
            world.connect();
        }
        world.tell(Event::Started);
    }

    /// As on SIGTERM: the work that is under way ends first.
    pub fn stop_and_restart(&mut self) {
        self.world.borrow_mut().tell(Event::Stopping);
        let has_stopped =
            (0..PATIENCE).any(|_| !self.world.borrow().process.lifecycle.is_writing() || !self.step(false));
        assert!(has_stopped && !self.world.borrow().process.lifecycle.is_writing(), "it never lets go of its locks");
        self.restart();
    }

    /// Lets one thing happen; time jumps to the next timer if nothing else can. Returns whether any did.
    fn step(&mut self, is_feed_stalled: bool) -> bool {
        let mut world = self.world.borrow_mut();
        world.books.sites.steps += 1;
        for (job, what) in std::mem::take(&mut world.process.to_start) {
            self.workers.push((job.number, Box::pin(Worker { world: self.world.clone(), job }.run(what))));
        }
        let runnable: Vec<usize> =
            (0..self.workers.len()).filter(|at| !world.process.asking.contains(&self.workers[*at].0)).collect();
        let watches: Vec<usize> =
            (usize::from(is_feed_stalled)..3).filter(|at| !world.process.watches[*at].is_empty()).collect();
        let timer = world.process.timers.iter().min_by_key(|(_, at)| **at).map(|(name, at)| (name.clone(), *at));
        let pause = Duration::from_millis(world.random.u64(..60));
        world.clock += pause;
        let choices = runnable.len() + watches.len();
        if let Some((name, at)) = timer.filter(|(_, at)| *at <= world.clock || choices == 0) {
            world.clock = world.clock.max(at);
            world.process.timers.remove(&name);
            world.tell(Event::Timer(name));
            return true;
        }
        if choices == 0 {
            world.books.sites.note_quiet();
            return false;
        }
        let choice = world.random.usize(..choices);
        if let Some(watch) = watches.get(choice) {
            let news = world.process.watches[*watch].pop_front().unwrap();
            world.deliver(news);
            return true;
        }
        drop(world);
        let at = runnable[choice - watches.len()];
        if self.workers[at].1.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready() {
            drop(self.workers.swap_remove(at));
        }
        true
    }

    pub fn run_a_while(&mut self) {
        let steps = self.world.borrow_mut().random.choice([0, 2, 6, 15, 30, 60, 150]).unwrap();
        // The manager's watch may lag far behind its answers to single requests.
        let is_feed_stalled = self.world.borrow_mut().random.u8(..4) == 0;
        let _ = (0..steps).all(|_| self.step(is_feed_stalled));
    }

    pub fn run_steps(&mut self, steps: usize) {
        let _ = (0..steps).all(|_| self.step(false));
    }

    /// Runs until no worker, no news and no timer is left.
    pub fn run_until_quiet(&mut self) {
        assert!((0..PATIENCE).any(|_| !self.step(false)), "it never goes quiet");
        assert!(self.workers.is_empty(), "a job waits for an order that never comes");
    }
}
