//! The commands: their flags and their output. What they find and decide comes from `controller_core::inspect`.

mod flags;
mod folder;

use std::io::Write;
use std::process::ExitCode;

pub use self::flags::Command;

pub fn run(command: Command, _whole: clap::Command) -> ExitCode {
    match folder::run(command) {
        Ok(text) => {
            let _ = std::io::stdout().write_all(text.as_bytes());
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}
