//! Charts branch on the cluster's version, and kubelets lag behind it.

use super::Detector;
use super::finding::{Finding, FindingId, Remediation};
use super::snapshot::{Observed, Wanted};

/// Major, minor and patch of versions such as `v1.30.2+k3s1`, `v1.29.4-eks-036c24b` and `1.31`.
pub fn parse(text: &str) -> Option<[u32; 3]> {
    let numbers = text.strip_prefix('v').unwrap_or(text).split(['+', '-']).next()?;
    match numbers.split('.').map(|number| number.parse().ok()).collect::<Option<Vec<u32>>>()?[..] {
        [major, minor] => Some([major, minor, 0]),
        [major, minor, patch] => Some([major, minor, patch]),
        _ => None,
    }
}

/// Whether major.minor is lower. Never so for a version that does not parse.
pub fn is_older_minor(one: &str, other: &str) -> bool {
    parse(one).zip(parse(other)).is_some_and(|(one, other)| one[..2] < other[..2])
}

/// By major, minor and patch, and then by the number that ends a distribution's suffix, as in `+rke2r1`.
pub fn is_older(one: &str, other: &str) -> bool {
    let order = |text: &str| {
        let suffix = text.split_once(['+', '-']).map_or("", |(_, suffix)| suffix);
        let build =
            suffix.rsplit(|each: char| !each.is_ascii_digit()).next().and_then(|digits| digits.parse::<u32>().ok());
        Some((parse(text)?, build))
    };
    order(one).zip(order(other)).is_some_and(|(one, other)| one < other)
}

/// `minimum` may be empty.
pub fn is_outdated_kubelet(version: &str, control_plane: &str, minimum: &str) -> bool {
    is_below(version, minimum) || is_older_minor(version, control_plane)
}

fn is_below(version: &str, minimum: &str) -> bool {
    parse(version).zip(parse(minimum)).is_some_and(|(version, minimum)| version < minimum)
}

pub struct VersionDetector;

impl Detector for VersionDetector {
    fn name(&self) -> &'static str {
        "kubernetes-version"
    }

    fn detect(&self, wanted: &Wanted, observed: &Observed, findings: &mut Vec<Finding>) -> Result<(), String> {
        let (then, now) = (&observed.rendered_for, &observed.kube_version);
        if is_older_minor(then, now) {
            let title = format!(
                "release {} was rendered for Kubernetes {then}, and the cluster runs {now}",
                wanted.spec.release
            );
            findings.push(Finding::new(FindingId::KubeVersionRisen, title).remedy(Remediation::Rerender));
        }
        let minimum = &wanted.min_kubelet_version;
        for (version, nodes) in &observed.kubelets {
            let bar = if is_below(version, minimum) {
                format!("the configured {minimum}")
            } else if is_older_minor(version, now) {
                format!("the control plane's {now}")
            } else {
                continue;
            };
            let title = format!("{nodes} node(s) run the kubelet {version}, which is older than {bar}");
            let progress = observed.node_upgrade.as_deref();
            let finding = Finding::new(FindingId::KubeletOutdated, title).details(progress.unwrap_or_default());
            findings.push(finding.remedy(progress.map(|_| Remediation::KubernetesUpgrade)));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(wanted: &Wanted, observed: &Observed) -> Vec<FindingId> {
        let mut findings = Vec::new();
        VersionDetector.detect(wanted, observed, &mut findings).unwrap();
        findings.iter().map(|finding| finding.id).collect()
    }

    #[test]
    fn only_a_risen_minor_version_asks_for_a_new_render() {
        for (then, now, risen) in [
            ("v1.9.0", "v1.10.0", true),
            ("v1.29.4-eks-036c24b", "v1.30.2+k3s1", true),
            ("v1.30.1", "v1.30.9", false),
            ("v1.31.0", "v1.30.0", false),
            ("", "v1.30.0", false),
            ("v1.29.0", "v2.x", false),
        ] {
            let observed = Observed { rendered_for: then.into(), kube_version: now.into(), ..Observed::default() };
            assert_eq!(found(&Wanted::default(), &observed) == [FindingId::KubeVersionRisen], risen, "{then} {now}");
        }
    }

    #[test]
    fn kubelets_are_held_to_the_control_plane_and_to_the_configured_version() {
        let kubelets = ["v1.29.9", "v1.30.1", "v1.30.5", "odd"].map(|version| (version.to_owned(), 1)).into();
        let observed = Observed { kube_version: "v1.30.5".into(), kubelets, ..Observed::default() };
        assert_eq!(found(&Wanted::default(), &observed).len(), 1);
        assert_eq!(found(&Wanted { min_kubelet_version: "1.30.2".into(), ..Wanted::default() }, &observed).len(), 2);
    }
}
