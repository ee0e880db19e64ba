//! What the agent is for: it deploys, reports, corrects and cleans up.

mod bad_bundles;
mod cleanup;
mod deploy;
mod drift;
mod examples;
mod link;
mod process;
