use std::sync::{Arc, Mutex};

use super::server::{Reply, Request, Server};
use super::*;

/// Serves a file with ranges, whatever `If-Range` says, and breaks off after four bytes of each answer.
fn breaking_off(file: Arc<Mutex<&'static str>>, has_etag: bool) -> Server {
    Server::start(move |request: &Request| {
        let text = *file.lock().unwrap();
        let etag = format!("\"{}\"", text.len());
        if request.if_none_match == etag {
            return Reply::status(304);
        }
        let from = request.range.strip_prefix("bytes=");
        let (from, length) = (from.map(|from| from.trim_end_matches('-').parse::<usize>().unwrap()), text.len());
        let reply = match from {
            None => Reply::status(200),
            Some(from) if from < length => {
                Reply::status(206).header("Content-Range", &format!("bytes {from}-{}/{length}", length - 1))
            }
            Some(_) => return Reply::status(416).header("Content-Range", &format!("bytes */{length}")),
        };
        let rest = &text.as_bytes()[from.unwrap_or(0)..];
        let reply = reply.header("Content-Length", &rest.len().to_string()).body(&rest[..rest.len().min(4)]);
        if has_etag { reply.header("ETag", &etag) } else { reply }
    })
}

/// What each of `count` attempts gives, and the ranges that were asked for.
async fn attempts(server: &Server, cache: &DownloadCache, path: &str, count: usize) -> Vec<(Option<String>, String)> {
    let mut all = Vec::new();
    for _ in 0..count {
        let text = fetch_onto(cache, &helm("", &server.url(path), ""), &DownloadAccess::default()).await.ok();
        all.push((text, server.requests().pop().unwrap().range));
    }
    all
}

fn expected<const N: usize>(all: [(Option<&str>, &str); N]) -> Vec<(Option<String>, String)> {
    all.map(|(text, range)| (text.map(String::from), range.to_owned())).into()
}

#[tokio::test]
async fn a_retry_asks_only_for_what_is_missing() {
    const TEXT: &str = "0123456789";
    for (path, has_etag) in [("/a.tgz".into(), true), (format!("/a.tgz?checksum=sha256:{}", sha256(TEXT)), false)] {
        let (server, last) =
            (breaking_off(Arc::new(Mutex::new(TEXT)), has_etag), if has_etag { "" } else { "bytes=10-" });
        assert_eq!(
            attempts(&server, &DownloadCache::default(), &path, 4).await,
            expected([(None, ""), (None, "bytes=4-"), (Some(TEXT), "bytes=8-"), (Some(TEXT), last)])
        );
    }
}

#[tokio::test]
async fn parts_of_two_files_are_never_joined() {
    for (first, has_etag, next) in [
        ("0123456789", true, expected([(None, "bytes=4-"), (None, ""), (Some("longer"), "bytes=4-")])),
        ("0123456789", false, expected([(None, ""), (None, ""), (None, "")])),
        ("old", true, expected([(None, ""), (Some("longer"), "bytes=4-"), (Some("longer"), "")])),
    ] {
        let (file, cache) = (Arc::new(Mutex::new(first)), DownloadCache::default());
        let server = breaking_off(file.clone(), has_etag);
        attempts(&server, &cache, "/a.tgz", 1).await;
        *file.lock().unwrap() = "longer";
        assert_eq!(attempts(&server, &cache, "/a.tgz", 3).await, next);
    }
}

#[tokio::test]
async fn a_part_that_fails_the_checksum_is_thrown_away() {
    let (file, cache) = (Arc::new(Mutex::new("wrong!")), DownloadCache::default());
    let (server, path) = (breaking_off(file.clone(), false), format!("/a.tgz?checksum=sha256:{}", sha256("right!")));
    attempts(&server, &cache, &path, 1).await;
    *file.lock().unwrap() = "right!";
    assert_eq!(
        attempts(&server, &cache, &path, 3).await,
        expected([(None, "bytes=4-"), (None, ""), (Some("right!"), "bytes=4-")])
    );
}
