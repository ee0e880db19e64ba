//! The `mooring` binary: the agent when run without a command, and its command line otherwise.

mod endpoints;
mod flags;
mod logging;
mod serve;

use std::process::ExitCode;

use clap::Parser;

/// Deploys Rancher Fleet's bundles as Helm releases, reports their health and corrects drift.
///
/// Without a command, it runs as the agent.
#[derive(Parser)]
#[command(name = "mooring", version)]
struct Arguments {
    #[command(flatten)]
    agent: flags::AgentFlags,
}

fn main() -> ExitCode {
    if let Some(code) = controller_core::run_if_child() {
        return code;
    }
    serve::serve(flags::parse::<Arguments>().agent)
}
