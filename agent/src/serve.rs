//! Runs the agent as a process: the runtime, signals and the watchdog.

use std::error::Error;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use controller_core::{Probe, Settings, heap};
use tokio::signal::unix::{SignalKind, signal};

use crate::flags::{AgentFlags, OutputFlags};
use crate::{endpoints, launch, logging};

/// How long `/healthz` fails before the agent exits by itself. The manager's own Deployment has no probes.
const STUCK_LIMIT: Duration = Duration::from_secs(30);

pub fn serve(flags: AgentFlags) -> ExitCode {
    heap::keep_small();
    let output = flags.output.clone();
    let settings = match flags.settings() {
        Ok(settings) => Settings { launch_check: Some(launch::check), ..settings },
        Err(error) => {
            eprintln!("error: {error}");
            return ExitCode::from(2);
        }
    };
    logging::init(&output);
    match run(settings, &output) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!(%error, "the agent cannot go on");
            ExitCode::FAILURE
        }
    }
}

fn run(settings: Settings, output: &OutputFlags) -> Result<(), Box<dyn Error>> {
    let probe = Arc::new(Probe::default());
    watch_over(probe.clone())?;
    // The agent mostly waits, so more threads would only cost memory.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let result = runtime.block_on(async {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let stop = async {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        };
        endpoints::start(output, &probe).await?;
        Ok(controller_core::run(settings, &probe, stop).await?)
    });
    runtime.shutdown_timeout(Duration::from_secs(1));
    result
}

/// On a thread of its own, since a stuck runtime cannot report itself.
fn watch_over(probe: Arc<Probe>) -> std::io::Result<()> {
    let watch = move || {
        // Counted in rounds, so that a machine that was suspended does not look stuck.
        let (round, mut stuck) = (Duration::from_secs(5), Duration::ZERO);
        while stuck < STUCK_LIMIT {
            std::thread::sleep(round);
            stuck = probe.stuck_for().map_or(Duration::ZERO, |_| stuck + round);
        }
        tracing::error!("the agent is stuck, and exits to be started again");
        std::process::exit(1);
    };
    std::thread::Builder::new().name("watchdog".into()).stack_size(128 << 10).spawn(watch).map(drop)
}
