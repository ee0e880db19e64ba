//! The rules in `health-rules/`. A file is parsed when an object of its domain is first seen, and a rule is compiled
//! when an object first matches it.

use std::sync::OnceLock;

use serde_json::Value;

use super::rule::{Rule, Subject, Written};
use crate::api::object::{Object, group_of};
use crate::api::yaml;

/// Each file's name, which is the domain of its API groups, and its text.
pub const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/families.rs"));

static PARSED: [OnceLock<Vec<FamilyRule>>; FILES.len()] = [const { OnceLock::new() }; FILES.len()];

struct FamilyRule {
    subject: Subject,
    written: Written,
    compiled: OnceLock<Rule>,
}

/// The rule for an object's kind, and its family. The file with the longest name is asked first.
pub fn rule_for(object: &Value) -> Option<(&'static Rule, &'static str)> {
    let mut domain = group_of(object.api_version());
    loop {
        if let Some(((name, text), parsed)) = FILES.iter().zip(&PARSED).find(|((name, _), _)| *name == domain) {
            let entries = parsed.get_or_init(|| parse(text));
            if let Some(entry) = entries.iter().find(|each| each.subject.matches(object.api_version(), object.kind())) {
                return entry.rule().map(|rule| (rule, *name));
            }
        }
        domain = domain.split_once('.')?.1;
    }
}

impl FamilyRule {
    /// A failure is not kept: the parser's thread may start next time.
    fn rule(&self) -> Option<&Rule> {
        self.compiled.get().or_else(|| self.written.compile().ok().map(|rule| self.compiled.get_or_init(|| rule)))
    }
}

/// A test proves that every file is valid.
fn parse(text: &str) -> Vec<FamilyRule> {
    let rules: Option<Vec<Written>> =
        yaml::document(text.as_bytes()).ok().and_then(|it| serde_json::from_value(it).ok());
    let entry = |written: Written| FamilyRule { subject: written.subject(), written, compiled: OnceLock::new() };
    rules.into_iter().flatten().map(entry).collect()
}
