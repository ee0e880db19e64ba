//! The same work for any agent binary, on new clusters. Every figure counts the agent's whole process tree.

mod bad_day;
mod cases;
mod editor;
mod floor;
mod flux;
mod hub;
mod meter;
mod night;
mod real_chart;
mod repository;
mod rows;
mod table;
mod work;

use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use e2e::wait::Interrupted;
use serde_json::Value;

use self::table::{Figures, Results};

#[derive(Args, Clone)]
pub struct Options {
    /// The agent to measure.
    #[arg(long, value_parser = program)]
    agent: PathBuf,
    /// An agent to compare it with, in the cases of `table` but the upgrade and the rebuild, and with `--chart`.
    #[arg(long, value_parser = program)]
    peer: Option<PathBuf>,
    /// A folder with Flux's programs helm-controller and source-controller, and their CRDs as *.yaml.
    #[arg(long, value_parser = flux::folder)]
    flux: Option<PathBuf>,
    /// The folder of a large chart with its dependencies, for the case `chart`.
    #[arg(long, requires = "change")]
    chart: Option<PathBuf>,
    /// The values that its upgrade sets, as JSON.
    #[arg(long, value_parser = |text: &str| serde_json::from_str::<Value>(text))]
    change: Option<Value>,
    /// The cases to run.
    #[arg(long, value_delimiter = ',', default_value = "table,floor,chart,growth,bad-day")]
    only: Vec<Case>,
    /// The size of the work. The growth cases scale with it.
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(2..=5000))]
    bundles: u32,
    /// How often all is run. Each figure is the median.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Case {
    /// The next eight, on one pair of clusters.
    Table,
    /// Install all bundles. The next seven need it, and so report it too.
    Install,
    /// Leave the agent alone.
    Idle,
    /// Edit one object at a time.
    Edit,
    /// Edit an object of every bundle at once.
    Storm,
    /// Change one object of every bundle.
    Upgrade,
    /// Edit an object while the agent is stopped.
    Restart,
    /// Add 100 MB of Secrets that belong to no bundle.
    Secrets,
    /// Delete every namespace, and start the agent with no link.
    Rebuild,
    /// Install and upgrade the chart of `--chart`, and leave it alone.
    Chart,
    /// Install and upgrade as many releases with nothing but `helm`.
    Floor,
    /// The next two, each on its own clusters.
    Growth,
    /// Thirty times the bundles.
    Many,
    /// Three CRDs for each bundle, and Pods that come and go.
    Crowded,
    /// The next seven, each with a new agent.
    BadDay,
    /// Ten bundles of 0.5 MB over 256 kbit/s and 600 ms.
    Thin,
    /// Fifty deploys that wait for readiness.
    Waiting,
    /// Two templates that loop.
    Looping,
    /// A Deployment with 14,000 variables.
    Keyed,
    /// Six small records of Helm that unpack to 240 MiB each.
    Forged,
    /// A template that allocates without end.
    Hungry,
    /// One bundle with 99 objects for each of the usual bundles.
    Large,
    /// The `hub` commands, with a hundred BundleDeployments for each of the usual bundles. Mooring only.
    Hub,
    /// An upgrade in a window, with and without pull-ahead, on the real node in qemu. Mooring only.
    Night,
}

const TABLE: [Case; 8] =
    [Case::Install, Case::Idle, Case::Edit, Case::Storm, Case::Upgrade, Case::Restart, Case::Secrets, Case::Rebuild];

impl Options {
    fn wants(&self, case: Case) -> bool {
        let group = match case {
            _ if TABLE.contains(&case) => Case::Table,
            Case::Many | Case::Crowded => Case::Growth,
            Case::Thin | Case::Waiting | Case::Looping | Case::Keyed | Case::Forged | Case::Hungry | Case::Large => {
                Case::BadDay
            }
            alone => alone,
        };
        self.only.contains(&case) || self.only.contains(&group)
    }

    fn wants_any(&self, cases: &[Case]) -> bool {
        cases.iter().any(|case| self.wants(*case))
    }
}

fn program(text: &str) -> Result<PathBuf, String> {
    std::path::absolute(text).ok().filter(|path| path.is_file()).ok_or_else(|| "there is no such file".into())
}

/// Prints the tables, and tells whether every case ran to its end.
pub fn run(options: &Options) -> bool {
    let named = |program: &Path| Figures::new(&program.file_name().unwrap_or_default().to_string_lossy());
    let mut results = Results {
        ours: named(&options.agent),
        peer: options.peer.as_deref().map(named),
        flux: options.flux.as_ref().map(|_| Figures::new("Flux, tuned")),
        floor: options.wants(Case::Floor).then(|| Figures::new("bare helm")),
    };
    let mut complete = true;
    // One case that fails must not cost the figures of the others.
    let mut attempt = |case: &mut dyn FnMut()| match panic::catch_unwind(AssertUnwindSafe(case)) {
        Ok(()) => {}
        Err(cause) if cause.is::<Interrupted>() => panic::resume_unwind(cause),
        Err(_) => complete = false,
    };
    for _ in 0..options.runs {
        let Results { ours, peer, flux, floor } = &mut results;
        if let Some(figures) = floor {
            attempt(&mut || floor::run(options, figures));
        }
        attempt(&mut || cases::table(&options.agent, options, ours));
        if let Some((folder, figures)) = options.flux.as_ref().zip(flux.as_mut()) {
            attempt(&mut || flux::run(folder, options, figures));
        }
        if let Some((program, figures)) = options.peer.as_ref().zip(peer.as_mut()) {
            let is_shared = |case: &Case| options.wants(*case) && !matches!(case, Case::Upgrade | Case::Rebuild);
            let only = TABLE.into_iter().filter(is_shared).collect();
            let options = Options { only, ..options.clone() };
            attempt(&mut || cases::table(program, &options, figures));
        }
        if let (true, Some(chart), Some(change)) = (options.wants(Case::Chart), &options.chart, &options.change) {
            attempt(&mut || real_chart::run(&options.agent, chart, change, ours));
            if let Some((folder, figures)) = options.flux.as_ref().zip(flux.as_mut()) {
                attempt(&mut || flux::run_real_chart(folder, chart, change, figures));
            }
            if let Some((program, figures)) = options.peer.as_ref().zip(peer.as_mut()) {
                attempt(&mut || real_chart::run(program, chart, change, figures));
            }
        }
        for case in [cases::many, cases::crowded] {
            attempt(&mut || case(&options.agent, options, ours));
        }
        let world = std::cell::LazyCell::new(e2e::World::start);
        for (_, case) in bad_day::CASES.into_iter().filter(|(case, _)| options.wants(*case)) {
            let site = || e2e::Site::builder().world(world.clone()).program(&options.agent).build();
            attempt(&mut || case(&site(), options, ours));
        }
        if options.wants(Case::Hub) {
            attempt(&mut || hub::run(&options.agent, options.bundles, ours));
        }
        if options.wants(Case::Night) {
            attempt(&mut || night::run(&options.agent, ours));
        }
    }
    println!("{}", table::render(options.bundles, &results));
    complete
}
