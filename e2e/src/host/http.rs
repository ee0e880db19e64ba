//! The one place where an HTTP client gets its TLS.

use std::sync::Arc;

use ureq::config::ConfigBuilder;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

/// It uses the agent's provider: a second one would, in a build of the whole workspace, end up in the agent too.
pub fn client_trusting(roots: RootCerts) -> ConfigBuilder<AgentScope> {
    #[allow(deprecated, reason = "it lacks post-quantum algorithms, which loopback and public downloads do not need")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider).root_certs(roots);
    ureq::Agent::config_builder().tls_config(tls.build())
}
