//! Completion in a shell, which asks this program at each Tab.

use std::path::PathBuf;
use std::time::Duration;

use clap_complete::env::Shells;
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate, Shell};

use super::manager::variable;
use super::outcome::{Answer, CliError, Outcome};
use super::terminal::Terminal;
use crate::inspect::{Access, Hub, Inspector};

/// The shell sets it when it asks.
const VARIABLE: &str = "MOORING_COMPLETE";
/// A Tab must not hang on a cluster that is away.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
enum Names {
    Bundles,
    BundlesOnHub,
    Clusters,
}

pub fn script(shell: Shell) -> Outcome {
    let (shells, mut script) = (Shells::builtins(), Vec::new());
    let completer =
        shells.completer(&shell.to_string()).ok_or_else(|| std::io::Error::other("this shell is not supported"));
    completer
        .and_then(|completer| completer.write_registration(VARIABLE, "mooring", "mooring", "mooring", &mut script))
        .map_err(CliError::Output)?;
    Terminal::default().write(&String::from_utf8_lossy(&script))?;
    Ok(Answer::Yes)
}

/// Ends the process, if a shell has started it to ask.
pub fn answer_shell(whole: fn() -> clap::Command) {
    CompleteEnv::with_factory(|| with_names(whole(), Names::Bundles)).var(VARIABLE).complete();
}

fn with_names(command: clap::Command, bundles: Names) -> clap::Command {
    let bundles = if command.get_name() == "hub" { Names::BundlesOnHub } else { bundles };
    let offer = |names| ArgValueCandidates::new(move || candidates(names));
    let command = command.mut_args(|arg| match arg.get_id().as_str() {
        "bundle" | "confirm" | "cancel" => arg.add(offer(bundles)),
        "clusters" => arg.add(offer(Names::Clusters)),
        _ => arg,
    });
    command.mut_subcommands(|each| with_names(each, bundles))
}

/// A failure completes nothing, and says nothing in the middle of someone's line.
fn candidates(names: Names) -> Vec<CompletionCandidate> {
    let access = Access {
        kubeconfig: typed("--kubeconfig").map(PathBuf::from).or_else(|| variable("KUBECONFIG")),
        context: typed("--context"),
        agent_namespace: typed("--agent-namespace"),
    };
    let ask = async {
        match names {
            Names::Bundles => Inspector::connect(&access).await.ok()?.bundle_names().await.ok(),
            Names::BundlesOnHub => Hub::connect(&access).await.ok()?.bundle_names().await.ok(),
            Names::Clusters => Hub::connect(&access).await.ok()?.cluster_names().await.ok(),
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().ok();
    let found = runtime.and_then(|runtime| {
        let found = runtime.block_on(async { tokio::time::timeout(PATIENCE, ask).await.ok().flatten() });
        runtime.shutdown_background();
        found
    });
    found.into_iter().flatten().map(CompletionCandidate::new).collect()
}

/// A flag's value on the line that is being completed.
fn typed(flag: &str) -> Option<String> {
    let words: Vec<String> = std::env::args_os().filter_map(|word| word.into_string().ok()).collect();
    let apart = words.windows(2).find(|pair| pair[0] == flag).map(|pair| pair[1].clone());
    apart.or_else(|| words.iter().find_map(|word| Some(word.strip_prefix(flag)?.strip_prefix('=')?.into())))
}
