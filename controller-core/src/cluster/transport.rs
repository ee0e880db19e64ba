//! The HTTP stack under a client: TLS, proxy, HTTP/2 with pings, the rate limit and deadlines.

use std::sync::Arc;
use std::time::Duration;

use governor::DefaultDirectRateLimiter;
use http::{HeaderValue, Request, Uri, header};
use hyper::rt::{Read, Write};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::Config;
use kube::client::{Body, ConfigExt};
use tokio::time::timeout;
use tower::{BoxError, Service, ServiceBuilder, ServiceExt};

use crate::metrics::METRICS;

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// Until the answer's headers. Longer than a webhook may take.
const ANSWER_LIMIT: Duration = Duration::from_secs(35);
/// A link that hangs without closing is noticed within two of these.
const PING: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Transport {
    pub config: Config,
    pub cluster: &'static str,
    pub limiter: Arc<DefaultDirectRateLimiter>,
    /// For a proxy that is itself reached by TLS.
    pub proxy_roots: Vec<Vec<u8>>,
}

impl Transport {
    /// A client with connections of its own.
    pub fn connect(&self) -> Result<kube::Client, BoxError> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(PING));
        let Some(proxy) = &self.config.proxy_url else { return self.over(tcp) };
        let proxy = Matcher::builder().all(proxy.to_string()).build().intercept(&self.config.cluster_url);
        let proxy = proxy.filter(|proxy| matches!(proxy.uri().scheme_str(), Some("http" | "https")));
        let proxy = proxy.ok_or("the proxy's URL must start with http:// or https://")?;
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(self.proxy_roots.iter().map(|der| der.as_slice().into()));
        #[allow(deprecated, reason = "`Target` has installed the one provider")]
        let tls = rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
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
        let mut tls = HttpsConnectorBuilder::new().with_tls_config(self.config.rustls_client_config()?).https_or_http();
        if let Some(name) = &self.config.tls_server_name {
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
        let (limiter, cluster) = (self.limiter.clone(), self.cluster);
        let send = tower::service_fn(move |mut request: Request<Body>| {
            let (http, limiter) = (http.clone(), limiter.clone());
            async move {
                // A backlog of work must not cost the lease.
                if !request.uri().path().ends_with("/leases/fleet-agent") {
                    limiter.until_ready().await;
                }
                request.headers_mut().insert(
                    header::USER_AGENT,
                    HeaderValue::from_static(concat!("mooring/", env!("CARGO_PKG_VERSION"))),
                );
                let answer: Result<_, BoxError> = match timeout(ANSWER_LIMIT, http.request(request)).await {
                    Ok(answer) => answer.map_err(Into::into),
                    Err(_) => Err(format!("no answer within {} s", ANSWER_LIMIT.as_secs()).into()),
                };
                METRICS.request(
                    cluster,
                    answer.as_ref().map(http::Response::status).as_ref().map_or("error", http::StatusCode::as_str),
                );
                answer
            }
        });
        let service = ServiceBuilder::new()
            .layer(self.config.base_uri_layer())
            .option_layer(self.config.auth_layer()?)
            .layer(self.config.extra_headers_layer()?)
            .service(send);
        Ok(kube::Client::new(service, &self.config.default_namespace))
    }
}
