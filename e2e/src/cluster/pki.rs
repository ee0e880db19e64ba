//! Certificates for a server on loopback.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, PKCS_ECDSA_P256_SHA256};

use crate::machine::{API_ADDRESS, MANAGER_NAME};

/// A new authority and one certificate of it, all as PEM. It is for loopback, also as the real node calls that.
pub struct Pki {
    pub ca: String,
    pub certificate: String,
    pub key: String,
}

impl Pki {
    pub fn generate() -> Self {
        Self::try_generate().expect("certificates are generated")
    }

    fn try_generate() -> Result<Self, rcgen::Error> {
        // The usual curve. The default here, P-384, makes each handshake of a Go program many times dearer.
        let new_key = || KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256);
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "Mooring test authority");
        let authority = CertifiedIssuer::self_signed(authority, new_key()?)?;
        let key = new_key()?;
        let names = ["127.0.0.1", "localhost", API_ADDRESS, MANAGER_NAME].map(str::to_owned);
        let server = CertificateParams::new(names)?.signed_by(&key, &authority)?;
        Ok(Self { ca: authority.pem(), certificate: server.pem(), key: key.serialize_pem() })
    }
}
