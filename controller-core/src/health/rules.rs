//! What the operator has said about health: CEL rules for kinds, and which condition states are errors.

use serde::Deserialize;
use serde_json::Value;

use super::conditions::Conditions;
use super::error_states::ErrorStates;
use super::expression::{Expression, Fault};
use super::progress::Progress;
use crate::api::object::Object;

#[derive(Debug, thiserror::Error)]
pub enum HealthRulesError {
    #[error("health rules must be a list")]
    NotAList,
    #[error("health rule {number} ({kind}): {cause}")]
    Rule { number: usize, kind: String, cause: String },
    #[error("CATTLE_WRANGLER_CHECK_GVK_ERROR_MAPPING: {0}")]
    ErrorMapping(String),
}

#[derive(Debug, Default)]
pub struct HealthRules {
    rules: Vec<Rule>,
    error_states: ErrorStates,
}

impl HealthRules {
    /// Compiles a list of rules. `null` is no rules.
    pub fn from_value(rules: Value) -> Result<Self, HealthRulesError> {
        let written = match rules {
            Value::Null => Vec::new(),
            Value::Array(written) => written,
            _ => return Err(HealthRulesError::NotAList),
        };
        let compile = |(rule, number): (Value, usize)| {
            let kind = rule["kind"].as_str().unwrap_or("no kind").escape_debug().to_string();
            Rule::compile(rule).map_err(|cause| HealthRulesError::Rule { number, kind, cause })
        };
        let rules = written.into_iter().zip(1..).map(compile).collect::<Result<_, _>>()?;
        Ok(Self { rules, error_states: ErrorStates::default() })
    }

    /// Adds the JSON of `CATTLE_WRANGLER_CHECK_GVK_ERROR_MAPPING`, which may be empty.
    pub fn with_error_mapping(self, json: &str) -> Result<Self, HealthRulesError> {
        Ok(Self { error_states: ErrorStates::parse(json)?, ..self })
    }

    pub(super) fn error_states(&self) -> &ErrorStates {
        &self.error_states
    }

    pub(super) fn for_object(&self, object: &Value) -> Option<&Rule> {
        self.rules.iter().find(|rule| {
            rule.kind == object.kind() && (rule.api_version.is_empty() || rule.api_version == object.api_version())
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Written {
    api_version: Option<String>,
    kind: String,
    healthy: String,
    degraded: Option<String>,
    progressing: Option<String>,
    message: Option<String>,
}

#[derive(Debug)]
pub(super) struct Rule {
    api_version: String,
    kind: String,
    healthy: Expression,
    degraded: Option<Expression>,
    progressing: Option<Expression>,
    message: Option<Expression>,
}

impl Rule {
    fn compile(rule: Value) -> Result<Self, String> {
        let written: Written = serde_json::from_value(rule).map_err(|cause| cause.to_string())?;
        let api_version = written.api_version.unwrap_or_default();
        if written.kind.is_empty() {
            return Err("`kind` is empty".into());
        }
        if written.kind == "Secret" && matches!(api_version.as_str(), "" | "v1") {
            return Err("a rule may not read Secrets, because its messages are published".into());
        }
        let optional = |key, source: Option<String>| source.map(|source| Expression::compile(key, &source)).transpose();
        Ok(Self {
            api_version,
            kind: written.kind,
            healthy: Expression::compile("healthy", &written.healthy)?,
            degraded: optional("degraded", written.degraded)?,
            progressing: optional("progressing", written.progressing)?,
            message: optional("message", written.message)?,
        })
    }

    pub(super) fn judge(&self, object: &Value, conditions: &Conditions) -> Progress {
        let mut object = object.clone();
        if let Some(Value::Array(listed)) = object.pointer_mut("/status/conditions") {
            *listed = conditions.raw().iter().copied().cloned().collect();
        }
        match self.evaluate(&object) {
            Ok(progress) => progress,
            Err(Fault::Absent(field)) => Progress::Underway(format!("waiting for the field {field}")),
            Err(Fault::Broken(cause)) => {
                Progress::Undecided(format!("the health rule for {} failed: {cause}", self.kind))
            }
        }
    }

    fn evaluate(&self, object: &Value) -> Result<Progress, Fault> {
        let holds = |test: Option<&Expression>| test.map_or(Ok(false), |test| test.holds(object));
        // A message only explains: one that fails must not change the verdict.
        let message = |otherwise: &str| match self.message.as_ref().map(|message| message.text(object)) {
            Some(Ok(text)) if !text.is_empty() => text,
            Some(Err(Fault::Broken(cause))) => format!("{otherwise} ({cause})"),
            _ => otherwise.to_owned(),
        };
        Ok(if holds(self.progressing.as_ref())? {
            Progress::Underway(message("progressing by its health rule"))
        } else if holds(self.degraded.as_ref())? {
            Progress::Failed(message("degraded by its health rule"))
        } else if self.healthy.holds(object)? {
            Progress::Done
        } else {
            Progress::Underway(message("not yet healthy by its health rule"))
        })
    }
}
