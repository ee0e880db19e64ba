//! The `mooring` binary: the agent when run without a command, and its command line otherwise.

mod cli;
mod endpoints;
mod flags;
mod folder;
mod inspect;
mod launch;
mod logging;
mod page;
mod serve;
mod wording;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// Deploys Rancher Fleet's bundles as Helm releases, and keeps them so
#[derive(Parser)]
#[command(name = "mooring", version, args_conflicts_with_subcommands = true)]
#[command(override_usage = "mooring <COMMAND>")]
struct Arguments {
    #[command(subcommand)]
    role: Option<Role>,
    #[command(flatten)]
    agent: flags::AgentFlags,
}

#[derive(Subcommand)]
enum Role {
    #[command(flatten)]
    Command(Box<cli::Command>),
    /// Run the agent, as without a command. Its --help has the settings
    Agent(Box<flags::AgentFlags>),
}

/// Fleet's manager starts the agent with no command, so its flags are taken there too, but not listed.
fn command_line() -> clap::Command {
    Arguments::command().mut_args(|arg| arg.hide(true))
}

fn main() -> ExitCode {
    if let Some(code) = controller_core::run_if_child() {
        return code;
    }
    cli::answer_shell(command_line);
    let arguments: Arguments = flags::parse(command_line(), cli::command_first(std::env::args_os().collect()));
    match arguments.role {
        Some(Role::Command(command)) => cli::run(*command),
        Some(Role::Agent(agent)) => serve::serve(*agent),
        None => serve::serve(arguments.agent),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_help_fits_one_screen() {
        let help = super::command_line().try_get_matches_from(["mooring", "--help"]).unwrap_err().to_string();
        assert!(help.lines().count() <= 36 && help.lines().all(|line| line.len() <= 80), "{help}");
    }
}
