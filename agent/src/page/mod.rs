//! The read-only page of `hub serve`: its routes, and what guards them.

mod next_step;
#[cfg(test)]
mod tests;
mod views;

use std::net::IpAddr;
use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::extract::{Path, Query, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use jiff::Timestamp;

use self::views::{Filter, Source};
use crate::inspect::{HubQuery, Mirror};

/// Only the bars have a style of their own, for their widths.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline'; \
                      connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

struct Site {
    mirror: Mirror,
    query: HubQuery,
    hosts: Vec<String>,
    started: Timestamp,
}

type Shared = State<Arc<Site>>;
type Names = Path<(String, String)>;

/// `hosts` are the names, beside `localhost` and addresses, under which the page may be asked for.
pub fn routes(mirror: Mirror, query: HubQuery, hosts: Vec<String>) -> Router {
    let site = Arc::new(Site { mirror, query, hosts, started: Timestamp::now() });
    let file = |kind: &'static str, text: &'static str| get(async move || ([(header::CONTENT_TYPE, kind)], text));
    Router::new()
        .route("/", get(overview))
        .route("/bundles/{workspace}/{name}", get(bundle))
        .route("/clusters/{workspace}/{name}", get(cluster))
        .route("/page.css", file("text/css; charset=utf-8", include_str!("page.css")))
        .route("/page.js", file("text/javascript; charset=utf-8", include_str!("page.js")))
        .fallback(async || (StatusCode::NOT_FOUND, "There is no such page. Begin at /.\n"))
        .layer(middleware::from_fn_with_state(site.clone(), guard))
        .with_state(site)
}

async fn overview(site: Shared, headers: HeaderMap, Query(filter): Query<Filter>) -> Response {
    site.show(&headers, &filter, |source| Some(source.overview().render()))
}

async fn bundle(site: Shared, headers: HeaderMap, Path(names): Names, Query(filter): Query<Filter>) -> Response {
    site.show(&headers, &filter, |source| Some(source.bundle(&names.0, &names.1)?.render()))
}

async fn cluster(site: Shared, headers: HeaderMap, Path(names): Names, Query(filter): Query<Filter>) -> Response {
    site.show(&headers, &filter, |source| Some(source.cluster(&names.0, &names.1)?.render()))
}

impl Site {
    fn show(
        &self,
        headers: &HeaderMap,
        filter: &Filter,
        render: impl FnOnce(&Source<'_>) -> Option<askama::Result<String>>,
    ) -> Response {
        let (known, now) = (self.mirror.read(), Timestamp::now());
        // Ages and silence change with time alone.
        let version = format!("\"{}-{}-{}\"", self.started.as_millisecond(), known.generation, now.as_second() / 30);
        if headers.get(header::IF_NONE_MATCH).is_some_and(|seen| *seen == *version) {
            return (StatusCode::NOT_MODIFIED, [(header::ETAG, version)]).into_response();
        }
        let source = Source { fleet: &known.fleet, query: &self.query, filter, now };
        let (code, page) = match render(&source) {
            Some(page) => (StatusCode::OK, page),
            None => (StatusCode::NOT_FOUND, source.absent().render()),
        };
        match page {
            Ok(page) => (code, [(header::ETAG, version)], Html(page)).into_response(),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
        }
    }
}

async fn guard(site: Shared, request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
    let mut response = if host.is_some_and(|host| is_own_host(host, &site.hosts)) {
        next.run(request).await
    } else {
        (StatusCode::FORBIDDEN, "The page is not served under this Host. See --allow-host.\n").into_response()
    };
    response.headers_mut().extend([
        (header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY)),
        (header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
        (header::CACHE_CONTROL, HeaderValue::from_static("no-cache")),
    ]);
    response
}

/// Any web site could read the page by pointing a name of its own at this machine. It cannot do so with an address.
fn is_own_host(header: &str, allowed: &[String]) -> bool {
    let Ok(authority) = header.parse::<Authority>() else { return false };
    let host = authority.host();
    !header.contains('@')
        && (host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || allowed.iter().map(String::as_str).chain(["localhost"]).any(|name| name.eq_ignore_ascii_case(host)))
}
