//! Where notifications go, and which.

use reqwest::Url;
use ring::hmac;

use crate::lifecycle::journal::Reason;

/// What is sent when no filter is given: what changed the cluster, and what needs a person.
const USUAL: [Reason; 13] = [
    Reason::Deployed,
    Reason::DeployFailed,
    Reason::VerificationFailed,
    Reason::RolledBack,
    Reason::RollbackFailed,
    Reason::AwaitingApproval,
    Reason::DriftDetected,
    Reason::DriftCorrected,
    Reason::CorrectionFailed,
    Reason::Fight,
    Reason::RemovalHeld,
    Reason::RemovalFailed,
    Reason::Retained,
];

/// The shape of a notification's body.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum NotifyFormat {
    #[default]
    CloudEvents,
    Slack,
}

/// A receiver of notifications. Has no `Debug`, since its URL and key are secrets.
#[derive(Clone)]
pub struct Webhook {
    pub(super) url: Url,
    pub(super) key: Option<hmac::Key>,
    pub(super) format: NotifyFormat,
    /// `None` is every reason.
    reasons: Option<Vec<Reason>>,
    pub(super) cluster: Option<String>,
}

/// Never quotes the URL.
#[derive(Debug, thiserror::Error)]
pub enum WebhookError {
    #[error("--notify-url must be an http:// or https:// URL: {0}")]
    Url(String),
    #[error("--notify-hmac-key is blank")]
    BlankKey,
    #[error("--notify-events: {0:?} is not `all` or one of {known}", known = known_reasons())]
    Event(String),
}

fn known_reasons() -> String {
    Reason::ALL.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

impl Webhook {
    /// `events` are reasons of Events, or `all`; with none, the usual ones are sent. `cluster` is the sender's name,
    /// by default the one that the manager knows.
    pub fn new(
        url: &str,
        key: Option<&str>,
        format: NotifyFormat,
        events: &[String],
        cluster: Option<String>,
    ) -> Result<Self, WebhookError> {
        // A Secret that was made from a file ends in a newline.
        let url = Url::parse(url.trim()).map_err(|cause| WebhookError::Url(cause.to_string()))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(WebhookError::Url("it has another scheme".into()));
        }
        let key = match key.map(str::trim) {
            Some("") => return Err(WebhookError::BlankKey),
            key => key.map(|key| hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes())),
        };
        Ok(Self { url, key, format, reasons: reasons(events)?, cluster: cluster.filter(|name| !name.is_empty()) })
    }

    pub(super) fn wants(&self, reason: Reason) -> bool {
        self.reasons.as_ref().is_none_or(|reasons| reasons.contains(&reason))
    }
}

fn reasons(events: &[String]) -> Result<Option<Vec<Reason>>, WebhookError> {
    let given = events.iter().map(|name| name.trim()).filter(|name| !name.is_empty());
    let (all, named): (Vec<_>, Vec<_>) = given.partition(|name| name.eq_ignore_ascii_case("all"));
    let find = |name: &str| {
        let found = Reason::ALL.iter().copied().find(|reason| reason.to_string().eq_ignore_ascii_case(name));
        found.ok_or_else(|| WebhookError::Event(name.into()))
    };
    let named = named.into_iter().map(find).collect::<Result<Vec<_>, _>>()?;
    Ok(all.is_empty().then(|| if named.is_empty() { USUAL.into() } else { named }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn webhook(url: &str, key: Option<&str>, events: &[&str]) -> Result<Webhook, WebhookError> {
        let events: Vec<_> = events.iter().map(ToString::to_string).collect();
        Webhook::new(url, key, NotifyFormat::default(), &events, None)
    }

    #[test]
    fn the_filter_is_the_usual_events_the_named_ones_or_all() {
        let wanted = |events: &[&str]| {
            let webhook = webhook("https://hooks.example/a\n", None, events).unwrap();
            [Reason::Deployed, Reason::RolledBack, Reason::Resumed].map(|reason| webhook.wants(reason))
        };
        assert_eq!(wanted(&[]), [true, true, false]);
        assert_eq!(wanted(&["rolledback", " Resumed", ""]), [false, true, true]);
        assert_eq!(wanted(&["all"]), [true; 3]);
    }

    #[test]
    fn a_wrong_setting_is_named_without_the_url() {
        for (url, key, events, said) in [
            ("hooks.example/hush", None, "", "--notify-url"),
            ("hush://hooks.example/hush", None, "", "another scheme"),
            ("https://hush:hush/hush", None, "", "port"),
            ("https://hooks.example/hush", Some("\n"), "", "--notify-hmac-key"),
            ("https://hooks.example/hush", None, "Rollback", "\"Rollback\" is not `all` or one of Deployed, "),
        ] {
            let error = webhook(url, key, &[events]).err().unwrap();
            let text = format!("{error} {error:?}");
            assert!(text.contains(said) && !text.contains("hush"), "{text}");
        }
    }
}
