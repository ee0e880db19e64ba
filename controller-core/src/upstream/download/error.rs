//! Why a download failed. A `url` here has no user, password or query.

use reqwest::Url;

use super::reach::AddressRefusal;

pub(super) const MIB: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum DownloadError {
    #[error("{url} refused the credential ({status})")]
    Refused { url: String, status: String },
    #[error("{url} needs a credential, and none was sent there ({status})")]
    Anonymous { url: String, status: String },
    #[error("{0}")]
    NotFound(String),
    #[error("cannot reach {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error("{url} is refused: {cause}")]
    OutOfReach { url: String, cause: AddressRefusal },
    /// The bundle is wrong.
    #[error("{0}")]
    Address(String),
    #[error("the source's Secret is unusable: {0}")]
    Secret(String),
    #[error("{url} is larger than the limit of {} MiB", limit / MIB)]
    TooLarge { url: String, limit: u64 },
    #[error("{url} gave a wrong answer: {cause}")]
    Answer { url: String, cause: String },
    #[error("cannot prepare or store the download: {0}")]
    Local(String),
    /// Of a file or a base that the kustomization `file` names.
    #[error("{file}: {cause}")]
    RemoteBase { file: String, cause: Box<Self> },
}

impl DownloadError {
    /// The reason of the condition `SourceAccessible`.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Refused { .. } | Self::Anonymous { .. } => "CredentialRefused",
            Self::RemoteBase { cause, .. } => cause.reason(),
            Self::NotFound(_) => "ChartNotFound",
            Self::Unreachable { .. } => "ServerUnreachable",
            Self::OutOfReach { .. }
            | Self::Address(_)
            | Self::Secret(_)
            | Self::TooLarge { .. }
            | Self::Answer { .. }
            | Self::Local(_) => "Invalid",
        }
    }

    /// Whether to retry. A Secret is mended, a chart is published and a host is allowed with no change to the bundle.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::RemoteBase { cause, .. } => cause.is_transient(),
            Self::OutOfReach { cause, .. } => *cause == AddressRefusal::Private,
            other => !matches!(other, Self::Address(_) | Self::TooLarge { .. }),
        }
    }

    /// Whether the agent itself refuses to connect.
    pub fn is_out_of_reach(&self) -> bool {
        match self {
            Self::RemoteBase { cause, .. } => cause.is_out_of_reach(),
            other => matches!(other, Self::OutOfReach { .. }),
        }
    }

    pub(super) fn local(cause: impl std::fmt::Display) -> Self {
        Self::Local(cause.to_string())
    }

    pub(super) fn answer(url: &reqwest::Url, cause: impl std::fmt::Display) -> Self {
        Self::Answer { url: shown(url), cause: cause.to_string().chars().take(300).collect() }
    }
}

/// A URL fit for a message. Signed URLs keep their secret in the query.
pub fn shown(url: &Url) -> String {
    let mut url = without_user(url);
    url.set_query(None);
    url.set_fragment(None);
    url.into()
}

pub(super) fn without_user(url: &Url) -> Url {
    let mut url = url.clone();
    // These fail only on a URL that cannot have a user.
    let _ = (url.set_username(""), url.set_password(None));
    url
}
