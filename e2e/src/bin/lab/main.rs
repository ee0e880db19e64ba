//! The demo, the chaos run and the benchmark. The Makefile has a target for each.

mod bench;
mod demo;

use std::num::NonZeroUsize;
use std::process::{self, ExitCode};
use std::{panic, thread};

use clap::Parser;
use e2e::chaos::Chaos;
use e2e::wait::{Interrupted, interrupt};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

const INTERRUPTED: u8 = 130;

/// Runs an agent between two real control planes on loopback.
#[derive(Parser)]
enum Task {
    /// Deploy an example, tamper with it, and watch it being put right.
    Demo,
    /// Leave the clusters, the agent and the example running until Ctrl-C.
    Dev,
    /// Check that nothing is lost under random faults.
    Chaos {
        /// Repeats the faults of an earlier run.
        #[arg(long)]
        seed: Option<u64>,
        #[arg(long, default_value_t = 200)]
        faults: usize,
        #[arg(long, default_value = "20")]
        bundles: NonZeroUsize,
    },
    /// Measure an agent, and compare it with another.
    Bench(bench::Options),
}

fn main() -> ExitCode {
    let task = Task::parse();
    if let Err(error) = unwind_on_signals() {
        eprintln!("error: cannot handle signals: {error}");
        return ExitCode::FAILURE;
    }
    panic::set_hook(Box::new(|failure| eprintln!("error: {}", failure.payload_as_str().unwrap_or("unknown"))));
    match panic::catch_unwind(|| perform(&task)) {
        Ok(code) => code,
        Err(cause) if cause.is::<Interrupted>() => {
            eprintln!("\nStopped, and cleaned up.");
            if matches!(task, Task::Dev) { ExitCode::SUCCESS } else { ExitCode::from(INTERRUPTED) }
        }
        Err(_) => ExitCode::FAILURE,
    }
}

fn perform(task: &Task) -> ExitCode {
    let passed = match task {
        Task::Demo => {
            demo::demo();
            true
        }
        Task::Dev => demo::dev(),
        Task::Chaos { seed, faults, bundles } => chaos(&Chaos {
            seed: seed.unwrap_or_else(|| fastrand::u64(..1_000_000)),
            faults: *faults,
            bundles: bundles.get(),
        }),
        Task::Bench(options) => bench::run(options),
    };
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn chaos(chaos: &Chaos) -> bool {
    let broken = chaos.run();
    for promise in &broken {
        println!("FAILED {promise}");
    }
    if broken.is_empty() {
        println!("Passed: all converged, no wanted object was lost or recreated, and no release is pending.");
    } else {
        println!("The same faults again: make chaos SEED={} FAULTS={}", chaos.seed, chaos.faults);
    }
    broken.is_empty()
}

/// The first signal stops things in order. A second one exits at once, and leaves the cleaning to the tethers.
fn unwind_on_signals() -> std::io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    thread::spawn(move || {
        let mut arrivals = signals.forever();
        arrivals.next();
        interrupt();
        arrivals.next();
        process::exit(INTERRUPTED.into());
    });
    Ok(())
}
