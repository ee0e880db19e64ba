//! Whose certificates a client accepts.

use std::path::PathBuf;
use std::sync::LazyLock;

use openssl::x509::X509;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

static SYSTEM_ROOTS: LazyLock<Vec<X509>> = LazyLock::new(|| parse(rustls_native_certs::load_native_certs().certs));

/// By default, nobody is trusted. What is no certificate is passed over, as Go does: the others may be enough.
#[derive(Clone, Debug, Default)]
pub struct Trust {
    given: Vec<X509>,
    file: Option<PathBuf>,
    has_system_roots: bool,
    pub(super) accepts_anyone: bool,
}

impl Trust {
    pub fn with_system_roots(self) -> Self {
        Self { has_system_roots: true, ..self }
    }

    pub fn with_der(mut self, roots: &[Vec<u8>]) -> Self {
        self.given.extend(parse(roots));
        self
    }

    pub fn with_pem(mut self, roots: &[u8]) -> Self {
        self.given.extend(parse_pem(roots));
        self
    }

    /// The file is read for each connection, since a cluster's CA may be rotated. If it has roots, they replace the given.
    pub fn with_file(self, file: Option<PathBuf>) -> Self {
        Self { file, ..self }
    }

    /// Turns verification off, or on again.
    pub fn accepting_anyone(self, accepts_anyone: bool) -> Self {
        Self { accepts_anyone, ..self }
    }

    pub(super) fn given_roots(&self) -> Vec<X509> {
        let current = self.file.as_ref().and_then(|file| std::fs::read(file).ok()).map(|pem| parse_pem(&pem));
        current.filter(|roots| !roots.is_empty()).unwrap_or_else(|| self.given.clone())
    }

    /// Reads the disk at its first call.
    pub(super) fn system_roots(&self) -> Option<&'static [X509]> {
        self.has_system_roots.then(|| SYSTEM_ROOTS.as_slice())
    }
}

fn parse(roots: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<X509> {
    roots.into_iter().filter_map(|der| X509::from_der(der.as_ref()).ok()).collect()
}

fn parse_pem(text: &[u8]) -> Vec<X509> {
    parse(CertificateDer::pem_slice_iter(text).flatten())
}
