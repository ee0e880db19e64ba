//! A notice as the body of a request.

use ring::hmac;
use serde_json::{Value, json};

use super::queue::Notification;
use super::settings::{NotifyFormat, Webhook};
use crate::api::condition::format_time;
use crate::api::journal::{Entry, Tally};
use crate::api::names::sha256_hex;
use crate::lifecycle::journal::Reason;

/// Made once for a notice, so that a receiver can recognise a retry.
pub struct Payload {
    pub content_type: &'static str,
    pub body: String,
    pub signature: Option<String>,
}

impl Payload {
    pub fn new(webhook: &Webhook, notice: &Notification, cluster: &str) -> Self {
        let (content_type, body) = match webhook.format {
            NotifyFormat::CloudEvents => ("application/cloudevents+json; charset=utf-8", cloud_event(notice, cluster)),
            NotifyFormat::Slack => ("application/json", slack_message(notice, cluster)),
        };
        let body = body.to_string();
        Self { content_type, signature: webhook.key.as_ref().map(|key| sign(key, &body)), body }
    }
}

fn sign(key: &hmac::Key, body: &str) -> String {
    format!("sha256={}", hex::encode(hmac::sign(key, body.as_bytes())))
}

fn cloud_event(notice: &Notification, cluster: &str) -> Value {
    let (bundle, Entry { time, reason, message, commit, caller, .. }) = (&*notice.bundle, &notice.entry);
    let Tally { count, since } = notice.occurrences();
    // From the entry alone, so that what is sent again after a restart has the same.
    let id = sha256_hex(json!([cluster, bundle, reason, message, time, count]).to_string());
    let mut event = json!({
        "specversion": "1.0",
        "id": format!("{id:.32}"),
        "source": format!("/mooring/{}", form_urlencoded::byte_serialize(cluster.as_bytes()).collect::<String>()),
        "type": format!("dev.mooring.{reason}"),
        "subject": bundle,
        "time": format_time(*time),
        "datacontenttype": "application/json",
        "data": {
            "cluster": cluster,
            "bundle": bundle,
            "commit": commit,
            "reason": reason,
            "severity": if reason.parse().is_ok_and(Reason::is_warning) { "warning" } else { "info" },
            "message": message,
            "count": count,
            "firstTime": format_time(since),
        },
    });
    if let Some(caller) = caller {
        event["data"]["caller"] = json!(caller);
    }
    event
}

/// Slack makes mentions and links of `<...>`, and with `mrkdwn` also styles of `*`, `_` and backticks.
fn slack_message(notice: &Notification, cluster: &str) -> Value {
    let (bundle, Entry { reason, message, commit, caller, .. }) = (&notice.bundle, &notice.entry);
    let when = match notice.occurrences() {
        Tally { count: 1, since } => format_time(since),
        Tally { count, since } => format!("{count} times since {}", format_time(since)),
    };
    let commit = (!commit.is_empty()).then(|| format!("commit {commit:.12}"));
    let caller = caller.as_ref().filter(|each| !each.user.is_empty()).map(|each| format!("by {}", each.describe()));
    let details: Vec<String> = [when].into_iter().chain(commit).chain(caller).collect();
    let text = format!("{reason}: {bundle} on {cluster} ({})\n{message}", details.join(", "));
    json!({
        "text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        "mrkdwn": false,
        "unfurl_links": false,
        "unfurl_media": false,
    })
}

#[cfg(test)]
mod tests {
    use k8s_openapi::jiff::Timestamp;

    use super::*;

    fn notice(message: &str) -> Notification {
        let entry = Entry {
            time: Timestamp::from_second(60).unwrap(),
            reason: "RolledBack".into(),
            message: message.into(),
            commit: "c0ffee".into(),
            unsent: Some(Tally { count: 2, since: Timestamp::UNIX_EPOCH }),
            ..Entry::default()
        };
        Notification { bundle: "shop".into(), entry }
    }

    #[test]
    fn a_cloud_event_has_the_required_attributes_and_an_id_that_only_a_duplicate_shares() {
        let [mut event, again, other] =
            ["it crashed", "it crashed", "it hung"].map(|it| cloud_event(&notice(it), "ship/7"));
        assert_eq!(event, again);
        assert_ne!(event["id"].take(), other["id"]);
        let expected = json!({
            "specversion": "1.0", "id": null, "source": "/mooring/ship%2F7", "type": "dev.mooring.RolledBack",
            "subject": "shop", "time": "1970-01-01T00:01:00Z", "datacontenttype": "application/json",
            "data": {
                "cluster": "ship/7", "bundle": "shop", "reason": "RolledBack", "severity": "warning",
                "commit": "c0ffee", "message": "it crashed", "count": 2, "firstTime": "1970-01-01T00:00:00Z",
            },
        });
        assert_eq!(event, expected);
    }

    #[test]
    fn text_from_a_cluster_makes_no_mention_link_or_style_in_slack() {
        let message = slack_message(&notice("<!channel> <https://a.example|*log in*> &lt;"), "<@U1>");
        assert_eq!(
            message["text"],
            "RolledBack: shop on &lt;@U1&gt; (2 times since 1970-01-01T00:00:00Z, commit c0ffee)\n\
             &lt;!channel&gt; &lt;https://a.example|*log in*&gt; &amp;lt;"
        );
        assert_eq!(message["mrkdwn"], false);
    }

    #[test]
    fn the_signature_is_that_of_rfc_4231() {
        assert_eq!(
            sign(&hmac::Key::new(hmac::HMAC_SHA256, b"Jefe"), "what do ya want for nothing?"),
            "sha256=5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"
        );
    }
}
