//! The readiness of one object. Pure.
//!
//! Two witnesses are heard: what the object's controller reports (`reported`), and how far the
//! object has come by the rules of its kind (`progress`). It is ready when neither objects.
//! A user's rule for the kind (`rules`) stands in for both.

mod builtin;
mod conditions;
mod error_states;
mod expression;
mod progress;
mod reported;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde_json::Value;

use self::conditions::Conditions;
use self::progress::Progress;
pub use self::rules::{HealthRules, HealthRulesError};
use crate::api::drift_monitor::Health;
use crate::api::object::Object;
use crate::api::status::Summary;
use crate::bundle::redact::shorten;

/// A message is the object's own text, and ten objects' worth must fit into one status.
const MESSAGE_LIMIT: usize = 1024;
const MESSAGE_COUNT_LIMIT: usize = 10;

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    /// Finer than readiness: some of what Fleet flags as an error is only Progressing.
    pub health: Health,
    pub summary: Summary,
}

impl Verdict {
    pub fn is_ready(&self) -> bool {
        !self.summary.error && !self.summary.transitioning
    }

    /// What follows the object's name in the `Ready` message, such as `[progressing] Available: 0/1`.
    pub fn describe(&self) -> String {
        let tag = match (self.summary.transitioning, self.summary.error) {
            (false, false) => return self.summary.state.clone(),
            (true, false) => "[progressing]",
            (false, true) => "[error]",
            (true, true) => "[progressing,error]",
        };
        format!("{tag} {}", self.summary.message.join(", ")).trim_end().to_owned()
    }

    fn blank() -> Self {
        Self { health: Health::Healthy, summary: Summary::default() }
    }

    /// The first state that is given stands.
    fn suggest_state(&mut self, state: &str) {
        if self.summary.state.is_empty() {
            self.summary.state = state.to_lowercase();
        }
    }

    fn note(&mut self, message: &str) {
        let message = shorten(message.trim(), MESSAGE_LIMIT);
        let messages = &mut self.summary.message;
        if !message.is_empty() && messages.len() < MESSAGE_COUNT_LIMIT && !messages.contains(&message) {
            messages.push(message);
        }
    }

    fn flag_error(&mut self, health: Health) {
        self.summary.error = true;
        self.health = self.health.max(health);
    }

    fn add(&mut self, progress: &Progress) {
        match progress {
            Progress::Done => {}
            Progress::Underway(_) | Progress::Terminating => self.summary.transitioning = true,
            Progress::Failed(_) => self.flag_error(Health::Degraded),
            Progress::EndedBadly(_) => self.health = self.health.max(Health::Degraded),
            Progress::Undecided(_) => self.flag_error(Health::Unknown),
        }
        self.suggest_state(progress.state());
        self.note(progress.message());
    }
}

/// Judges a live object. A condition that has all the keys and values of an entry in `ignored_conditions` is not seen.
pub fn assess(object: &Value, ignored_conditions: &[BTreeMap<String, String>], rules: &HealthRules) -> Verdict {
    let conditions = Conditions::of(object, ignored_conditions);
    let mut verdict = if let Some(rule) = rules.for_object(object) {
        let mut verdict = Verdict::blank();
        verdict.add(&progress::unsettled(object).unwrap_or_else(|| rule.judge(object, &conditions)));
        verdict
    } else {
        let mut verdict = reported::verdict(object, &conditions, rules.error_states());
        verdict.add(&progress::of(object, &conditions));
        if verdict.summary.state == "active" && lacks_address(object) {
            verdict.summary.state = "pending".into();
            verdict.summary.transitioning = true;
            verdict.note("Load balancer is being provisioned");
        }
        verdict
    };
    if verdict.summary.transitioning {
        verdict.health = verdict.health.max(Health::Progressing);
    }
    verdict
}

fn lacks_address(object: &Value) -> bool {
    object.kind() == "Service"
        && object.text("/status/phase").is_empty()
        && object.text("/spec/type") == "LoadBalancer"
        && object.items("/status/loadBalancer/ingress").is_empty()
}
