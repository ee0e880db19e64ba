//! What the operator has said about health: CEL rules for kinds, and which condition states are errors.

use serde_json::Value;

use super::error::HealthRulesError;
use super::error_states::ErrorStates;
use super::rule::{Rule, Written};
use crate::api::object::Object;

/// What decides whether an object is ready for the manager. Health is judged alike in both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Readiness {
    /// Fleet's rules, overruled where the object's health is certain.
    #[default]
    Health,
    /// Fleet's rules alone.
    Fleet,
}

#[derive(Debug, Default)]
pub struct HealthRules {
    rules: Vec<Rule>,
    error_states: ErrorStates,
    pub readiness: Readiness,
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
            Written::read(rule).and_then(|rule| rule.compile()).map_err(|cause| HealthRulesError::Rule {
                number,
                kind,
                cause,
            })
        };
        let rules = written.into_iter().zip(1..).map(compile).collect::<Result<_, _>>()?;
        Ok(Self { rules, ..Self::default() })
    }

    /// Adds the JSON of `CATTLE_WRANGLER_CHECK_GVK_ERROR_MAPPING`, which may be empty.
    pub fn with_error_mapping(self, json: &str) -> Result<Self, HealthRulesError> {
        Ok(Self { error_states: ErrorStates::parse(json)?, ..self })
    }

    pub(super) fn error_states(&self) -> &ErrorStates {
        &self.error_states
    }

    /// The first of the user's rules that matches, and its number.
    pub(super) fn for_object(&self, object: &Value) -> Option<(&Rule, usize)> {
        self.rules.iter().zip(1..).find(|(rule, _)| rule.subject.matches(object.api_version(), object.kind()))
    }
}
