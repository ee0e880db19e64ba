//! The commands: their flags and their output. What they find and decide comes from `crate::inspect`.

mod completion;
mod diff;
mod files;
mod flags;
mod health;
mod history;
mod hub;
mod manager;
mod order;
mod outcome;
mod preflight;
mod reports;
mod requests;
mod session;
mod status;
mod terminal;
mod text;
mod words;

use std::process::ExitCode;

use tokio::signal::unix::{SignalKind, signal};

pub use self::completion::answer_shell;
pub use self::flags::Command;
pub use self::order::command_first;
use self::outcome::{Answer, CliError, Outcome};
use self::session::Session;
use self::terminal::Terminal;

pub fn run(command: Command) -> ExitCode {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.map_err(CliError::Start).and_then(|runtime| {
        let outcome = runtime.block_on(until_interrupted(command));
        runtime.shutdown_background();
        outcome
    });
    let answer = outcome.unwrap_or_else(|error| {
        terminal::error(&error.to_string());
        Answer::Unknown
    });
    ExitCode::from(answer as u8)
}

/// A signal drops the command's work, which ends its children and removes their files.
async fn until_interrupted(command: Command) -> Outcome {
    let cleans_up_itself = matches!(command, Command::Sync { .. });
    let stop = interrupted()?;
    tokio::select! {
        outcome = Box::pin(dispatch(command)) => outcome,
        () = stop, if !cleans_up_itself => Ok(Answer::Interrupted),
    }
}

fn interrupted() -> Result<impl Future<Output = ()>, CliError> {
    let listen = |kind| signal(kind).map_err(CliError::Start);
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let mut hangup = listen(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, _ = hangup.recv() => {} }
    })
}

async fn dispatch(command: Command) -> Outcome {
    match command {
        Command::Preflight(flags) => preflight::run(flags).await,
        Command::Status { bundle, watch, common } => {
            Session::open(common).await?.status(bundle.as_deref(), watch).await
        }
        Command::Diff(flags) => diff::run(flags).await,
        Command::Sync { bundle, dry_run, prune, timeout, common } => {
            Session::open(common).await?.sync(&bundle, dry_run, prune, timeout).await
        }
        Command::Hold { bundle, length, reason, common } => {
            Session::open(common).await?.hold(&bundle, length, &reason.unwrap_or_default()).await
        }
        Command::Rollback { bundle, to, reason, timeout, common } => {
            Session::open(common).await?.rollback(&bundle, to, &reason, timeout).await
        }
        Command::Suspend { bundle, length, reason, common } => {
            Session::open(common).await?.suspend(&bundle, length, &reason).await
        }
        Command::Approve { bundle, commit, common } => {
            Session::open(common).await?.approve(&bundle, commit.as_deref()).await
        }
        Command::Deploy { bundle, reason, common } => Session::open(common).await?.deploy(&bundle, &reason).await,
        Command::Resume(flags) => Session::open(flags.common).await?.resume(&flags.bundle).await,
        Command::Wait { bundle, commit, timeout, common } => {
            Session::open(common).await?.wait(&bundle, commit.as_deref(), timeout).await
        }
        Command::Hub(flags) => hub::run(flags).await,
        Command::History { bundle, since, common } => {
            Session::open(common).await?.history(bundle.as_deref(), since).await
        }
        Command::Trace { object, namespace, common } => {
            Session::open(common).await?.trace(&object.join("/"), namespace.as_deref()).await
        }
        Command::Removals { confirm, cancel, common } => {
            Session::open(common).await?.removals(confirm.as_deref(), cancel.as_deref()).await
        }
        Command::Orphans { namespace, common } => Session::open(common).await?.orphans(namespace.as_deref()).await,
        Command::Doctor { tools, common } => {
            reports::doctor(&common.cluster.access(), &tools.tools(), &Terminal::new(&common.output)).await
        }
        Command::Snapshot { bundle, dir, cluster } => files::snapshot(&cluster.access(), &bundle, &dir).await,
        Command::Detect { spec, status, output } => files::detect(&spec, &status, &Terminal::new(&output)),
        Command::Health { file, health_rules, output } => {
            health::run(file, health_rules.unwrap_or_default(), &Terminal::new(&output)).await
        }
        Command::Render { dir, output, tools, folder } => {
            files::objects(&folder.read(dir).await?.render(&tools.tools()).await?, &Terminal::new(&output))
        }
        Command::Pack { dir, cluster_namespace, commit, output, folder } => files::objects(
            &folder.read(dir).await?.pack(&cluster_namespace, commit.as_deref())?,
            &Terminal::new(&output),
        ),
        Command::Crds { dir, output } => files::crds(dir.as_deref(), &Terminal::new(&output)),
        Command::Completion { shell } => completion::script(shell),
    }
}
