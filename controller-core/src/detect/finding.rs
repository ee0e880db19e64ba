//! What a detector found, and what would put it right.

use strum::{IntoStaticStr, VariantArray};

use crate::api::drift_monitor::{Author, FindingReport};
use crate::api::keys::ObjectKey;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, IntoStaticStr, VariantArray)]
pub enum FindingId {
    ReleaseStuck,
    ReleaseFailed,
    ReleaseAbsent,
    ReleaseForeign,
    ReleaseClaimed,
    ReleaseOutdated,
    ReleaseAltered,
    ObjectMissing,
    ObjectNotOwned,
    ObjectModified,
    ObjectExtra,
    RuleMalformed,
    RecordAltered,
    ValuesOutdated,
    KubeVersionRisen,
    KubeletOutdated,
}

impl FindingId {
    pub const ALL: &[Self] = Self::VARIANTS;

    /// Stable: it is a metric label and a condition reason.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether the finding makes the bundle out of sync, rather than just informs.
    pub fn is_out_of_sync(self) -> bool {
        self <= Self::ObjectExtra
    }
}

/// In order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remediation {
    /// Mark an unfinished revision as failed, then deploy.
    Recover,
    /// Deploy what was never deployed. This is no correction, so it needs no `correctDrift`.
    Deploy,
    /// Deploy again what has lost its records, or its objects to another release of the bundle. No correction either.
    Restore,
    /// Deploy again what someone has undone.
    Redeploy,
    /// Render again, and deploy if the result differs.
    Rerender,
    Create,
    Patch,
    Prune,
    /// Raise the Plan that upgrades the nodes. That is done for the cluster, and not for each bundle.
    KubernetesUpgrade,
}

impl Remediation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Recover => "recover",
            Self::Deploy | Self::Restore | Self::Redeploy => "deploy",
            Self::Rerender => "render",
            Self::Create => "create",
            Self::Patch => "patch",
            Self::Prune => "prune",
            Self::KubernetesUpgrade => "kubernetes-upgrade",
        }
    }
}

/// Its texts hold no Secret value.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub id: FindingId,
    pub title: String,
    /// For a modified object, the merge patch from live to desired.
    pub details: String,
    pub object: Option<ObjectKey>,
    pub changed_by: Vec<Author>,
    /// A finding with none only informs.
    pub remediation: Option<Remediation>,
}

impl Finding {
    pub fn new(id: FindingId, title: impl Into<String>) -> Self {
        Self {
            id,
            title: title.into(),
            details: String::new(),
            object: None,
            changed_by: Vec::new(),
            remediation: None,
        }
    }

    pub fn about(id: FindingId, object: &ObjectKey, what: &str) -> Self {
        Self { object: Some(object.clone()), ..Self::new(id, format!("{object} {what}")) }
    }

    pub fn details(self, details: impl Into<String>) -> Self {
        Self { details: details.into(), ..self }
    }

    pub fn remedy(self, remediation: impl Into<Option<Remediation>>) -> Self {
        Self { remediation: remediation.into(), ..self }
    }

    /// `kubectl-edit (/data/mode)`, or `None` where no author is known.
    pub fn authors(&self) -> Option<String> {
        let each = self.changed_by.iter().map(|author| format!("{} ({})", author.manager, author.fields.join(", ")));
        Some(each.collect::<Vec<_>>().join(" and ")).filter(|text| !text.is_empty())
    }

    pub fn report(&self) -> FindingReport {
        FindingReport {
            id: self.id.name().into(),
            title: self.title.clone(),
            details: self.details.clone(),
            object: self.object.clone(),
            changed_by: self.changed_by.clone(),
            remedy: self.remediation.map_or("", Remediation::name).into(),
        }
    }
}
