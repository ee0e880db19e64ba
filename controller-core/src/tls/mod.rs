//! The TLS configuration of every client: to clusters, proxies, sources and the receivers of notifications.
//!
//! rustls speaks the protocol, and OpenSSL judges certificates. rustls' own verifier refuses many that Go accepts, and
//! `native-tls` cannot trust an intermediate CA, as Go does.

mod p521;
#[cfg(test)]
pub(crate) mod tests;
mod trust;
mod verifier;

use std::sync::Arc;

use rustls::ClientConfig;
use rustls::crypto::CryptoProvider;

pub use self::trust::Trust;
use self::verifier::Verifier;

pub fn provider() -> CryptoProvider {
    #[allow(deprecated, reason = "ring is the one provider in this program")]
    let mut provider = rustls::crypto::ring::default_provider();
    provider.kx_groups.push(&p521::Group);
    provider
}

/// It shows no client certificate.
pub fn client_config(trust: Trust) -> Result<ClientConfig, rustls::Error> {
    Ok(ClientConfig::builder_with_provider(Arc::new(provider()))
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier(trust)))
        .with_no_client_auth())
}
