//! A file's `sops` block: whom it is encrypted for, and which of its values.

use regex::Regex;
use serde_json::Value;

use super::go_regex::{self, PatternError};
use super::keys::DecryptionKeys;
use crate::api::object::Object;
use crate::bundle::error::{BundleError, shown};

const OTHER_KEYS: [(&str, &str); 6] = [
    ("pgp", "PGP"),
    ("kms", "AWS KMS"),
    ("gcp_kms", "GCP KMS"),
    ("hckms", "Huawei Cloud KMS"),
    ("azure_kv", "Azure Key Vault"),
    ("hc_vault", "Vault"),
];

pub struct Metadata {
    pub mac: String,
    pub last_modified: String,
    pub mac_only_encrypted: bool,
    /// Each age recipient, with the data key as encrypted for it.
    recipients: Vec<(String, String)>,
    block: Value,
}

/// Which values are encrypted. A key that matches decides for everything below it.
pub enum Selection {
    Suffix {
        suffix: String,
        encrypts: bool,
    },
    Regex {
        /// sops takes a pattern that does not compile to match no key.
        regex: Option<Regex>,
        encrypts: bool,
    },
    /// Comments chose, or a pattern that is too large to run. Each value shows by its form what was chosen.
    ByForm,
}

impl Metadata {
    pub fn read(file: &str, block: Value) -> Result<Self, BundleError> {
        let unsupported = |keys: String| BundleError::UnsupportedKeys { file: file.into(), keys };
        let group = match block.items("/key_groups") {
            [] => &block,
            [only] => only,
            _ => return Err(unsupported("several key groups".into())),
        };
        let entry = |each: &Value| (each.text("/recipient").trim().to_owned(), each.text("/enc").to_owned());
        let (recipients, foreign): (Vec<_>, Vec<_>) =
            group.items("/age").iter().map(entry).partition(|(recipient, _)| {
                // What precedes the last `1` of a Bech32 string names its type.
                matches!(recipient.rsplit_once('1'), Some(("age" | "age1pq", _)))
            });
        if recipients.is_empty() {
            let used = OTHER_KEYS.iter().filter(|(key, _)| !group.items(&format!("/{key}")).is_empty());
            let kinds: Vec<&str> =
                used.map(|(_, kind)| *kind).chain(foreign.first().map(|_| "SSH or plugin")).collect();
            if kinds.is_empty() {
                return Err(BundleError::altered(file, "its sops block names no key"));
            }
            return Err(unsupported(format!("only {} keys", kinds.join(" and "))));
        }
        Ok(Self {
            mac: block.text("/mac").into(),
            last_modified: block.text("/lastmodified").into(),
            mac_only_encrypted: block["mac_only_encrypted"] == true || block["mac_only_encrypted"] == "true",
            recipients,
            block,
        })
    }

    pub fn data_key(&self, file: &str, keys: &DecryptionKeys) -> Result<Vec<u8>, BundleError> {
        let mut ours = self.recipients.iter().filter(|(recipient, _)| keys.has(recipient)).peekable();
        if ours.peek().is_none() {
            let recipients: Vec<&str> = self.recipients.iter().map(|(recipient, _)| recipient.as_str()).collect();
            return Err(BundleError::MissingKey { file: file.into(), recipients: shown(&recipients.join(", ")) });
        }
        ours.find_map(|(recipient, armored)| keys.open(recipient, armored))
            .ok_or_else(|| BundleError::altered(file, "its data key is damaged"))
    }

    pub fn selection(&self) -> Selection {
        let option = |name: &str| self.block[name].as_str().filter(|text| !text.is_empty());
        if option("encrypted_comment_regex").or(option("unencrypted_comment_regex")).is_some() {
            return Selection::ByForm;
        }
        for (prefix, encrypts) in [("encrypted", true), ("unencrypted", false)] {
            if let Some(pattern) = option(&format!("{prefix}_regex")) {
                return match go_regex::compile(pattern) {
                    Err(PatternError::TooLarge) => Selection::ByForm,
                    regex => Selection::Regex { regex: regex.ok(), encrypts },
                };
            }
            if let Some(suffix) = option(&format!("{prefix}_suffix")) {
                return Selection::Suffix { suffix: suffix.into(), encrypts };
            }
        }
        Selection::Suffix { suffix: "_unencrypted".into(), encrypts: false }
    }
}

impl Selection {
    pub fn matches(&self, key: &str) -> bool {
        match self {
            Self::Suffix { suffix, .. } => key.ends_with(suffix),
            Self::Regex { regex, .. } => regex.as_ref().is_some_and(|regex| regex.is_match(key)),
            Self::ByForm => false,
        }
    }

    /// Whether a value must be encrypted, given whether a key above it matches.
    pub fn encrypts(&self, is_matched: bool) -> Option<bool> {
        match self {
            Self::Suffix { encrypts, .. } | Self::Regex { encrypts, .. } => Some(is_matched == *encrypts),
            Self::ByForm => None,
        }
    }
}
