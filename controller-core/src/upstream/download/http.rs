//! GET with deadlines, and redirects that leave the credential behind.

use std::error::Error;
use std::time::Duration;

use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION};
use reqwest::{Client, ClientBuilder, Proxy, Response, StatusCode, Url, redirect};

use super::access::DownloadAccess;
use super::error::{DownloadError, shown, without_user};
use super::link_local;
use crate::cluster::proxy;
use crate::tls;

const CONNECT_DEADLINE: Duration = Duration::from_secs(15);
const STALL_DEADLINE: Duration = Duration::from_secs(30);
const REDIRECT_LIMIT: usize = 10;

/// Takes its proxies from `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`.
pub struct Http {
    client: Client,
    refuses_link_local: bool,
}

pub struct HttpResponse {
    pub response: Response,
    /// The last request carried a credential.
    authorized: bool,
}

impl Http {
    pub async fn new(access: &DownloadAccess) -> Result<Self, DownloadError> {
        Ok(Self { client: Self::client(Client::builder(), access).await?, refuses_link_local: false })
    }

    /// For a kustomization, which can put any answer into an object that its author can read.
    pub async fn for_remote_bases(access: &DownloadAccess) -> Result<Self, DownloadError> {
        let mut headers = HeaderMap::new();
        headers.insert("git-protocol", HeaderValue::from_static("version=2"));
        let builder = Client::builder().default_headers(headers).dns_resolver(link_local::Resolver);
        Ok(Self { client: Self::client(builder, access).await?, refuses_link_local: true })
    }

    async fn client(builder: ClientBuilder, access: &DownloadAccess) -> Result<Client, DownloadError> {
        let tls = tls::client_config(access.trust()).map_err(DownloadError::local)?;
        builder
            .tls_backend_preconfigured(tls)
            .user_agent(concat!("mooring/", env!("CARGO_PKG_VERSION")))
            .proxy(Proxy::custom(|url| proxy::from_environment(url.scheme(), url.host_str()?, url.port())))
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_DEADLINE)
            .read_timeout(STALL_DEADLINE)
            .build()
            .map_err(|cause| DownloadError::Local(root_cause(cause)))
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
            if self.refuses_link_local && link_local::is_named_by(&url) {
                return Err(DownloadError::Address(format!("{} is refused: {}", shown(&url), link_local::REFUSAL)));
            }
            let request = match credential.filter(|_| shares_credentials(first, &url)) {
                Some(credential) => self.client.get(without_user(&url)).header(AUTHORIZATION, credential),
                None => self.client.get(url.clone()),
            };
            let request = request.headers(headers.clone()).build().map_err(|cause| unreachable(&url, cause))?;
            let authorized = request.headers().contains_key(AUTHORIZATION);
            let response = self.client.execute(request).await.map_err(|cause| unreachable(&url, cause))?;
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
        let sent = self.client.post(url.clone()).header(CONTENT_TYPE, content_type).body(body).send().await;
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
pub async fn client(access: &DownloadAccess) -> Result<Client, DownloadError> {
    Http::client(Client::builder(), access).await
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
    let cause = if cause.is_timeout() { "it did not answer in time".into() } else { root_cause(cause) };
    DownloadError::Unreachable { url: shown(url), cause }
}

pub fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}
