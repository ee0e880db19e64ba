//! Choosing a chart's version as Helm does. Its constraints differ from Cargo's: `1.2.3` is exact,
//! `||` gives alternatives, and a space means "and".

use std::cmp::Ordering;
use std::fmt;
use std::sync::LazyLock;

use regex::Regex;
use semver::{BuildMetadata, Prerelease, Version};

use super::error::DownloadError;

pub struct VersionRequest {
    text: String,
    /// Every bound of one alternative must hold.
    alternatives: Vec<Vec<Bound>>,
}

impl VersionRequest {
    /// Empty text is the newest version that is no pre-release.
    pub fn parse(text: &str) -> Result<Self, DownloadError> {
        let text = if text.trim().is_empty() { "*" } else { text.trim() };
        match text.split("||").map(bounds).collect() {
            Some(alternatives) => Ok(Self { text: text.into(), alternatives }),
            None => Err(DownloadError::Address(format!("helm.version {text:?} is neither a version nor a constraint"))),
        }
    }

    /// The one that is spelled the same, else the highest that fits. Of builds of one version, the first listed.
    pub fn best<'a, T>(&self, candidates: &'a [T], version_of: impl Fn(&T) -> &str) -> Option<&'a T> {
        candidates.iter().find(|each| version_of(each) == self.text).or_else(|| {
            let versions = candidates.iter().rev().filter_map(|each| Some((loose(version_of(each))?, each)));
            versions.filter(|(version, _)| self.admits(version)).max_by(|a, b| a.0.cmp(&b.0)).map(|(_, each)| each)
        })
    }

    /// The same among a registry's tags, whose order says nothing, so the highest build wins.
    ///
    /// Helm reads only whole versions there, so a tag such as `20240101` never wins over one.
    pub fn best_tag(&self, tags: impl Iterator<Item = String>) -> Option<String> {
        let rank = |tag: &str| {
            let version = loose(tag).filter(|version| self.admits(version))?;
            let build = tag.split_once('+').and_then(|(_, build)| BuildMetadata::new(build).ok());
            Some((tag == self.text, Version::parse(tag).is_ok(), version, build))
        };
        tags.filter_map(|tag| Some((rank(&tag)?, tag))).max().map(|(_, tag)| tag)
    }

    fn admits(&self, version: &Version) -> bool {
        self.alternatives.iter().any(|bounds| {
            let considered = version.pre.is_empty() || bounds.iter().any(|bound| !bound.version.pre.is_empty());
            considered && bounds.iter().all(|bound| bound.admits(version))
        })
    }
}

impl fmt::Display for VersionRequest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?}", self.text)
    }
}

/// Whether the text is one version in full, so that there is nothing to choose.
pub fn is_exact(text: &str) -> bool {
    Version::parse(text.trim_start_matches('v')).is_ok()
}

struct Bound {
    operator: String,
    version: Version,
    /// How many of the three numbers were written. The rest are wild.
    given: usize,
}

impl Bound {
    fn admits(&self, version: &Version) -> bool {
        let numbers = |version: &Version| [version.major, version.minor, version.patch];
        let first = |count: usize| numbers(version).iter().take(count).cmp(numbers(&self.version).iter().take(count));
        let exact = version.cmp(&self.version);
        let rough = if self.given == 3 { exact } else { first(self.given) };
        let fixing = |count: usize| exact != Ordering::Less && first(count.min(self.given)).is_eq();
        match self.operator.as_str() {
            ">" => rough.is_gt(),
            "<" => exact.is_lt(),
            ">=" | "=>" => exact.is_ge(),
            "<=" | "=<" => rough.is_le(),
            "!=" => rough.is_ne(),
            "~" | "~>" if self.given == 3 && numbers(&self.version) == [0; 3] => exact.is_ge(),
            "~" | "~>" => fixing(2),
            "^" => fixing(numbers(&self.version).iter().take_while(|number| **number == 0).count() + 1),
            _ => rough.is_eq() && exact.is_ge(),
        }
    }
}

fn bounds(text: &str) -> Option<Vec<Bound>> {
    static TERM: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"^(?:(!=|>=|=>|<=|=<|~>|[=<>~^])\s*)?([^\s,]+)(?:\s+-\s+([^\s,]+))?[\s,]*").ok());
    let bound = |operator: &str, text| {
        partial(text).map(|(version, given)| Bound { operator: operator.into(), version, given })
    };
    let (mut rest, mut all) = (text.trim(), Vec::new());
    loop {
        let term = TERM.as_ref()?.captures(rest)?;
        let part = |index| term.get(index).map(|found| found.as_str());
        match (part(1), part(3)) {
            (None, Some(upper)) => all.extend([bound(">=", part(2)?)?, bound("<=", upper)?]),
            (operator, None) => all.push(bound(operator.unwrap_or("="), part(2)?)?),
            (Some(_), Some(_)) => return None,
        }
        rest = rest.strip_prefix(part(0)?)?;
        if rest.is_empty() {
            return Some(all);
        }
    }
}

/// A published version, which may start with `v` and lack numbers, but has no wildcard.
fn loose(text: &str) -> Option<Version> {
    let numbers = text.split(['-', '+']).next()?;
    partial(text).filter(|(_, given)| *given == numbers.split('.').count()).map(|(version, _)| version)
}

/// The version without its build, and how many numbers come before the first wildcard.
fn partial(text: &str) -> Option<(Version, usize)> {
    let text = text.strip_prefix('v').unwrap_or(text).split('+').next()?;
    let (numbers, pre) = text.split_once('-').unwrap_or((text, ""));
    let is_wild = |part: &&str| matches!(*part, "x" | "X" | "*");
    let parts: Vec<_> = numbers.split('.').collect();
    if parts.len() > 3 || !parts.iter().all(|part| is_wild(part) || part.parse::<u64>().is_ok()) {
        return None;
    }
    let given: Vec<u64> = parts.iter().map_while(|part| part.parse().ok()).collect();
    let [major, minor, patch] = [0, 1, 2].map(|index| given.get(index).copied().unwrap_or(0));
    Some((Version { major, minor, patch, pre: Prerelease::new(pre).ok()?, build: BuildMetadata::EMPTY }, given.len()))
}

#[cfg(test)]
mod tests {
    use super::VersionRequest;

    const PUBLISHED: [&str; 12] = [
        "0.0.3",
        "0.0.4",
        "0.2.1",
        "0.3.0",
        "1.2.0",
        "1.10.0",
        "1.2.9+b7",
        "v1.3",
        "2.0.0",
        "2.1.0-rc.1",
        "latest",
        "9.x",
    ];

    #[test]
    fn the_highest_version_that_fits_is_chosen() {
        for (constraint, chosen) in [
            ("", "2.0.0"),
            ("*", "2.0.0"),
            ("1.2.0", "1.2.0"),
            ("v1.2.0", "1.2.0"),
            ("1.2.9", "1.2.9+b7"),
            ("1.3.0", "v1.3"),
            ("1.2", "1.2.9+b7"),
            ("1.x", "1.10.0"),
            ("~1.2.0", "1.2.9+b7"),
            ("~> 1", "1.10.0"),
            ("~0.0.0", "2.0.0"),
            ("^1.2.0", "1.10.0"),
            ("^0.2", "0.2.1"),
            ("^0.0.3", "0.0.3"),
            ("^0", "0.3.0"),
            (">= 1.0 < 1.4", "v1.3"),
            (">=1.0.0, <2, !=1.10.x", "v1.3"),
            ("<=1.2", "1.2.9+b7"),
            ("<1.2", "0.3.0"),
            ("0.1 - 1.2", "1.2.9+b7"),
            ("0.2.x || 0.0.x", "0.2.1"),
            (">=0.0.0-0", "2.1.0-rc.1"),
            ("2.1.0-rc.1", "2.1.0-rc.1"),
            (">2", "none"),
            ("1.2.1", "none"),
        ] {
            let best = VersionRequest::parse(constraint).unwrap().best(&PUBLISHED, |each| each).copied();
            assert_eq!(best.unwrap_or("none"), chosen, "{constraint}");
        }
    }

    #[test]
    fn of_two_builds_an_index_gives_the_first_and_a_registry_the_highest() {
        let published = ["3.0.1+up1.0.2", "3.0.1+up1.0.10", "20240101", "3.0.1+up1.0.3"];
        assert_eq!(VersionRequest::parse("3.0.1").unwrap().best(&published, |each| each), Some(&"3.0.1+up1.0.2"));
        for constraint in ["3.0.1", "^3", ""] {
            let tag = VersionRequest::parse(constraint).unwrap().best_tag(published.into_iter().map(String::from));
            assert_eq!(tag.unwrap(), "3.0.1+up1.0.10", "{constraint}");
        }
    }

    #[test]
    fn what_is_no_constraint_is_refused_for_good() {
        for text in ["newest", ">=", "1.2.3.4", "1 ||", "1.é", "99999999999999999999", ">1 - 2"] {
            assert!(VersionRequest::parse(text).is_err_and(|error| !error.is_transient()), "{text}");
        }
    }
}
