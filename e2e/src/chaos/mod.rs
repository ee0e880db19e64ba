//! A seeded mix of faults, after which all must converge with nothing lost.
//!
//! The seed fixes the faults and the pauses between them, but not how far the agent has got when each strikes.

mod fault;
mod subject;

use std::mem;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::json;

use self::fault::Fault;
use self::subject::Subject;
use crate::cluster::kind::{CONFIG_MAP, DEPLOYMENT};
use crate::cluster::{Audit, World};
use crate::site::Site;
use crate::wait::{pause, within};

const CONVERGENCE: Duration = Duration::from_mins(5);

pub struct Chaos {
    pub seed: u64,
    pub faults: usize,
    pub bundles: usize,
}

impl Chaos {
    /// Runs on new clusters and prints each fault. Gives the promises that were broken.
    #[must_use]
    pub fn run(&self) -> Vec<String> {
        println!("Seed {}: {} faults over {} bundles", self.seed, self.faults, self.bundles);
        let site = Site::builder().world(World::start()).usual_names().start();
        let mut rng = Rng::with_seed(self.seed);
        let faults = fault::deal(&mut rng, self.bundles, self.faults);
        let mut run = Run::begin(&site, rng, self.bundles);
        let start = Instant::now();
        for (number, fault) in (1..).zip(faults) {
            let about = run.about(fault);
            println!("{number:>4} {:>6.1} s  {fault:?} {about}", start.elapsed().as_secs_f64());
            run.inject(fault);
            run.let_time_pass();
        }
        let broken = run.finish();
        if !broken.is_empty() {
            site.agent.home().keep();
            println!("The agent's log is kept: {}", site.agent.log_path().display());
        }
        broken
    }
}

struct Run<'a> {
    site: &'a Site,
    rng: Rng,
    audit: Audit,
    wanted: Vec<Subject<'a>>,
    removed: Vec<Subject<'a>>,
    /// For how many more faults each stays down.
    link_down: u32,
    agent_down: u32,
    broken: Vec<String>,
}

impl<'a> Run<'a> {
    fn begin(site: &'a Site, rng: Rng, bundles: usize) -> Self {
        let audit = site.audit_downstream();
        let mut wanted: Vec<_> = (0..bundles).map(|place| Subject::add(site, place)).collect();
        for subject in &mut wanted {
            subject.bundle.wait_ready();
            subject.note_uids();
        }
        Self { site, rng, audit, wanted, removed: Vec::new(), link_down: 0, agent_down: 0, broken: Vec::new() }
    }

    fn about(&self, fault: Fault) -> &str {
        use Fault::{DeleteService, EditConfigMap, Replace, Restore, ScaleDeployment, Upgrade};
        match fault {
            Upgrade(at) | Replace(at) | Restore(at) | EditConfigMap(at) | ScaleDeployment(at) | DeleteService(at) => {
                &self.wanted[at].bundle.name
            }
            _ => "",
        }
    }

    fn inject(&mut self, fault: Fault) {
        let Site { agent, link, .. } = self.site;
        match fault {
            Fault::KillAgentAndChildren => self.stop_agent(|| agent.kill()),
            Fault::KillAgentAlone => self.stop_agent(|| agent.kill_alone()),
            Fault::TerminateAgent => self.stop_agent(|| {
                agent.terminate();
                // As the kubelet does, with a shorter grace period.
                within(Duration::from_secs(5), || !agent.is_running());
                agent.kill();
            }),
            Fault::CutLink => self.break_link(|| link.cut()),
            Fault::HangLink => self.break_link(|| link.hang()),
            Fault::RestartUpstream => self.site.upstream().start_api_server(&[]),
            Fault::RestartDownstream => self.site.downstream().start_api_server(&[]),
            Fault::Upgrade(at) => self.wanted[at].upgrade(),
            Fault::Replace(at) => {
                self.broken.extend(self.wanted[at].losses(&self.audit.requests()));
                self.wanted[at].bundle.delete();
                self.removed.push(mem::replace(&mut self.wanted[at], Subject::add(self.site, at)));
            }
            Fault::Restore(at) => {
                self.break_link(|| link.cut());
                self.wanted[at].bundle.delete();
                self.wanted[at].bundle.apply();
            }
            Fault::EditConfigMap(at) => self.wanted[at].edit(CONFIG_MAP, "settings", &json!({"data": {"value": "?"}})),
            Fault::ScaleDeployment(at) => self.wanted[at].edit(DEPLOYMENT, "web", &json!({"spec": {"replicas": 3}})),
            Fault::DeleteService(at) => self.wanted[at].delete_service(),
        }
    }

    fn stop_agent(&mut self, stop: impl FnOnce()) {
        stop();
        self.agent_down = self.rng.u32(0..3);
    }

    fn break_link(&mut self, fail: impl FnOnce()) {
        fail();
        self.link_down = self.rng.u32(1..4);
    }

    fn let_time_pass(&mut self) {
        if self.link_down == 0 {
            self.site.link.restore();
        }
        if self.agent_down == 0 {
            self.keep_agent_running();
        }
        self.link_down = self.link_down.saturating_sub(1);
        self.agent_down = self.agent_down.saturating_sub(1);
        // Short pauses catch the agent in the middle of its work, and long ones let it get on.
        let longest = if self.rng.bool() { 400 } else { 2500 };
        pause(Duration::from_millis(self.rng.u64(..longest)));
    }

    /// As the kubelet would. The agent may exit by itself when it cannot renew its lease.
    fn keep_agent_running(&self) {
        if !self.site.agent.is_running() {
            self.site.agent.start();
        }
    }

    fn finish(mut self) -> Vec<String> {
        let mut broken = mem::take(&mut self.broken);
        self.site.link.restore();
        let start = Instant::now();
        let mut unsettled = Vec::new();
        within(CONVERGENCE, || {
            self.keep_agent_running();
            pause(Duration::from_secs(1));
            let wanted = self.wanted.iter().filter_map(|subject| Some((subject, subject.unconverged()?)));
            let removed = self.removed.iter().filter_map(|subject| Some((subject, subject.unremoved()?)));
            unsettled = wanted.chain(removed).collect();
            unsettled.is_empty()
        });
        println!("{} bundles had not converged {:.1?} after the last fault", unsettled.len(), start.elapsed());
        for (subject, why) in unsettled {
            subject.bundle.print_state();
            broken.push(format!("{}: {why}", subject.bundle.name));
        }
        let requests = self.audit.requests();
        broken.extend(self.wanted.iter().flat_map(|subject| subject.losses(&requests)));
        let log = self.site.agent.log();
        broken.extend(log.lines().filter(|line| line.contains("panicked at")).map(str::to_owned));
        broken
    }
}
