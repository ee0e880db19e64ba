//! The health and the readiness of one object. Pure.
//!
//! Fleet's verdict (`fleet`) is the base. One source then gives an opinion on it: a user's rule (`rules`), what is
//! known of Kubernetes' own kinds (`native`), the rule of the kind's family (`families`), or the conventions that
//! operators share (`conventions`). The opinion sets the health, and the readiness only if it is sure.

mod builtin;
pub mod cause;
mod conditions;
mod context;
mod conventions;
mod error;
mod error_states;
pub mod evidence;
mod expression;
mod families;
mod fleet;
mod native;
mod opinion;
mod progress;
mod readers;
mod reported;
pub mod restarts;
mod rule;
mod rules;
mod selector;
mod stage;
#[cfg(test)]
mod tests;
mod verdict;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use self::conditions::Conditions;
pub use self::context::HealthContext;
pub use self::error::HealthRulesError;
pub use self::native::storage_class_of;
use self::opinion::Opinion;
use self::rule::Rule;
pub use self::rules::{HealthRules, Readiness};
pub use self::selector::Selector;
use self::stage::Progress;
pub use self::verdict::HealthVerdict;
use crate::api::drift_monitor::Health;

/// The rule that decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VerdictSource {
    /// By its number, from 1.
    User(usize),
    Kubernetes,
    Family(&'static str),
    Conventions,
    Fleet,
}

impl fmt::Display for VerdictSource {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User(number) => write!(out, "your rule {number}"),
            Self::Kubernetes => out.write_str("Kubernetes"),
            Self::Family(domain) => write!(out, "family {domain}"),
            Self::Conventions => out.write_str("conventions"),
            Self::Fleet => out.write_str("Fleet"),
        }
    }
}

/// Judges a live object of which nothing else is known.
pub fn assess(object: &Value, ignored_conditions: &[BTreeMap<String, String>], rules: &HealthRules) -> HealthVerdict {
    assess_in(object, &HealthContext { ignored_conditions, ..HealthContext::default() }, rules).0
}

pub fn assess_in(object: &Value, context: &HealthContext, rules: &HealthRules) -> (HealthVerdict, VerdictSource) {
    let visible = conditions::without_ignored(object, context.ignored_conditions);
    let conditions = || Conditions::of(object, context.ignored_conditions);
    let by_fleet = |conditions: Conditions| fleet::verdict(object, &conditions, rules.error_states());
    let base = by_fleet(if reported::is_ranchers(object) { conditions() } else { conditions().without_idle() });

    if let Some((rule, number)) = rules.for_object(object) {
        return (by_user(rule, &visible, base), VerdictSource::User(number));
    }
    let (opinion, source) = built_in_opinion(&visible, context, rules);
    // What the bundle ignores in a condition, the rest of the status may repeat, and a rule may be waiting for.
    let is_overruled = |opinion: &Opinion| {
        matches!(visible, Cow::Owned(_)) && source != VerdictSource::Kubernetes && opinion.health > Health::Suspended
    };
    let (mut verdict, source) = match opinion {
        Some(opinion) if is_overruled(&opinion) => (base, VerdictSource::Fleet),
        Some(opinion) => (base.amended(&opinion), source),
        None => (base, source),
    };
    if rules.readiness == Readiness::Fleet {
        let mut exact = by_fleet(conditions());
        if exact.is_ready() {
            (exact.health, exact.summary.message) = (verdict.health, verdict.summary.message);
        } else if verdict.health != Health::Healthy {
            exact.health = verdict.health;
        }
        verdict = exact;
    }
    (verdict, source)
}

fn by_user(rule: &Rule, object: &Value, base: HealthVerdict) -> HealthVerdict {
    if let Some(unsettled) = progress::unsettled(object) {
        return HealthVerdict::of(&unsettled);
    }
    let Some(opinion) = rule.judge(object, None) else {
        return base.amended(&conventions::settle(object, conventions::opinion(object, true), true));
    };
    HealthVerdict::of(&match opinion.health {
        Health::Healthy => Progress::Done,
        Health::Suspended => return base.amended(&conventions::settle(object, opinion, true)),
        Health::Progressing | Health::Missing => Progress::Underway(opinion.message),
        Health::Degraded => Progress::Failed(opinion.message),
        Health::Unknown => Progress::Undecided(opinion.message),
    })
}

fn built_in_opinion(object: &Value, context: &HealthContext, rules: &HealthRules) -> (Option<Opinion>, VerdictSource) {
    let oddity = conventions::oddity(object);
    if native::is_native(object) {
        return (oddity.or_else(|| native::opinion(object, context)), VerdictSource::Kubernetes);
    }
    if oddity.is_some() {
        return (oddity, VerdictSource::Conventions);
    }
    if rules.error_states().is_configured_for(object) {
        return (None, VerdictSource::Fleet);
    }
    let family = families::rule_for(object);
    let by_family = family.and_then(|(rule, _)| rule.judge(object, Some(&conventions::explanation(object))));
    let opinion = match by_family {
        // Of Rancher's kinds Fleet knows best, so a rule can only add an objection.
        None | Some(Opinion { health: Health::Healthy, .. }) if reported::is_ranchers(object) => {
            return (None, VerdictSource::Fleet);
        }
        Some(opinion) => opinion,
        None => conventions::opinion(object, family.is_some()),
    };
    let source = family.map_or(VerdictSource::Conventions, |(_, domain)| VerdictSource::Family(domain));
    (Some(conventions::settle(object, opinion, family.is_some())), source)
}
