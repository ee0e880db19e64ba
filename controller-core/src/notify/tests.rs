//! The notifier against a receiver on loopback.

use k8s_openapi::jiff::Timestamp;
use ring::hmac;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::time::timeout;

use super::*;
use crate::lifecycle::journal::JournalEntry;
use crate::metrics::labels;

const HANG_UP: &str = "";

struct Request {
    head: String,
    body: String,
}

impl Request {
    fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    fn message(&self) -> Value {
        self.json()["data"]["message"].take()
    }
}

struct Rig {
    listener: TcpListener,
    notifier: Arc<Notifier>,
}

impl Rig {
    async fn start(key: Option<&str>, format: NotifyFormat) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/hush?token=hush", listener.local_addr().unwrap());
        let usual = Notifier::new(Webhook::new(&url, key, format, &[], None).unwrap());
        let notifier = Arc::new(Notifier { first_delay: Duration::from_millis(1), max_busy_answers: 3, ..usual });
        let running = notifier.clone();
        tokio::spawn(async move { running.run(|| "ship".into(), drop).await });
        Self { listener, notifier }
    }

    fn tell(&self, reason: Reason, message: &str) {
        self.notifier.tell(&"shop".into(), JournalEntry::new(reason, message, Timestamp::now()).to_stored());
    }

    /// Answers the next request with this status, which headers may follow.
    async fn answer(&self, status: &str) -> Request {
        let (socket, _) = timeout(Duration::from_mins(1), self.listener.accept()).await.unwrap().unwrap();
        let (mut socket, mut request) = (BufReader::new(socket), Request { head: String::new(), body: String::new() });
        while socket.read_line(&mut request.head).await.unwrap() > "\r\n".len() {}
        let length = request.header("content-length").unwrap().parse().unwrap();
        (&mut socket).take(length).read_to_string(&mut request.body).await.unwrap();
        if status != HANG_UP {
            let answer = format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
            socket.write_all(answer.as_bytes()).await.unwrap();
        }
        request
    }
}

#[tokio::test]
async fn a_wanted_event_is_posted_with_its_signature() {
    let rig = Rig::start(Some("key\n"), NotifyFormat::CloudEvents).await;
    rig.tell(Reason::DriftCorrected, "changed by night-shift");
    assert!(rig.notifier.is_delivering());
    let request = rig.answer("204 No Content").await;
    assert!(request.head.starts_with("POST /hush?token=hush "));
    assert_eq!(request.header("content-type"), Some("application/cloudevents+json; charset=utf-8"));
    assert_eq!(request.message(), "changed by night-shift");
    assert_eq!(request.json()["source"], "/mooring/ship");
    let tag = hex::decode(request.header("x-signature").unwrap().strip_prefix("sha256=").unwrap()).unwrap();
    hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, b"key"), request.body.as_bytes(), &tag).unwrap();
}

#[tokio::test]
async fn slack_gets_plain_json_and_no_signature_without_a_key() {
    let rig = Rig::start(None, NotifyFormat::Slack).await;
    rig.tell(Reason::DeployFailed, "<!here>");
    let request = rig.answer("200 OK").await;
    assert_eq!((request.header("content-type"), request.header("x-signature")), (Some("application/json"), None));
    assert!(request.json()["text"].as_str().unwrap().ends_with("\n&lt;!here&gt;"));
}

#[tokio::test]
async fn an_outage_loses_nothing_and_keeps_the_order() {
    let rig = Rig::start(None, NotifyFormat::CloudEvents).await;
    rig.tell(Reason::Deployed, "first");
    let first = rig.answer("503 Unavailable").await;
    for message in ["second", "third", "second"] {
        rig.tell(Reason::Deployed, message);
    }
    for _ in 0..=rig.notifier.max_busy_answers {
        assert_eq!(rig.answer(HANG_UP).await.body, first.body);
    }
    assert!(!rig.notifier.is_delivering());
    assert_eq!(rig.answer("200 OK").await.body, first.body);
    let second = rig.answer("200 OK").await;
    assert_eq!((second.message(), second.json()["data"]["count"].take()), ("second".into(), 2.into()));
    assert_eq!(rig.answer("200 OK").await.message(), "third");
}

#[tokio::test]
async fn what_an_earlier_process_has_left_goes_first_unless_it_is_no_longer_wanted() {
    let rig = Rig::start(None, NotifyFormat::CloudEvents).await;
    rig.tell(Reason::Deployed, "new");
    let left = [(Reason::Deployed, "older", 2), (Reason::Resumed, "unwanted", 3), (Reason::Deployed, "oldest", 1)];
    let left = left.map(|(reason, message, second)| Notification {
        bundle: "shop".into(),
        entry: JournalEntry::new(reason, message, Timestamp::from_second(second).unwrap()).to_stored(),
    });
    assert_eq!(rig.notifier.recall(left.to_vec()), left[1..2]);
    for message in ["oldest", "older", "new"] {
        assert_eq!(rig.answer("200 OK").await.message(), message);
    }
}

#[tokio::test]
async fn retry_after_is_obeyed() {
    let (rig, start) = (Rig::start(None, NotifyFormat::Slack).await, Instant::now());
    rig.tell(Reason::Deployed, "first");
    rig.answer("429 Too Many Requests\r\nretry-after: 1").await;
    rig.answer("200 OK").await;
    assert!(start.elapsed() >= Duration::from_secs(1));
}

#[tokio::test]
async fn what_the_receiver_will_not_take_is_dropped_and_counted() {
    let dropped = || METRICS.notifications.get_or_create(&labels([("result", "dropped")])).get();
    let (rig, before) = (Rig::start(None, NotifyFormat::CloudEvents).await, dropped());
    for message in ["refused", "redirected", "choked on", "taken"] {
        rig.tell(Reason::Deployed, message);
    }
    assert_eq!(rig.answer("400 Bad Request").await.message(), "refused");
    assert_eq!(rig.answer("307 Elsewhere\r\nlocation: /other").await.message(), "redirected");
    for _ in 0..rig.notifier.max_busy_answers {
        assert_eq!(rig.answer("500 Error").await.message(), "choked on");
    }
    assert_eq!(rig.answer("200 OK").await.message(), "taken");
    assert_eq!(dropped() - before, 3);
}

#[tokio::test]
async fn a_failure_names_no_part_of_the_url() {
    let rig = Rig::start(None, NotifyFormat::CloudEvents).await;
    let payload = Payload { content_type: "application/json", body: "{}".into(), signature: None };
    let (result, _) = tokio::join!(rig.notifier.poster.post(&rig.notifier.webhook.url, &payload), rig.answer(HANG_UP));
    let error = result.unwrap_err();
    let text = format!("{error} {error:?}");
    assert!(text.contains("cannot be reached") && !text.contains("hush") && !text.contains("127.0.0.1"), "{text}");
}
