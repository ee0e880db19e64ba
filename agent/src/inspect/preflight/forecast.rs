//! What a takeover would do to one bundle.

use controller_core::api::drift_monitor::Author;
use controller_core::api::keys::ObjectKey;
use serde::Serialize;

/// What a swap would do to one bundle. With no change and no error, it is adopted as it is.
#[derive(Debug, Default, Serialize)]
pub struct Forecast {
    pub bundle: String,
    pub release: String,
    pub changes: Vec<Change>,
    /// What is wrong under either agent.
    pub warnings: Vec<String>,
    /// What could not be found out.
    pub errors: Vec<String>,
}

/// One thing that Mooring would do, and that Fleet's agent does not.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    /// `refuse`, `deploy`, `correct`, `report`, `accept`, `call ready` or `call not ready`.
    pub action: &'static str,
    pub message: String,
    pub object: Option<ObjectKey>,
    pub changed_by: Vec<Author>,
}
