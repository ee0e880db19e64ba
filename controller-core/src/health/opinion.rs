//! What one source makes of an object.

use crate::api::drift_monitor::Health;

pub struct Opinion {
    pub health: Health,
    pub message: String,
    /// Whether it may overrule Fleet on readiness.
    pub is_sure: bool,
}

impl Opinion {
    pub fn sure(health: Health, message: impl Into<String>) -> Self {
        Self { health, message: message.into(), is_sure: true }
    }

    pub fn unsure(health: Health, message: impl Into<String>) -> Self {
        Self { health, message: message.into(), is_sure: false }
    }

    pub fn sure_if(self, is_sure: bool) -> Self {
        Self { is_sure, ..self }
    }
}
