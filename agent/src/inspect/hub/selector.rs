//! A label selector, as kubectl spells it.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use kube::core::{Expression, Selector};
use regex::{Captures, Regex};

/// kube can apply a selector, but not parse one.
pub fn parse(text: &str) -> Result<Selector, String> {
    const PATTERN: &str = r"(?x) ^\s* (?: !\s*(?<absent>[\w./-]+) | (?<key>[\w./-]+)
        (?: \s*(?<sign>==?|!=)\s*(?<value>[\w.-]*) | \s+(?<word>in|notin)\s*\((?<values>[\w.,\s-]*)\) )? ) \s* (?:,|$)";
    static TERM: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(PATTERN).ok());
    let (mut rest, mut terms) = (text.trim(), Vec::new());
    while !rest.is_empty() {
        let term = TERM.as_ref().and_then(|pattern| pattern.captures(rest));
        let term = term.ok_or_else(|| format!("{text:?} is not a label selector such as env=prod,zone in (a,b)"))?;
        terms.push(expression(&term));
        rest = rest.strip_prefix(&term[0]).unwrap_or_default();
    }
    Ok(terms.into_iter().collect())
}

fn expression(term: &Captures<'_>) -> Expression {
    let part = |name| term.name(name).map_or("", |found| found.as_str());
    let key = part("key").to_owned();
    let values = || part("values").split(',').map(|value| value.trim().to_owned()).collect::<BTreeSet<_>>();
    match (part("sign"), part("word")) {
        _ if key.is_empty() => Expression::DoesNotExist(part("absent").into()),
        ("", "") => Expression::Exists(key),
        ("", "in") => Expression::In(key, values()),
        ("", _) => Expression::NotIn(key, values()),
        ("!=", _) => Expression::NotEqual(key, part("value").into()),
        _ => Expression::Equal(key, part("value").into()),
    }
}
