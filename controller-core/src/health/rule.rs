//! One rule in CEL, as a user or a family writes it.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::expression::{Expression, ExpressionError};
use super::opinion::Opinion;
use crate::api::drift_monitor::Health;
use crate::api::object::Object;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Written {
    api_version: Option<String>,
    kind: Kinds,
    suspended: Option<String>,
    progressing: Option<String>,
    degraded: Option<String>,
    healthy: Option<String>,
    otherwise: Option<Otherwise>,
    message: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`kind` must be a name or a list of names")]
enum Kinds {
    One(String),
    Several(Vec<String>),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Otherwise {
    Conventions,
}

/// The objects that a rule is for.
#[derive(Debug)]
pub struct Subject {
    api_version: String,
    kinds: Vec<String>,
}

impl Subject {
    pub fn matches(&self, api_version: &str, kind: &str) -> bool {
        let is_of_group = || {
            let ((group, version), (given, given_version)) =
                (self.api_version.split_once('/')?, api_version.split_once('/')?);
            let is_below =
                |domain: &str| given.strip_suffix(domain).is_some_and(|it| it.is_empty() || it.ends_with('.'));
            Some(
                group.strip_prefix("*.").map_or(group == given, is_below)
                    && (version == "*" || version == given_version),
            )
        };
        self.kinds.iter().any(|each| each == kind || each == "*")
            && (self.api_version.is_empty() || is_of_group().unwrap_or(self.api_version == api_version))
    }
}

impl Written {
    pub fn read(rule: Value) -> Result<Self, String> {
        serde_json::from_value(rule).map_err(|cause| cause.to_string())
    }

    pub fn subject(&self) -> Subject {
        let kinds = match &self.kind {
            Kinds::One(kind) => vec![kind.clone()],
            Kinds::Several(kinds) => kinds.clone(),
        };
        Subject { api_version: self.api_version.clone().unwrap_or_default(), kinds }
    }

    pub fn compile(&self) -> Result<Rule, String> {
        let subject = self.subject();
        if self.healthy.is_none() && self.otherwise.is_none() {
            return Err("missing field `healthy`".into());
        }
        if subject.kinds.is_empty() || subject.kinds.iter().any(String::is_empty) {
            return Err("`kind` is empty".into());
        }
        if subject.matches("v1", "Secret") {
            return Err("a rule may not read Secrets, because its messages are published".into());
        }
        let mut tests = Vec::new();
        for (key, health, source) in [
            ("suspended", Health::Suspended, &self.suspended),
            ("progressing", Health::Progressing, &self.progressing),
            ("degraded", Health::Degraded, &self.degraded),
            ("healthy", Health::Healthy, &self.healthy),
        ] {
            if let Some(source) = source {
                tests.push((health, Expression::compile(key, source)?));
            }
        }
        let message = self.message.as_ref().map(|source| Expression::compile("message", source)).transpose()?;
        Ok(Rule { subject, tests, message, leaves_the_rest: self.otherwise.is_some() })
    }
}

#[derive(Debug)]
pub struct Rule {
    pub subject: Subject,
    /// In the order in which they are tried.
    tests: Vec<(Health, Expression)>,
    message: Option<Expression>,
    leaves_the_rest: bool,
}

impl Rule {
    /// `None` if it leaves the object to the conventions. `explanation` stands in for a message that the rule lacks.
    pub fn judge(&self, object: &Value, explanation: Option<&str>) -> Option<Opinion> {
        if self.tests.is_empty() {
            return None;
        }
        self.evaluate(&Arc::new(object.clone()), explanation).unwrap_or_else(|fault| {
            Some(match fault {
                ExpressionError::Absent(field) => {
                    Opinion::unsure(Health::Progressing, format!("waiting for the field {field}"))
                }
                ExpressionError::Broken(cause) => {
                    Opinion::unsure(Health::Unknown, format!("the health rule for {} failed: {cause}", object.kind()))
                }
            })
        })
    }

    fn evaluate(&self, object: &Arc<Value>, explanation: Option<&str>) -> Result<Option<Opinion>, ExpressionError> {
        // A message only explains: one that fails must not change the verdict.
        let opinion = |health, state: &str| {
            let otherwise = explanation.filter(|it| !it.is_empty());
            let otherwise = otherwise.map_or_else(|| format!("{state} by its health rule"), str::to_owned);
            let message = match self.message.as_ref().map(|message| message.text(object)) {
                Some(Ok(text)) if !text.is_empty() => text,
                Some(Err(ExpressionError::Broken(cause))) => format!("{otherwise} ({cause})"),
                _ => otherwise,
            };
            Opinion::sure(health, message)
        };
        for (health, test) in &self.tests {
            if test.holds(object)? {
                return Ok(Some(match health {
                    Health::Healthy => Opinion::sure(Health::Healthy, ""),
                    _ => opinion(*health, &health.to_string().to_lowercase()),
                }));
            }
        }
        Ok((!self.leaves_the_rest).then(|| opinion(Health::Progressing, "not yet healthy")))
    }
}
