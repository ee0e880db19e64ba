//! The agent's settings, as far as decisions depend on them.

use std::time::Duration;

use super::brakes::Brakes;
use crate::api::drift_monitor::IgnoreRule;
use crate::api::window::Windows;

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub agent_namespace: String,
    pub helm_processes: usize,
    pub brakes: Brakes,
    /// How long drift is corrected without the manager. Zero is no limit.
    pub offline_limit: Duration,
    pub delete_namespaces: bool,
    /// How long data is kept after it has left its bundle.
    pub retention: Duration,
    /// Copied into each DriftMonitor, like `strict`, so that commands compare as the agent does.
    pub ignore_rules: Vec<IgnoreRule>,
    pub strict: bool,
    pub windows: Windows,
}
