//! Detectors: from what is wanted and what is observed to findings, and from findings to one plan. Pure.

pub mod finding;
pub(crate) mod kube_version;
pub mod node_upgrade;
pub mod objects;
pub mod release_state;
pub(crate) mod remedies;
mod revision;
pub mod snapshot;

use finding::Finding;
use snapshot::{Observed, Wanted};

/// One way in which a cluster can leave its wanted state.
pub trait Detector: Send + Sync {
    fn name(&self) -> &'static str;

    /// Adds to `findings`. After an error they still hold, but the bundle cannot be called clean.
    fn detect(&self, wanted: &Wanted, observed: &Observed, findings: &mut Vec<Finding>) -> Result<(), String>;
}

pub fn default_detectors() -> Vec<Box<dyn Detector>> {
    vec![
        Box::new(revision::RevisionDetector),
        Box::new(kube_version::VersionDetector),
        Box::new(objects::ObjectDetector),
    ]
}

#[derive(Debug, Default)]
pub struct Detection {
    pub findings: Vec<Finding>,
    /// The errors of all detectors that failed, joined.
    pub error: Option<String>,
}

pub fn detect_all(detectors: &[Box<dyn Detector>], wanted: &Wanted, observed: &Observed) -> Detection {
    let mut findings = Vec::new();
    let mut errors = Vec::new();
    for detector in detectors {
        if let Err(error) = detector.detect(wanted, observed, &mut findings) {
            errors.push(format!("{}: {error}", detector.name()));
        }
    }
    Detection { findings, error: (!errors.is_empty()).then(|| errors.join("; ")) }
}

#[cfg(test)]
mod tests {
    use super::finding::FindingId;
    use super::*;

    struct Broken;

    impl Detector for Broken {
        fn name(&self) -> &'static str {
            "broken"
        }

        fn detect(&self, _: &Wanted, _: &Observed, findings: &mut Vec<Finding>) -> Result<(), String> {
            findings.push(Finding::new(FindingId::KubeletOutdated, "found first"));
            Err("no luck".into())
        }
    }

    #[test]
    fn a_failing_detector_hides_no_finding_and_all_errors_are_joined() {
        let detection = detect_all(&[Box::new(Broken), Box::new(Broken)], &Wanted::default(), &Observed::default());
        assert_eq!(detection.findings.len(), 2);
        assert_eq!(detection.error.as_deref(), Some("broken: no luck; broken: no luck"));
    }
}
