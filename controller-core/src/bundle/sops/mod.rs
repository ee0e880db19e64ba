//! Decrypts the files that sops has encrypted with age. It comes before overlays, kustomize and Helm.

mod cipher;
mod ciphertext;
mod file;
mod go_regex;
mod keys;
mod lines;
mod metadata;
mod tree;
mod usage;

#[cfg(test)]
mod tests;

use serde_json::{Map, Value};

pub use self::ciphertext::refuse_ciphertext;
use self::file::EncryptedFile;
pub use self::keys::DecryptionKeys;
use self::usage::{FileUsage, Usage};
use super::error::BundleError;
use super::files::Files;
use super::redact::Redactor;
use super::values::{merge_values, parse_values};
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::yaml::{self, Budget};

/// A bundle's files, with the encrypted ones set apart.
pub struct Scanned {
    plain: Files,
    encrypted: Vec<(FileUsage, EncryptedFile)>,
}

/// It has no `Debug`, since it holds the plain text.
pub struct Decrypted {
    pub files: Files,
    /// From `values.sops.yaml`. They go over the inline values, and under `valuesFrom`.
    pub values: Map<String, Value>,
    pub redactor: Redactor,
}

/// Finds the encrypted files, and parses only those that hold a piece of ciphertext.
///
/// One that this deployment does not use is dropped: another cluster's overlay may have another cluster's key.
pub fn scan(mut files: Files, deployment: &BundleDeployment) -> Result<Scanned, BundleError> {
    let has_marker = |data| yaml::text(data).is_ok_and(|text| text.contains(cipher::MARKER));
    let candidates = files.iter().filter(|(name, data)| name.ends_with(usage::VALUES) || has_marker(data));
    let names: Vec<String> = candidates.map(|(name, _)| name.clone()).collect();
    let mut encrypted = Vec::new();
    if !names.is_empty() {
        let (usage, mut budget) = (Usage::of(&files, &deployment.spec.options), Budget::default());
        for name in names {
            let Some(data) = files.get(&name) else { continue };
            let role = usage.role(&name);
            match (role, EncryptedFile::read(&name, data, role, &mut budget)) {
                (Some(FileUsage::Values), Ok(None)) => return Err(BundleError::NotEncrypted { file: name }),
                (_, Ok(None)) => continue,
                (None, _) => {}
                (Some(role), Ok(Some(file))) => encrypted.push((role, file)),
                (Some(_), Err(error)) => return Err(error),
            }
            files.remove(&name);
        }
    }
    // The bundle's own values win over those in its chart's folder.
    encrypted.sort_by_key(|(_, file)| file.name() == usage::VALUES);
    Ok(Scanned { plain: files, encrypted })
}

impl Scanned {
    pub fn needs_keys(&self) -> bool {
        !self.encrypted.is_empty()
    }

    pub fn decrypt(self, keys: &DecryptionKeys) -> Result<Decrypted, BundleError> {
        let mut decrypted = Decrypted { files: self.plain, values: Map::new(), redactor: Redactor::default() };
        for (role, file) in self.encrypted {
            let name = file.name().to_owned();
            let plain = file.decrypt(keys, &mut decrypted.redactor)?;
            if role != FileUsage::Literal {
                decrypted.redactor.mark_secret_inputs();
            }
            if role == FileUsage::Values {
                merge_values(&mut decrypted.values, parse_values(&plain, &name)?);
            } else {
                decrypted.files.insert(name, plain);
            }
        }
        Ok(decrypted)
    }
}
