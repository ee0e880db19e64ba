//! The ways in which a bundle can be wrong. Trying again helps with none of them, unless a missing key has arrived.

use crate::api::yaml::YamlError;

/// Names files, keys and paths, but never a value: any file may be a Secret.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum BundleError {
    #[error("content {name} cannot be decoded: {cause}")]
    Content { name: String, cause: String },
    #[error("content {name} does not match its hash: it has {found}, not {expected}")]
    Hash { name: String, found: String, expected: String },
    #[error("{file} cannot be unpacked: {cause}")]
    Unpack { file: String, cause: String },
    #[error("the file name {name} is refused: {cause}")]
    Name { name: String, cause: &'static str },
    #[error("{file} takes the bundle past the limit of 100 MiB unpacked")]
    TooLarge { file: String },
    #[error("{file} takes the bundle past the limit of 10,000 files")]
    TooManyFiles { file: String },
    #[error("{file} takes the bundle past the limit of 10,000 objects")]
    TooManyObjects { file: String },
    #[error("{file}: {cause}")]
    Yaml { file: String, cause: YamlError },
    #[error("{file}: the document at line {line} {cause}")]
    Manifest { file: String, line: usize, cause: String },
    #[error("{file} cannot be applied: {cause}")]
    Patch { file: String, cause: String },
    #[error("{file}: {field} entry {entry} is refused: {cause}")]
    Reference { file: String, field: String, entry: String, cause: &'static str },
    #[error("{file}: {cause}")]
    Invalid { file: String, cause: String },
    #[error("{file} is encrypted, and there is no age key for {recipients}")]
    MissingKey { file: String, recipients: String },
    #[error("{origin}: line {line} is not a private age key, which starts with AGE-SECRET-KEY-")]
    BadKey { origin: String, line: usize },
    #[error("{file} is encrypted with {keys}, which Mooring cannot use; encrypt it for an age key")]
    UnsupportedKeys { file: String, keys: String },
    #[error("{file} cannot be decrypted, and may have been altered since sops wrote it: {cause}")]
    Altered { file: String, cause: &'static str },
    #[error("{origin} has ENC[...] values, but no sops block that decrypts them; ciphertext is not applied")]
    Ciphertext { origin: String },
    #[error("{file} is not encrypted; encrypt it with sops, and change the secrets that were committed in plain text")]
    NotEncrypted { file: String },
    #[error("{object}: references to repeated env names take the bundle past the limit of 4 MiB of expanded text")]
    EnvTooLarge { object: String },
}

impl BundleError {
    pub(super) fn yaml(file: &str, cause: impl Into<YamlError>) -> Self {
        Self::Yaml { file: file.into(), cause: cause.into() }
    }

    pub(super) fn invalid(file: &str, cause: impl Into<String>) -> Self {
        Self::Invalid { file: file.into(), cause: cause.into() }
    }

    pub(super) fn altered(file: &str, cause: &'static str) -> Self {
        Self::Altered { file: file.into(), cause }
    }

    /// A URL is shown without its password and query.
    pub(super) fn reference(file: &str, field: &str, entry: &str, cause: &'static str) -> Self {
        let entry = entry.split(['?', '\n']).next().unwrap_or_default();
        let without_login = entry.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1)));
        let entry = without_login.map_or_else(|| shown(entry), |(scheme, rest)| shown(&format!("{scheme}://{rest}")));
        Self::Reference { file: file.into(), field: field.into(), entry, cause }
    }
}

/// Unchecked text for a message: quoted, escaped, and cut in the middle if it is long.
pub(super) fn shown(text: &str) -> String {
    const KEPT: usize = 100;
    if text.len() <= 2 * KEPT {
        return format!("{text:?}");
    }
    let (start, end) = (text.floor_char_boundary(KEPT), text.ceil_char_boundary(text.len() - KEPT));
    format!("{:?}", format!("{}…{}", &text[..start], &text[end..]))
}
