//! What the rig takes from this machine, and gives back however it ends: processes, ports and folders.

mod command;
pub(crate) mod http;
mod port;
mod process;
mod scratch;
mod tether;
pub mod tree;

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use command::{Output, run, run_with_input};
pub use http::client_trusting;
pub use port::Port;
pub use process::Process;
pub use scratch::Scratch;

/// The root of the checkout.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate lies in the workspace")
}

/// One failed test must not fail the others that share the lock.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
