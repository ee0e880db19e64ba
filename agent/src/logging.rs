//! The log: one structured line for each thing done, on standard error.

use std::fmt;

use tracing::Level;
use tracing::field::Field;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::flags::{LogFormat, OutputFlags};

pub fn init(flags: &OutputFlags) {
    let level = if flags.debug == Some(true) || flags.debug_level > 0 { Level::DEBUG } else { Level::INFO };
    // Only our own lines: libraries log whole objects and answers, Secrets included.
    let ours = Targets::new().with_target("mooring", level).with_target("controller_core", level);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let registry = tracing_subscriber::registry().with(ours);
    match flags.log_format {
        LogFormat::Text => registry.with(lines.fmt_fields(debug_fn(write_field).delimited(" "))).init(),
        LogFormat::Json => registry.with(lines.json().flatten_event(true)).init(),
    }
}

/// Text from a cluster can neither start a line of its own nor steer a terminal.
fn write_field(out: &mut Writer<'_>, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    if field.name() != "message" {
        write!(out, "{field}=")?;
    }
    let mut write =
        |each: char| if each.is_control() { write!(out, "{}", each.escape_default()) } else { out.write_char(each) };
    format!("{value:?}").chars().try_for_each(&mut write)
}
