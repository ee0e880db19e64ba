//! The client certificate of a kubeconfig.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::Config;
use kube::client::ConfigExt;
use rustls::client::ResolvesClientCert;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use secrecy::ExposeSecret;
use tower::BoxError;

use crate::tls;

pub fn client_certificate(config: &Config) -> Result<Arc<dyn ResolvesClientCert>, BoxError> {
    // kube would refuse X.509 v1, which `openssl x509 -req` makes.
    if let Some(certified) = written_in(config) {
        return Ok(Arc::new(SingleCertAndKey::from(certified)));
    }
    // kube runs a credential plugin, or says what is wrong. It needs a default provider, which may be there already.
    let _ = tls::provider().install_default();
    let mut config = config.clone();
    (config.root_cert, config.root_cert_file) = (Some(Vec::new()), None);
    Ok(config.rustls_client_config()?.client_auth_cert_resolver)
}

fn written_in(config: &Config) -> Option<CertifiedKey> {
    let user = &config.auth_info;
    let read = |data: Option<&str>, file: Option<&String>| match data {
        Some(data) => BASE64_STANDARD.decode(data).ok(),
        None => std::fs::read(file?).ok(),
    };
    let chain = read(user.client_certificate_data.as_deref(), user.client_certificate.as_ref())?;
    let chain: Vec<_> = CertificateDer::pem_slice_iter(&chain).collect::<Result<_, _>>().ok()?;
    let key = read(user.client_key_data.as_ref().map(ExposeSecret::expose_secret), user.client_key.as_ref())?;
    let key = tls::provider().key_provider.load_private_key(PrivateKeyDer::from_pem_slice(&key).ok()?).ok()?;
    (!chain.is_empty()).then(|| CertifiedKey::new(chain, key))
}
