//! One attempt to deliver. No cause that it gives holds any part of the URL.

use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, Url};
use tokio::sync::OnceCell;

use super::payload::Payload;
use crate::cluster::kubeconfig::proxy_ca_bundle;
use crate::upstream::download::{self, DownloadAccess};

const DEADLINE: Duration = Duration::from_secs(20);
const MAX_RETRY_AFTER: Duration = Duration::from_mins(5);

/// An answer's body is never quoted: it may echo the URL.
#[derive(Debug, thiserror::Error)]
pub enum PostError {
    #[error("the receiver cannot be reached: {0}")]
    Unreachable(String),
    #[error("the receiver answered {status}")]
    Busy { status: u16, retry_after: Duration },
    #[error("the receiver answered {0}")]
    Refused(u16),
}

#[derive(Default)]
pub struct Poster {
    client: OnceCell<Client>,
}

impl Poster {
    pub async fn post(&self, url: &Url, payload: &Payload) -> Result<(), PostError> {
        let connect = || async { download::client(&DownloadAccess::default().with_extra_roots(&proxy_ca_bundle())) };
        let client = self.client.get_or_try_init(connect).await;
        let client = client.map_err(|error| PostError::Unreachable(error.to_string()))?;
        let mut request = client.post(url.clone()).timeout(DEADLINE).header(CONTENT_TYPE, payload.content_type);
        if let Some(signature) = &payload.signature {
            request = request.header("x-signature", signature);
        }
        let response = request.body(payload.body.clone()).send().await.map_err(|error| unanswered(url, error))?;
        match response.status().as_u16() {
            200..300 => Ok(()),
            status @ (407 | 408 | 429 | 500..) => {
                let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
                Err(PostError::Busy {
                    status,
                    retry_after: Duration::from_secs(seconds.unwrap_or(0)).min(MAX_RETRY_AFTER),
                })
            }
            status => Err(PostError::Refused(status)),
        }
    }
}

fn unanswered(url: &Url, error: reqwest::Error) -> PostError {
    if error.is_timeout() {
        return PostError::Unreachable("it did not answer in time".into());
    }
    // A certificate's error names the host, in which some services put their token.
    let cause = download::root_cause(error);
    PostError::Unreachable(url.host_str().map(|host| cause.replace(host, "HOST")).unwrap_or(cause))
}
