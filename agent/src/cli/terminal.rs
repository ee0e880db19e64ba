//! Standard output and error: formats, colour, progress, and a reader that has gone.

use clap::{Args, ValueEnum};
use std::cell::Cell;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use crate::inspect::to_yaml;
use clap::builder::styling::Style;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use serde_json::{Value, json};

use super::outcome::CliError;
use super::text::{BAD, DOUBTFUL, Text, harmless, harmless_json, plain, styled};

pub const CLEAR_SCREEN: &str = "\u{1b}[H\u{1b}[2J";

#[derive(Default)]
pub struct Terminal {
    pub format: Option<Format>,
    is_closed: Cell<bool>,
}

impl Terminal {
    pub fn new(flags: &Output) -> Self {
        Self { format: flags.format, ..Self::default() }
    }

    /// Prints `data` if a format was asked for, and otherwise what `describe` writes.
    pub fn show(&self, data: &impl Serialize, describe: impl FnOnce(&mut Text)) -> Result<(), CliError> {
        self.write(&self.compose(data, describe))
    }

    pub fn compose(&self, data: &impl Serialize, describe: impl FnOnce(&mut Text)) -> String {
        match self.format {
            Some(Format::Json) => harmless_json(&format!("{:#}\n", json!(data))),
            Some(Format::Yaml) => to_yaml(&json!(data)),
            None => {
                let mut text = Text::new(has_colour(&io::stdout())).within(width());
                describe(&mut text);
                text.as_str().into()
            }
        }
    }

    /// Kubernetes objects, in a form that kubectl reads.
    pub fn objects(&self, items: &[Value]) -> Result<(), CliError> {
        if self.format == Some(Format::Json) {
            return self.show(&json!({"apiVersion": "v1", "kind": "List", "items": items}), |_| {});
        }
        self.write(&items.iter().map(to_yaml).collect::<Vec<_>>().join("---\n"))
    }

    /// A closed pipe is no error, so the exit code stays the command's answer.
    pub fn write(&self, text: &str) -> Result<(), CliError> {
        let mut out = io::stdout().lock();
        match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.is_closed.set(true),
            written => written.map_err(CliError::Output)?,
        }
        Ok(())
    }

    /// What separates two outputs of `--watch`.
    pub fn between_frames(&self) -> &'static str {
        match self.format {
            Some(Format::Json) => "",
            Some(Format::Yaml) => "---\n",
            None if self.is_screen() => CLEAR_SCREEN,
            None => "\n",
        }
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.get()
    }

    /// Whether a person watches, on a screen that can be drawn anew.
    pub fn is_screen(&self) -> bool {
        self.format.is_none() && is_capable(&io::stdout())
    }
}

fn is_capable(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// Output for a pipe has no limit, unless `COLUMNS` sets one.
fn width() -> Option<usize> {
    let of_terminal = || terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into());
    std::env::var("COLUMNS").ok().and_then(|text| text.parse().ok()).filter(|width| *width > 0).or_else(of_terminal)
}

fn has_colour(stream: &impl IsTerminal) -> bool {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    !is_set("NO_COLOR") && (is_set("CLICOLOR_FORCE") || is_capable(stream))
}

pub fn error(message: &str) {
    remark("error: ", BAD.bold(), message);
}

pub fn warn<'a>(messages: impl IntoIterator<Item = &'a String>) {
    for message in messages {
        remark("warning: ", DOUBTFUL.bold(), message);
    }
}

/// For a person only, so that a script finds standard output empty.
pub fn note(message: &str) {
    remark("", Style::new(), message);
}

fn remark(label: &str, style: Style, message: &str) {
    let mut text = Text::new(has_colour(&io::stderr()));
    text.line([styled(label, style), plain(message)]);
    // With standard error gone, there is nobody left to tell.
    let _ = io::stderr().write_all(text.as_str().as_bytes());
}

/// A spinner on a terminal, which goes when it is dropped. Elsewhere, a line for each message.
pub struct Progress(Option<ProgressBar>);

impl Progress {
    pub fn start() -> Self {
        Self::with("{spinner} {elapsed} {wide_msg}", "waiting for the agent")
    }

    /// With a bar, which [`Self::count`] fills.
    pub fn bar() -> Self {
        Self::with("{spinner} {elapsed} {bar:30} {wide_msg}", "asking the manager")
    }

    fn with(template: &str, message: &'static str) -> Self {
        Self(is_capable(&io::stderr()).then(|| {
            let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner());
            let spinner = ProgressBar::new_spinner()
                .with_style(style)
                .with_message(message)
                .with_finish(ProgressFinish::AndClear);
            spinner.enable_steady_tick(Duration::from_millis(100));
            spinner
        }))
    }

    pub fn count(&self, done: usize, total: usize) {
        if let Some(bar) = &self.0 {
            bar.set_length(total.max(1) as u64);
            bar.set_position(done as u64);
        }
    }

    pub fn tell(&self, message: &str) {
        match &self.0 {
            Some(spinner) => spinner.set_message(harmless(message)),
            None => note(message),
        }
    }
}

#[derive(Args)]
pub struct Output {
    /// Print data for programs
    #[arg(short = 'o', long = "output")]
    pub format: Option<Format>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}
