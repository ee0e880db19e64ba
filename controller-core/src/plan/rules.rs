//! What is left out of a comparison: the bundle's `comparePatches`, the agent's rules and the object's annotations.

use regex::RegexBuilder;
use serde_json::Value;

use super::pointer::Pattern;
use crate::api::drift_monitor::{DriftMonitorSpec, IgnoreRule};
use crate::api::keys::ObjectKey;
use crate::api::marks;
use crate::api::object::{Object, group_of};
use crate::api::options::{ComparePatch, PatchOperation};

/// The rules for one object.
#[derive(Clone, Debug, Default)]
pub struct IgnoreRules {
    pub whole_object: bool,
    pub paths: Vec<Pattern>,
    /// Managers whose changes below a path are accepted.
    pub managers: Vec<(String, Pattern)>,
    pub strict: bool,
    /// Why some rules were left out.
    pub problems: Vec<String>,
}

impl IgnoreRules {
    /// Annotations count only in `desired`: whoever can edit the live object must not be able to hide the edit.
    pub fn for_object(spec: &DriftMonitorSpec, key: &ObjectKey, desired: &Value) -> Self {
        let mut rules = Self { strict: spec.strict, ..Self::default() };
        for patch in &spec.compare_patches {
            if selects([&patch.api_version, &patch.kind, &patch.namespace, &patch.name], key) {
                // Its problems are reported once for the bundle, by `problems_in`.
                let sound = Self::of_compare_patch(patch);
                rules.whole_object |= sound.whole_object;
                rules.paths.extend(sound.paths);
            }
        }
        for rule in &spec.ignore_rules {
            if selects([&rule.api_version, &rule.kind, &rule.namespace, &rule.name], key) {
                rules.add_rule(rule);
            }
        }
        rules.add_annotations(desired);
        rules
    }

    /// What is wrong with the bundle's `comparePatches`, whether or not they select an object.
    pub fn problems_in(patches: &[ComparePatch]) -> Vec<String> {
        let mut problems = Vec::new();
        for (index, patch) in patches.iter().enumerate() {
            let own = name_problem(&patch.name).into_iter().chain(Self::of_compare_patch(patch).problems);
            problems.extend(own.map(|problem| format!("diff.comparePatches[{index}]: {problem}")));
        }
        problems
    }

    /// What is wrong with an agent-wide rule.
    pub fn problem_in(rule: &IgnoreRule) -> Option<String> {
        if *rule == IgnoreRule::default() {
            return Some("an empty rule would ignore everything".into());
        }
        let bad_path = rule.paths.iter().find(|path| Pattern::parse(path).is_none());
        bad_path.map(|path| not_a_pointer(path)).or_else(|| name_problem(&rule.name))
    }

    /// An operation makes both sides equal at its path, which is to ignore it.
    fn of_compare_patch(patch: &ComparePatch) -> Self {
        let mut rules = Self::default();
        let mut pointers: Vec<&str> = patch.json_pointers.iter().map(String::as_str).collect();
        for PatchOperation { op, path, .. } in &patch.operations {
            match op.as_str() {
                "ignore" => rules.whole_object = true,
                "remove" | "replace" | "add" => pointers.push(path),
                "test" => {}
                other => {
                    rules.problems.push(format!("the operation {other:?} is not ignore, remove, replace, add or test"));
                }
            }
        }
        for pointer in pointers {
            match Pattern::parse(pointer) {
                Some(pattern) => rules.paths.push(pattern),
                None => rules.problems.push(not_a_pointer(pointer)),
            }
        }
        rules
    }

    fn add_rule(&mut self, rule: &IgnoreRule) {
        let mut paths: Vec<Pattern> = rule.paths.iter().filter_map(|path| Pattern::parse(path)).collect();
        if rule.managers.is_empty() {
            self.whole_object |= rule.paths.is_empty();
            self.paths.append(&mut paths);
        } else if rule.paths.is_empty() {
            paths.push(Pattern::root());
        }
        for manager in &rule.managers {
            self.managers.extend(paths.iter().map(|path| (manager.clone(), path.clone())));
        }
    }

    fn add_annotations(&mut self, desired: &Value) {
        let list = |key| desired.annotation(key).split([',', '\n']).map(str::trim).filter(|item| !item.is_empty());
        self.whole_object |= self.switch(desired, marks::IGNORE).unwrap_or(false);
        self.strict = self.switch(desired, marks::STRICT).unwrap_or(self.strict);
        self.managers.extend(list(marks::IGNORE_MANAGERS).map(|manager| (manager.to_owned(), Pattern::root())));
        for pointer in list(marks::IGNORE_PATHS) {
            match Pattern::parse(pointer) {
                Some(pattern) => self.paths.push(pattern),
                None => self.problems.push(format!("{}: {}", marks::IGNORE_PATHS, not_a_pointer(pointer))),
            }
        }
    }

    fn switch(&mut self, desired: &Value, key: &str) -> Option<bool> {
        let text = desired.annotation(key);
        let value = text.parse().ok();
        if value.is_none() && !text.is_empty() {
            self.problems.push(format!("{key}: {text:?} is neither \"true\" nor \"false\""));
        }
        value
    }
}

fn not_a_pointer(text: &str) -> String {
    format!("{text:?} is not a JSON pointer such as /spec/replicas")
}

fn selects([api_version, kind, namespace, name]: [&String; 4], key: &ObjectKey) -> bool {
    let equal = |wanted: &str, actual: &str| wanted.is_empty() || wanted == actual;
    // A rule outlives the version of the API that it was written for.
    (api_version.is_empty() || group_of(api_version) == key.group())
        && equal(kind, &key.kind)
        && equal(namespace, &key.namespace)
        && (equal(name, &key.name) || (is_pattern(name) && compile(name).is_ok_and(|name| name.is_match(&key.name))))
}

/// A plain name selects that object alone. A pattern is unanchored, as in Fleet.
fn is_pattern(name: &str) -> bool {
    name.contains(|each: char| r"\^$*+?()[]{}|".contains(each))
}

fn compile(pattern: &str) -> Result<regex::Regex, regex::Error> {
    RegexBuilder::new(pattern).size_limit(1 << 20).build()
}

fn name_problem(name: &str) -> Option<String> {
    (is_pattern(name) && compile(name).is_err()).then(|| format!("the name {name:?} is not a regular expression"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_selects_by_the_group_and_not_by_the_version() {
        let (key, any) = (ObjectKey::new("apps/v1", "Deployment", "shop", "web"), &String::new());
        for (api_version, is_selected) in [("apps/v1beta2", true), ("", true), ("v1", false), ("batch/v1", false)] {
            assert_eq!(selects([&api_version.into(), any, any, any], &key), is_selected, "{api_version}");
        }
    }
}
