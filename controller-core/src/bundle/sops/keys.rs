//! Private age keys.

use std::collections::BTreeMap;
use std::fmt;

use crate::api::yaml;
use crate::bundle::error::BundleError;

enum Identity {
    X25519(age::x25519::Identity),
    PostQuantum(Box<age::pq::Identity>),
}

/// By their public keys.
#[derive(Default)]
pub struct DecryptionKeys(BTreeMap<String, Identity>);

impl fmt::Debug for DecryptionKeys {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Keys({})", self.0.len())
    }
}

impl DecryptionKeys {
    /// Adds the keys in a file of `age-keygen`. The good ones are added even if it reports a bad line.
    pub fn add(&mut self, file: &[u8], origin: &str) -> Result<(), BundleError> {
        let text = yaml::text(file).map_err(|cause| BundleError::yaml(origin, cause))?;
        let mut outcome = Ok(());
        for (index, line) in text.lines().map(|line| line.trim_start_matches('\u{FEFF}').trim()).enumerate() {
            // A person's file may also name a hardware token, which only a plugin can use.
            if line.is_empty() || line.starts_with('#') || line.starts_with("AGE-PLUGIN-") {
                continue;
            }
            if let Ok(key) = line.parse::<age::x25519::Identity>() {
                self.0.insert(key.to_public().to_string(), Identity::X25519(key));
            } else if let Ok(key) = line.parse::<age::pq::Identity>() {
                self.0.insert(key.to_public().to_string(), Identity::PostQuantum(Box::new(key)));
            } else if outcome.is_ok() {
                outcome = Err(BundleError::BadKey { origin: origin.into(), line: index + 1 });
            }
        }
        outcome
    }

    pub(super) fn has(&self, recipient: &str) -> bool {
        self.0.contains_key(recipient)
    }

    pub(super) fn open(&self, recipient: &str, armored: &str) -> Option<Vec<u8>> {
        match self.0.get(recipient)? {
            Identity::X25519(key) => age::decrypt(key, armored.as_bytes()).ok(),
            Identity::PostQuantum(key) => age::decrypt(&**key, armored.as_bytes()).ok(),
        }
    }
}
