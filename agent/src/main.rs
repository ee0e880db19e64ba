//! The `mooring` binary: the agent when run without a command, and its command line otherwise.

mod cli;
mod endpoints;
mod flags;
mod folder;
mod inspect;
mod launch;
mod logging;
mod serve;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// Deploys Rancher Fleet's bundles as Helm releases, reports their health and corrects drift.
///
/// Without a command, it runs as the agent.
#[derive(Parser)]
#[command(name = "mooring", version, args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<cli::Command>,
    #[command(flatten)]
    agent: flags::AgentFlags,
}

fn main() -> ExitCode {
    if let Some(code) = controller_core::run_if_child() {
        return code;
    }
    let arguments = flags::parse::<Arguments>(cli::command_first(std::env::args_os().collect()));
    match arguments.command {
        Some(command) => cli::run(command, Arguments::command()),
        None => serve::serve(arguments.agent),
    }
}
