//! From an API server's answer to an object, a page of a list or an error.

use std::io::Read;
use std::time::Duration;

use flate2::read::GzDecoder;
use futures::{Stream, TryStreamExt, stream};
use http::header;
use http::response::Parts;
use http_body_util::BodyExt;
use kube::client::Body;
use kube::core::Status;
use serde_json::Value;

use super::error::ApiError;
use super::resource::Kind;
use crate::api::object::Object;
use crate::bundle::redact::shorten;
use crate::compute;

/// For a body that has stopped arriving.
const STALL_LIMIT: Duration = Duration::from_secs(35);
/// More than a page of the largest objects that etcd takes.
const INFLATED_LIMIT: u64 = 256 << 20;

pub async fn receive(mut body: Body) -> Result<Vec<u8>, ApiError> {
    let mut bytes = Vec::new();
    let stalled = |_| ApiError::Unreachable("the answer stopped half way".into());
    while let Some(frame) = tokio::time::timeout(STALL_LIMIT, body.frame()).await.map_err(stalled)? {
        bytes.extend_from_slice(&frame?.into_data().unwrap_or_default());
    }
    Ok(bytes)
}

pub async fn decode(head: &Parts, mut bytes: Vec<u8>) -> Result<Value, ApiError> {
    if head.headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip") {
        bytes = compute::heavy(bytes.len(), move || inflate(&bytes, INFLATED_LIMIT)).await?;
    }
    if head.status.is_success() {
        return serde_json::from_slice(&bytes).map_err(|error| ApiError::unreadable(&error));
    }
    let text = || shorten(String::from_utf8_lossy(&bytes).trim(), 200);
    let status =
        serde_json::from_slice(&bytes).unwrap_or_else(|_| Status::failure(&format!("{}: {}", head.status, text()), ""));
    Err(ApiError::Refused(Box::new(status.with_code(head.status.as_u16()))))
}

fn inflate(packed: &[u8], limit: u64) -> Result<Vec<u8>, ApiError> {
    let mut bytes = Vec::new();
    match GzDecoder::new(packed).take(limit + 1).read_to_end(&mut bytes) {
        Ok(size) if size as u64 > limit => Err(ApiError::Unreadable(format!("it inflates beyond {limit} bytes"))),
        Ok(_) => Ok(bytes),
        Err(error) => Err(ApiError::Unreadable(format!("it is not sound gzip: {error}"))),
    }
}

pub struct Page {
    pub items: Vec<Value>,
    /// Of the whole list.
    pub version: String,
    /// The token for the next page. Empty on the last.
    pub next: String,
}

impl Page {
    /// Something that is no list must not pass for an empty one.
    pub fn of(mut list: Value) -> Result<Self, ApiError> {
        let items = match list.get_mut("items").map(Value::take) {
            Some(Value::Array(items)) => items,
            // As the server writes an empty list of metadata.
            Some(Value::Null) => Vec::new(),
            _ => return Err(ApiError::Unreadable("it is not a list".into())),
        };
        Ok(Self { items, version: list.resource_version().into(), next: list.text("/metadata/continue").into() })
    }
}

pub fn items(
    pages: impl Stream<Item = Result<Page, ApiError>>,
    kind: &Kind,
) -> impl Stream<Item = Result<Value, ApiError>> {
    let complete = |item| Ok(typed(item, &kind.api_version, &kind.name));
    pages.map_ok(move |page| stream::iter(page.items.into_iter().map(complete))).try_flatten()
}

/// The items of a list come without their kind.
pub fn typed(mut item: Value, api_version: &str, kind: &str) -> Value {
    if let Value::Object(members) = &mut item {
        members.insert("apiVersion".into(), api_version.into());
        members.insert("kind".into(), kind.into());
    }
    item
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::read::GzEncoder;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_compressed_answer_must_be_whole_and_within_the_limit() {
        let mut packed = Vec::new();
        GzEncoder::new(&[b' '; 100][..], Compression::fast()).read_to_end(&mut packed).unwrap();
        assert_eq!(inflate(&packed, 100).unwrap(), [b' '; 100]);
        assert!(inflate(&packed, 99).unwrap_err().to_string().ends_with("beyond 99 bytes"));
        assert!(inflate(&packed[..packed.len() - 1], 100).is_err());
    }

    #[test]
    fn only_a_list_is_a_page() {
        assert!(Page::of(json!({"items": null})).unwrap().items.is_empty());
        assert!(Page::of(json!({"message": "please sign in"})).is_err());
    }
}
