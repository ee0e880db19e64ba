//! How to get into a source: its credential, whom to trust, and where to connect.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::HeaderValue;

use super::error::DownloadError;
use super::reach::Reach;
use crate::api::bundle_deployment::HelmChartOptions;
use crate::tls::Trust;

/// Has no `Debug`, since it holds a password.
#[derive(Clone, Default)]
pub struct DownloadAccess {
    username: Vec<u8>,
    password: Vec<u8>,
    pub reference: String,
    pub(super) plain_http: bool,
    pub(super) insecure: bool,
    /// PEM, trusted beside the system's roots.
    roots: Vec<u8>,
    proxy_roots: Vec<u8>,
    pub(super) reach: Reach,
}

impl DownloadAccess {
    /// Reads the data of a chart's Secret or of an OCI storage Secret.
    pub fn from_secret(data: &BTreeMap<String, Vec<u8>>) -> Self {
        let first = |keys: &[&str]| {
            keys.iter().filter_map(|key| data.get(*key)).find(|value| !value.is_empty()).cloned().unwrap_or_default()
        };
        // The spellings of Go's `ParseBool`. Anything else leaves the safe setting.
        let is_set = |keys| matches!(first(keys).trim_ascii(), b"1" | b"t" | b"T" | b"true" | b"True" | b"TRUE");
        Self {
            username: first(&["agentUsername", "username"]),
            password: first(&["agentPassword", "password"]),
            reference: String::from_utf8_lossy(&first(&["reference"])).into_owned(),
            // Fleet 0.12 calls it `http`.
            plain_http: is_set(&["basicHTTP", "http"]),
            insecure: is_set(&["insecureSkipTLS", "insecure"]),
            roots: first(&["cacerts"]),
            ..Self::default()
        }
    }

    /// The options alone say whether to verify a chart's server. Their CA counts if the Secret has none.
    pub fn with_chart_options(mut self, options: &HelmChartOptions) -> Result<Self, DownloadError> {
        self.insecure = options.insecure_skip_tls_verify;
        if self.roots.is_empty() {
            self.roots = BASE64_STANDARD
                .decode(options.ca_bundle.trim())
                .map_err(|cause| DownloadError::Address(format!("helmOpCABundle is not base64: {cause}")))?;
        }
        Ok(self)
    }

    /// Also trusts these certificates, as for a proxy that opens TLS.
    #[must_use]
    pub fn with_extra_roots(mut self, pem: &[u8]) -> Self {
        self.proxy_roots.extend(pem.iter().chain(b"\n"));
        self
    }

    #[must_use]
    pub fn within(self, reach: Reach) -> Self {
        Self { reach, ..self }
    }

    pub(super) fn trust(&self) -> Trust {
        let trust = Trust::default().with_system_roots().with_pem(&self.roots).with_pem(&self.proxy_roots);
        trust.accepting_anyone(self.insecure)
    }

    pub(super) fn basic(&self) -> Option<HeaderValue> {
        if self.username.is_empty() && self.password.is_empty() {
            return None;
        }
        authorization("Basic", &BASE64_STANDARD.encode([&self.username[..], b":", &self.password].concat()))
    }
}

pub(super) fn authorization(scheme: &str, credential: &str) -> Option<HeaderValue> {
    let mut header = HeaderValue::try_from(format!("{scheme} {credential}")).ok()?;
    header.set_sensitive(true);
    Some(header)
}
