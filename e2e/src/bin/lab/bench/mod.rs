//! The same work for any agent binary, on new clusters. Every figure counts the agent's whole process tree.

mod cases;
mod hub;
mod meter;
mod table;
mod work;

use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use e2e::wait::Interrupted;

use self::table::Figures;

#[derive(Args)]
pub struct Options {
    /// The agent to measure.
    #[arg(long, value_parser = program)]
    agent: PathBuf,
    /// An agent to compare it with.
    #[arg(long, value_parser = program)]
    peer: Option<PathBuf>,
    /// The cases to run.
    #[arg(long, value_delimiter = ',', default_value = "table,growth")]
    only: Vec<Case>,
    /// The size of the work. The growth cases scale with it.
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(2..=5000))]
    bundles: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Case {
    /// The next six, on one pair of clusters.
    Table,
    /// Install all bundles. The next five need it, and so report it too.
    Install,
    /// Leave the agent alone.
    Idle,
    /// Edit one object at a time.
    Edit,
    /// Edit an object of every bundle at once.
    Storm,
    /// Edit an object while the agent is stopped.
    Restart,
    /// Add 100 MB of Secrets that belong to no bundle.
    Secrets,
    /// The next three, each on its own clusters.
    Growth,
    /// Ten times the bundles.
    Many,
    /// One bundle with twenty objects for each of the usual bundles.
    Large,
    /// Three CRDs for each bundle, and Pods that come and go.
    Crowded,
    /// `hub status` and `hub wait`, with a hundred BundleDeployments for each of the usual bundles. Mooring only.
    Hub,
}

impl Options {
    fn wants(&self, case: Case) -> bool {
        let group = if matches!(case, Case::Many | Case::Large | Case::Crowded) { Case::Growth } else { Case::Table };
        self.only.contains(&case) || self.only.contains(&group)
    }
}

fn program(text: &str) -> Result<PathBuf, String> {
    std::path::absolute(text).ok().filter(|path| path.is_file()).ok_or_else(|| "there is no such file".into())
}

/// Prints the tables, and tells whether every case ran to its end.
pub fn run(options: &Options) -> bool {
    let mut complete = true;
    let mut agent = measure(&options.agent, options, &mut complete);
    if options.only.contains(&Case::Hub) {
        hub::run(&options.agent, options.bundles, &mut agent);
    }
    let peer = options.peer.as_ref().map(|peer| measure(peer, options, &mut complete));
    println!("{}", table::render(options.bundles, &agent, peer.as_ref()));
    complete
}

fn measure(program: &Path, options: &Options, complete: &mut bool) -> Figures {
    let mut figures = Figures::new(program);
    for run in [cases::table, cases::many, cases::large, cases::crowded] {
        // One case that fails must not cost the figures of the others.
        match panic::catch_unwind(AssertUnwindSafe(|| run(program, options, &mut figures))) {
            Ok(()) => {}
            Err(cause) if cause.is::<Interrupted>() => panic::resume_unwind(cause),
            Err(_) => *complete = false,
        }
    }
    figures
}
