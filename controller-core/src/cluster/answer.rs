//! What kube leaves unchecked in an API server's answer.

use std::time::Duration;

use bytes::Bytes;
use http::Response;
use http_body_util::{BodyExt, Either, Limited};
use hyper::body::Body;
use kube::core::Status;
use serde_json::Value;
use tower::BoxError;
use tower_http::timeout::TimeoutBody;

use crate::bundle::redact::shorten;

/// For a body that has stopped arriving.
const STALL_LIMIT: Duration = Duration::from_secs(35);
/// More than a page of the largest objects that etcd takes.
const SIZE_LIMIT: usize = 256 << 20;

/// Bounds the body, unless it is a running watch's, and turns a refusal into kube's error.
///
/// kube would lose the HTTP code of a proxy's answer that is other JSON or no UTF-8, and quote a whole error page.
pub async fn check<B>(
    answer: Response<B>,
    is_watch: bool,
) -> Result<Response<Either<B, Limited<TimeoutBody<B>>>>, BoxError>
where
    B: Body<Data = Bytes, Error: Into<BoxError>>,
{
    let bounded = |body| Limited::new(TimeoutBody::new(STALL_LIMIT, body), SIZE_LIMIT);
    let code = answer.status();
    if code.is_success() {
        return Ok(answer.map(|body| if is_watch { Either::Left(body) } else { Either::Right(bounded(body)) }));
    }
    let bytes = bounded(answer.into_body()).collect().await?.to_bytes();
    let page = |_| Status::failure(&format!("{code}: {}", shorten(String::from_utf8_lossy(&bytes).trim(), 200)), "");
    let status = serde_json::from_slice(&bytes).unwrap_or_else(page);
    Err(kube::Error::Api(status.with_code(code.as_u16()).boxed()).into())
}

/// The items of a list come without their kind.
pub fn typed(mut item: Value, api_version: &str, kind: &str) -> Value {
    if let Value::Object(members) = &mut item {
        members.insert("apiVersion".into(), api_version.into());
        members.insert("kind".into(), kind.into());
    }
    item
}
