//! GET with deadlines, and redirects that leave the credential behind.

use std::collections::HashMap;
use std::error::Error;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION};
use reqwest::{Client, ClientBuilder, Proxy, Response, StatusCode, Url, redirect};
use rustls::ClientConfig;
use url::Origin;

use super::access::DownloadAccess;
use super::error::{DownloadError, shown, without_user};
use super::reach::{AddressRefusal, Reach};
use crate::cluster::proxy;
use crate::tls;

const CONNECT_DEADLINE: Duration = Duration::from_secs(15);
const STALL_DEADLINE: Duration = Duration::from_secs(30);
const REDIRECT_LIMIT: usize = 10;

/// Takes its proxies from `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`.
pub struct Http {
    tls: ClientConfig,
    reach: Reach,
    headers: HeaderMap,
    /// One for each server, since its port and its proxy decide which addresses may be connected to.
    clients: Mutex<HashMap<Origin, Client>>,
}

pub struct HttpResponse {
    pub response: Response,
    /// The last request carried a credential.
    authorized: bool,
}

impl Http {
    pub fn new(access: &DownloadAccess) -> Result<Self, DownloadError> {
        let tls = tls::client_config(access.trust()).map_err(DownloadError::local)?;
        Ok(Self { tls, reach: access.reach.clone(), headers: HeaderMap::new(), clients: Mutex::default() })
    }

    pub fn for_remote_bases(access: &DownloadAccess) -> Result<Self, DownloadError> {
        let mut http = Self::new(access)?;
        http.headers.insert("git-protocol", HeaderValue::from_static("version=2"));
        Ok(http)
    }

    /// Refuses a URL that is out of reach, or leaves that to the client's resolver.
    async fn client_for(&self, url: &Url) -> Result<Client, DownloadError> {
        if let Some(client) = self.clients.lock().get(&url.origin()) {
            return Ok(client.clone());
        }
        let proxy = proxy_for(url);
        let admitted = self.reach.admit_url(url, proxy.is_some()).await;
        admitted.map_err(|cause| DownloadError::OutOfReach { url: shown(url), cause })?;
        let builder = Client::builder().default_headers(self.headers.clone());
        let client = build(builder.dns_resolver(self.reach.resolver_for(url, proxy)), self.tls.clone())?;
        self.clients.lock().insert(url.origin(), client.clone());
        Ok(client)
    }

    pub async fn get(
        &self,
        first: &Url,
        credential: Option<&HeaderValue>,
        accept: &'static str,
    ) -> Result<HttpResponse, DownloadError> {
        self.get_with(first, credential, &accepting(accept)).await
    }

    /// The answer at the end of the redirects, whatever its status. With no `credential`, one in the URL is used.
    pub async fn get_with(
        &self,
        first: &Url,
        credential: Option<&HeaderValue>,
        headers: &HeaderMap,
    ) -> Result<HttpResponse, DownloadError> {
        let mut url = first.clone();
        for _ in 0..=REDIRECT_LIMIT {
            if !matches!(url.scheme(), "http" | "https") {
                return Err(DownloadError::answer(first, format!("it leads to a URL of the scheme {}", url.scheme())));
            }
            let (client, is_at_home) = (self.client_for(&url).await?, shares_credentials(first, &url));
            if is_at_home && url == without_user(&url) {
                // These fail only on a URL that cannot have a user.
                let _ = (url.set_username(first.username()), url.set_password(first.password()));
            }
            let request = match credential.filter(|_| is_at_home) {
                Some(credential) => client.get(without_user(&url)).header(AUTHORIZATION, credential),
                None => client.get(url.clone()),
            };
            let request = request.headers(headers.clone()).build().map_err(|cause| unreachable(&url, cause))?;
            let authorized = request.headers().contains_key(AUTHORIZATION);
            let response = client.execute(request).await.map_err(|cause| unreachable(&url, cause))?;
            match response.headers().get(LOCATION).filter(|_| response.status().is_redirection()) {
                None => return Ok(HttpResponse { response, authorized }),
                Some(location) => {
                    let next = url.join(&String::from_utf8_lossy(location.as_bytes()));
                    url = next.map_err(|cause| DownloadError::answer(&url, format!("a bad redirect: {cause}")))?;
                }
            }
        }
        Err(DownloadError::answer(first, format!("more than {REDIRECT_LIMIT} redirects")))
    }

    /// To a server that has just answered a GET, so no redirect is followed.
    pub async fn post(&self, url: &Url, content_type: &str, body: String) -> Result<HttpResponse, DownloadError> {
        let sent =
            self.client_for(url).await?.post(url.clone()).header(CONTENT_TYPE, content_type).body(body).send().await;
        Ok(HttpResponse {
            response: sent.map_err(|cause| unreachable(url, cause))?,
            authorized: !url.username().is_empty(),
        })
    }
}

pub fn accepting(types: &'static str) -> HeaderMap {
    HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(types))])
}

/// The same trust, proxies and deadlines, for a request that is no download. It follows no redirect.
pub fn client(access: &DownloadAccess) -> Result<Client, DownloadError> {
    build(Client::builder(), Http::new(access)?.tls)
}

fn build(builder: ClientBuilder, tls: ClientConfig) -> Result<Client, DownloadError> {
    builder
        .tls_backend_preconfigured(tls)
        .user_agent(concat!("mooring/", env!("CARGO_PKG_VERSION")))
        .proxy(Proxy::custom(proxy_for))
        .redirect(redirect::Policy::none())
        // What is stored must be what was sent, for ranges and checksums to hold.
        .no_gzip()
        .connect_timeout(CONNECT_DEADLINE)
        .read_timeout(STALL_DEADLINE)
        .build()
        .map_err(|cause| DownloadError::Local(root_cause(cause)))
}

fn proxy_for(url: &Url) -> Option<Url> {
    Url::parse(&proxy::from_environment(url.scheme(), url.host_str()?, url.port())?).ok()
}

impl HttpResponse {
    /// The response, if it is 200. The body of any other is never quoted: it may echo the credential.
    pub fn success(self) -> Result<Response, DownloadError> {
        let code = self.response.status();
        let (url, status) = (shown(self.response.url()), code.to_string());
        Err(match code {
            StatusCode::OK => return Ok(self.response),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN if self.authorized => {
                DownloadError::Refused { url, status }
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => DownloadError::Anonymous { url, status },
            StatusCode::NOT_FOUND | StatusCode::GONE => {
                DownloadError::NotFound(format!("{url} does not exist ({status})"))
            }
            _ if code.is_server_error() || matches!(code.as_u16(), 407 | 408 | 429) => {
                DownloadError::Unreachable { url, cause: status }
            }
            _ => DownloadError::Answer { url, cause: status },
        })
    }
}

/// The same origin, or the same host moving from plain HTTP to TLS.
pub fn shares_credentials(owner: &Url, other: &Url) -> bool {
    let upgraded = (owner.scheme(), other.scheme(), owner.port(), other.port()) == ("http", "https", None, None);
    owner.origin() == other.origin() || (upgraded && owner.host() == other.host())
}

/// The text is not quoted in an error: in what is no URL, a password cannot be found and hidden.
pub fn parse_url(text: &str, what: &str) -> Result<Url, DownloadError> {
    let refusal =
        |cause: &str| DownloadError::Address(format!("{what} must be an http://, https:// or oci:// URL: {cause}"));
    let url = Url::parse(text.trim()).map_err(|cause| refusal(&cause.to_string()))?;
    if !matches!(url.scheme(), "http" | "https" | "oci") {
        return Err(refusal("it has another scheme"));
    }
    if url.host_str().is_none_or(str::is_empty) {
        return Err(refusal("it has no host"));
    }
    Ok(url)
}

pub fn unreachable(url: &Url, cause: reqwest::Error) -> DownloadError {
    let mut chain = std::iter::successors(cause.source(), |error| (*error).source());
    if let Some(refusal) = chain.find_map(<dyn Error>::downcast_ref::<AddressRefusal>) {
        return DownloadError::OutOfReach { url: shown(url), cause: *refusal };
    }
    let cause = if cause.is_timeout() { "it did not answer in time".into() } else { root_cause(cause) };
    DownloadError::Unreachable { url: shown(url), cause }
}

pub fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}
