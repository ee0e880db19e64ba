//! A hash that a download must have.

use std::fs::File;
use std::io;
use std::path::Path;

use sha2::digest::DynDigest;

pub struct Checksum {
    hasher: Box<dyn DynDigest + Send + Sync>,
    expected: String,
}

impl Checksum {
    /// Reads `<algorithm>:<hex>`.
    pub fn parse(text: &str) -> Option<Self> {
        let (algorithm, expected) = text.split_once(':')?;
        let hasher: Box<dyn DynDigest + Send + Sync> = match algorithm.to_ascii_lowercase().as_str() {
            "md5" => Box::new(md5::Md5::default()),
            "sha1" => Box::new(sha1::Sha1::default()),
            "sha256" => Box::new(sha2::Sha256::default()),
            "sha512" => Box::new(sha2::Sha512::default()),
            _ => return None,
        };
        let whole = hex::decode(expected).ok()?.len() == hasher.output_size();
        whole.then(|| Self { hasher, expected: expected.to_ascii_lowercase() })
    }

    /// The name of a Content is `s-` and the start of its hash.
    pub fn of_content(name: &str) -> Self {
        let expected = name.strip_prefix("s-").filter(|start| start.len() == 61).unwrap_or(name).to_owned();
        Self { hasher: Box::new(sha2::Sha256::default()), expected }
    }

    pub fn expected(&self) -> &str {
        &self.expected
    }

    pub fn verify_file(&mut self, path: &Path) -> Result<(), String> {
        self.hasher.reset();
        let copied = File::open(path).and_then(|mut file| io::copy(&mut file, self));
        copied.map_err(|cause| format!("its copy cannot be read: {cause}")).and_then(|_| self.verify())
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.hasher.update(bytes);
    }

    pub fn verify(&mut self) -> Result<(), String> {
        let actual = hex::encode(self.hasher.finalize_reset());
        if actual.starts_with(&self.expected) {
            Ok(())
        } else {
            Err(format!("its digest is {actual}, but should be {}", self.expected))
        }
    }
}

impl io::Write for Checksum {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
