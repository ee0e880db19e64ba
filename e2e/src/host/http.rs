//! HTTP clients.

use std::sync::Arc;

use ureq::config::ConfigBuilder;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

use super::Port;
use crate::wait::PATIENCE;

/// It uses the agent's provider: a second one would, in a build of the whole workspace, end up in the agent too.
pub fn client_trusting(roots: RootCerts) -> ConfigBuilder<AgentScope> {
    #[allow(deprecated, reason = "it lacks post-quantum algorithms, which loopback and public downloads do not need")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider).root_certs(roots);
    ureq::Agent::config_builder().tls_config(tls.build())
}

/// The status code and the body, from a server on loopback.
pub fn fetch(port: &Port, path: &str) -> Option<(u16, String)> {
    let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).timeout_global(Some(PATIENCE));
    let response = config.build().new_agent().get(format!("http://{port}{path}")).call().ok()?;
    Some((response.status().as_u16(), response.into_body().read_to_string().ok()?))
}
