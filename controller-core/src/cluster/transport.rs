//! The HTTP stack under a client: TLS, proxy, HTTP/2 with pings, the rate limit and deadlines.
//!
//! kube's own stack speaks only HTTP/1.1, which costs a connection for each watch and has no pings, and it checks a
//! proxy's certificate against the cluster's CA. Its layers for URL and credentials are used.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use http::{HeaderValue, Request, Response, StatusCode, Uri, header};
use hyper::body::Body as _;
use hyper::rt::{Read, Write};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use tokio::time::timeout;
use tower::{BoxError, Service, ServiceBuilder, ServiceExt};
use tower_http::decompression::Decompression;

use super::kubeconfig::{Target, public_trust};
use super::{answer, busy, identity};
use crate::metrics::METRICS;
use crate::tls;

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// Until the answer's headers. Longer than a webhook may take.
const ANSWER_LIMIT: Duration = Duration::from_secs(35);
/// In bytes a second. A large request gets the time that it needs at this rate.
const THINNEST_LINK: u64 = 4 << 10;
/// A link that hangs without closing is noticed within two of these.
const PING: Duration = Duration::from_secs(15);
const USER_AGENT: HeaderValue = HeaderValue::from_static(concat!("mooring/", env!("CARGO_PKG_VERSION")));

pub struct Transport {
    pub target: Target,
    cluster: &'static str,
    /// tower's rate limit has no bursts, and cannot be shared between connections.
    limiter: Arc<DefaultDirectRateLimiter>,
}

impl Transport {
    pub fn new(mut target: Target, cluster: &'static str, per_second: NonZeroU32) -> Self {
        target.config.headers.push((header::USER_AGENT, USER_AGENT));
        let quota = Quota::per_second(per_second).allow_burst(per_second.saturating_add(per_second.get()));
        Self { target, cluster, limiter: Arc::new(RateLimiter::direct(quota)) }
    }

    /// A client with connections of its own.
    pub fn connect(&self) -> Result<kube::Client, BoxError> {
        let config = &self.target.config;
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(PING));
        let Some(proxy) = &config.proxy_url else { return self.over(tcp) };
        let proxy = Matcher::builder().all(proxy.to_string()).build().intercept(&config.cluster_url);
        let proxy = proxy.filter(|proxy| matches!(proxy.uri().scheme_str(), Some("http" | "https")));
        let proxy = proxy.ok_or("the proxy's URL must start with http:// or https://")?;
        let tls = tls::client_config(public_trust())?;
        let to_proxy =
            HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().wrap_connector(tcp);
        let tunnel = Tunnel::new(proxy.uri().clone(), to_proxy);
        self.over(match proxy.basic_auth() {
            Some(credentials) => tunnel.with_auth(credentials.clone()),
            None => tunnel,
        })
    }

    fn over<C>(&self, connector: C) -> Result<kube::Client, BoxError>
    where
        C: Service<Uri> + Clone + Send + Sync + 'static,
        C::Response: Connection + Read + Write + Send + Unpin + 'static,
        C::Future: Send + 'static,
        C::Error: Into<BoxError>,
    {
        let config = &self.target.config;
        let mut tls = tls::client_config(self.target.trust())?;
        tls.client_auth_cert_resolver = identity::client_certificate(config)?;
        let mut tls = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
        if let Some(name) = &config.tls_server_name {
            tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.clone().try_into()?));
        }
        let connector =
            tower::timeout::Timeout::new(tls.enable_all_versions().wrap_connector(connector), CONNECT_LIMIT);
        let connector = connector.map_future(Box::pin);
        let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .http2_keep_alive_interval(PING)
            .http2_keep_alive_timeout(PING)
            .http2_keep_alive_while_idle(true)
            .build::<_, Body>(connector);
        let http = Decompression::new(http).gzip(self.target.compresses).boxed_clone();
        let (limiter, cluster) = (self.limiter.clone(), self.cluster);
        let send_once = move |request: Request<Body>| {
            let (http, limiter) = (http.clone(), limiter.clone());
            async move {
                let (method, uri) = (request.method().clone(), request.uri().clone());
                // A backlog of work must not cost the lease.
                if !uri.path().ends_with("/leases/fleet-agent") {
                    limiter.until_ready().await;
                }
                let limit = ANSWER_LIMIT + Duration::from_secs(request.body().size_hint().lower() / THINNEST_LINK);
                let answer: Result<_, BoxError> = match timeout(limit, http.oneshot(request)).await {
                    Ok(answer) => answer.map_err(Into::into),
                    Err(_) => Err(format!("no answer within {} s", limit.as_secs()).into()),
                };
                let status = answer.as_ref().ok().map(Response::status);
                METRICS.request(cluster, status.as_ref().map_or("error", StatusCode::as_str));
                let url = uri.path_and_query().map(http::uri::PathAndQuery::as_str);
                tracing::debug!(cluster, %method, url, code = status.map(u16::from), "request");
                answer
            }
        };
        let send = tower::service_fn(move |request: Request<Body>| {
            let is_watch = request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"));
            let answer = busy::send_patiently(request, send_once.clone());
            async move { answer::check(answer.await?, is_watch).await }
        });
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(config.auth_layer()?)
            .layer(config.extra_headers_layer()?)
            .service(send);
        Ok(kube::Client::new(service, &config.default_namespace))
    }
}
