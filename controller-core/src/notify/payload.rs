//! A notice as the body of a request.

use ring::hmac;
use serde_json::{Value, json};

use super::queue::{Notification, Occurrence};
use super::settings::{NotifyFormat, Webhook};
use crate::api::condition::format_time;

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
    let Occurrence { bundle, reason, message } = &notice.fact;
    json!({
        "specversion": "1.0",
        "id": format!("{:032x}", fastrand::u128(..)),
        "source": format!("/mooring/{}", form_urlencoded::byte_serialize(cluster.as_bytes()).collect::<String>()),
        "type": format!("dev.mooring.{reason}"),
        "subject": &**bundle,
        "time": format_time(notice.last),
        "datacontenttype": "application/json",
        "data": {
            "cluster": cluster,
            "bundle": &**bundle,
            "reason": reason.to_string(),
            "severity": if reason.is_warning() { "warning" } else { "info" },
            "message": message,
            "count": notice.count,
            "firstTime": format_time(notice.first),
        },
    })
}

/// Slack makes mentions and links of `<...>`, and with `mrkdwn` also styles of `*`, `_` and backticks.
fn slack_message(notice: &Notification, cluster: &str) -> Value {
    let Occurrence { bundle, reason, message } = &notice.fact;
    let when = match notice.count {
        1 => format_time(notice.first),
        count => format!("{count} times since {}", format_time(notice.first)),
    };
    let text = format!("{reason}: {bundle} on {cluster} ({when})\n{message}");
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
    use crate::lifecycle::journal::Reason;

    fn notice(message: &str) -> Notification {
        let fact = Occurrence { bundle: "shop".into(), reason: Reason::RolledBack, message: message.into() };
        Notification { fact, count: 2, first: Timestamp::UNIX_EPOCH, last: Timestamp::from_second(60).unwrap() }
    }

    #[test]
    fn a_cloud_event_has_the_required_attributes_and_an_id_of_its_own() {
        let [mut event, other] = [(); 2].map(|()| cloud_event(&notice("it crashed"), "ship/7"));
        assert_ne!(event["id"].take(), other["id"]);
        let expected = json!({
            "specversion": "1.0", "id": null, "source": "/mooring/ship%2F7", "type": "dev.mooring.RolledBack",
            "subject": "shop", "time": "1970-01-01T00:01:00Z", "datacontenttype": "application/json",
            "data": {
                "cluster": "ship/7", "bundle": "shop", "reason": "RolledBack", "severity": "warning",
                "message": "it crashed", "count": 2, "firstTime": "1970-01-01T00:00:00Z",
            },
        });
        assert_eq!(event, expected);
    }

    #[test]
    fn text_from_a_cluster_makes_no_mention_link_or_style_in_slack() {
        let message = slack_message(&notice("<!channel> <https://a.example|*log in*> &lt;"), "<@U1>");
        assert_eq!(
            message["text"],
            "RolledBack: shop on &lt;@U1&gt; (2 times since 1970-01-01T00:00:00Z)\n\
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
