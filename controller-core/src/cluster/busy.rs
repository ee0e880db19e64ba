//! Waits out a busy API server, as client-go does.

use std::time::Duration;

use http::{Request, Response, StatusCode, header};
use kube::client::Body;
use tower::BoxError;

/// Of all waits for one request together.
const WAIT_LIMIT: Duration = Duration::from_secs(30);
const RETRY_LIMIT: usize = 10;

/// Sends the request again while the answer is a 429 that says when. The server has then done nothing, so a write is safe too.
pub async fn send_patiently<B, Sent>(
    mut request: Request<Body>,
    mut send: impl FnMut(Request<Body>) -> Sent,
) -> Result<Response<B>, BoxError>
where
    Sent: Future<Output = Result<Response<B>, BoxError>>,
{
    let mut patience = WAIT_LIMIT;
    for _ in 0..RETRY_LIMIT {
        let (head, body) = request.into_parts();
        let copy = body.try_clone().map(|body| Request::from_parts(head.clone(), body));
        let answer = send(Request::from_parts(head, body)).await?;
        let Some((copy, wait)) = copy.zip(asked_wait(&answer).filter(|wait| *wait <= patience)) else {
            return Ok(answer);
        };
        drop(answer);
        tokio::time::sleep(wait).await;
        (request, patience) = (copy, patience.saturating_sub(wait));
    }
    send(request).await
}

fn asked_wait<B>(answer: &Response<B>) -> Option<Duration> {
    let seconds = answer.headers().get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    (answer.status() == StatusCode::TOO_MANY_REQUESTS).then(|| Duration::from_secs(seconds))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_busy_server_is_waited_for_within_limits() {
        for (retry_after, refusals, expected) in [
            ("2", 3, (200, 4, 6)),
            ("0", 99, (429, 11, 0)),
            ("20", 99, (429, 2, 20)),
            ("18446744073709551615", 1, (429, 1, 0)),
            ("soon", 1, (429, 1, 0)),
        ] {
            let (began, mut sent) = (tokio::time::Instant::now(), 0);
            let answer = send_patiently(Request::new(Body::from(b"patch".to_vec())), |request| {
                sent += 1;
                let answer = Response::builder().status(if sent > refusals { 200 } else { 429 });
                async move {
                    assert_eq!(request.into_body().collect_bytes().await?, "patch");
                    Ok(answer.header(header::RETRY_AFTER, retry_after).body(())?)
                }
            });
            let code = answer.await.unwrap().status().as_u16();
            assert_eq!((code, sent, began.elapsed().as_secs()), expected, "{retry_after}");
        }
    }
}
