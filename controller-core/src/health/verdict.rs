//! An object's health, and its readiness in the form that the manager reads.

use super::opinion::Opinion;
use super::stage::Progress;
use crate::api::drift_monitor::Health;
use crate::api::status::Summary;
use crate::bundle::redact::{Masked, shorten};

/// A message is the object's own text, and ten objects' worth must fit into one status.
const MESSAGE_LIMIT: usize = 1024;
const MESSAGE_COUNT_LIMIT: usize = 10;
const CAUSE_LIMIT: usize = 300;

#[derive(Clone, Debug, PartialEq)]
pub struct HealthVerdict {
    /// Finer than readiness: an object can be ready and not Healthy, but never the other way round.
    pub health: Health,
    pub summary: Summary,
}

impl HealthVerdict {
    /// A failure again, from what [`Self::describe`] gave for it.
    pub fn failed(description: &str) -> Self {
        let mut verdict = Self::blank();
        verdict.flag_error(Health::Degraded);
        verdict.suggest_state("failed");
        verdict.note(description.trim_start_matches("[error]"));
        verdict
    }

    pub fn is_ready(&self) -> bool {
        !self.summary.error && !self.summary.transitioning
    }

    /// What follows the object's name in the `Ready` message, such as `[progressing] Available: 0/1`.
    pub fn describe(&self) -> String {
        let tag = match (self.summary.transitioning, self.summary.error) {
            (false, false) if self.health == Health::Healthy || self.summary.message.is_empty() => {
                return self.summary.state.clone();
            }
            (false, false) => return self.message(),
            (true, false) => "[progressing]",
            (false, true) => "[error]",
            (true, true) => "[progressing,error]",
        };
        format!("{tag} {}", self.message()).trim_end().to_owned()
    }

    pub fn message(&self) -> String {
        self.summary.message.join(", ")
    }

    /// Puts the Pods' own reason first, where no limit cuts it off.
    pub fn add_cause(&mut self, cause: Masked) {
        self.summary.message.insert(0, shorten(&String::from(cause), CAUSE_LIMIT));
        self.summary.message.truncate(MESSAGE_COUNT_LIMIT);
    }

    pub(super) fn blank() -> Self {
        Self { health: Health::Healthy, summary: Summary::default() }
    }

    /// The first state that is given stands.
    pub(super) fn suggest_state(&mut self, state: &str) {
        if self.summary.state.is_empty() {
            self.summary.state = state.to_lowercase();
        }
    }

    pub(super) fn note(&mut self, message: &str) {
        let message = shorten(message.trim(), MESSAGE_LIMIT);
        let messages = &mut self.summary.message;
        if !message.is_empty() && messages.len() < MESSAGE_COUNT_LIMIT && !messages.contains(&message) {
            messages.push(message);
        }
    }

    pub(super) fn flag_error(&mut self, health: Health) {
        self.summary.error = true;
        self.health = self.health.max(health);
    }

    pub(super) fn flag_transitioning(&mut self) {
        self.summary.transitioning = true;
        self.health = self.health.max(Health::Progressing);
    }

    pub(super) fn of(progress: &Progress) -> Self {
        let mut verdict = Self::blank();
        verdict.add(progress);
        verdict
    }

    /// Takes an opinion's health. Readiness changes only if the opinion is sure.
    pub(super) fn amended(mut self, opinion: &Opinion) -> Self {
        match (opinion.health, opinion.is_sure, self.is_ready()) {
            (Health::Healthy, true, false) => return Self::of(&Progress::Done),
            (Health::Healthy, ..) => return self,
            (Health::Suspended, true, _) => self = Self::blank(),
            (Health::Degraded, true, true) => self = Self::of(&Progress::Failed(String::new())),
            (Health::Degraded, true, false) => self.summary.error = true,
            (Health::Progressing, true, true) => self = Self::of(&Progress::Underway(String::new())),
            _ => {}
        }
        self.health = opinion.health;
        if !self.summary.message.iter().any(|said| opinion.message.contains(said.trim_end_matches("..."))) {
            self.note(&opinion.message);
        }
        self
    }

    pub(super) fn add(&mut self, progress: &Progress) {
        match progress {
            Progress::Done => {}
            Progress::Underway(_) | Progress::Terminating => self.flag_transitioning(),
            Progress::Failed(_) => self.flag_error(Health::Degraded),
            Progress::EndedBadly(_) => self.health = self.health.max(Health::Degraded),
            Progress::Undecided(_) => self.flag_error(Health::Unknown),
        }
        self.suggest_state(progress.state());
        self.note(progress.message());
    }
}
