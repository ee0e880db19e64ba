//! An order from the hub: an annotation on a BundleDeployment, one for each verb, and what has come of it.

use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use super::caller::Caller;
use super::lenient::is_zero;

/// The verb follows. A later format gets another prefix, which this release then does not read.
pub const PREFIX: &str = "v1.order.mooring.dev/";
/// After the verb, for an order that is ahead of a cluster's turn. So it replaces none for the version that is there.
const AHEAD: &str = ".next";
/// In bytes.
pub const MAX_REASON: usize = 500;
const MAX_FIELD: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Verb {
    Approve,
    Deploy,
    Retry,
    Rollback,
    Suspend,
    Resume,
    Hold,
    #[default]
    Sync,
}

impl Verb {
    /// A suspension and a hold are there to outlast a version, and so is their end.
    pub fn lapses_with_its_version(self) -> bool {
        !matches!(self, Self::Suspend | Self::Hold | Self::Resume)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HubOrder {
    /// It is in the annotation's key.
    #[serde(skip)]
    pub verb: Verb,
    pub id: String,
    pub time: Timestamp,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub user: String,
    /// The version that the cluster had been sent.
    #[serde(rename = "deploymentID")]
    pub deployment_id: String,
    /// The order is for the version after that one, if it comes with this commit.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub next_commit: String,
    /// Or with this Content, since a later commit may be the one that brings it.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub next_content: String,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub reason: String,
    /// The end of a suspension or a hold.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub until: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub prune: bool,
}

impl HubOrder {
    /// `None` for an annotation that is no order. An error says why one cannot be read.
    pub fn parse(key: &str, text: &str) -> Option<Result<Self, String>> {
        let verb = key.strip_prefix(PREFIX)?;
        let read = || {
            let verb = verb.trim_end_matches(AHEAD).parse().map_err(|_| "there is no such order".to_owned())?;
            let order = Self { verb, ..serde_json::from_str(text).map_err(|error| error.to_string())? };
            let fields = [&order.id, &order.user, &order.deployment_id, &order.next_commit, &order.next_content];
            if order.id.is_empty() {
                Err("its id is empty".into())
            } else if order.annotation() != key {
                Err(format!("it belongs under {}", order.annotation()))
            } else if order.reason.len() > MAX_REASON || fields.iter().any(|field| field.len() > MAX_FIELD) {
                Err(format!("its reason may have {MAX_REASON} bytes, and any other field {MAX_FIELD}"))
            } else {
                Ok(order)
            }
        };
        Some(read().map_err(|why: String| format!("the order {key} cannot be read: {why:.200}")))
    }

    pub fn is_ahead(&self) -> bool {
        !self.next_commit.is_empty()
    }

    pub fn annotation(&self) -> String {
        format!("{PREFIX}{}{}", self.verb, if self.is_ahead() { AHEAD } else { "" })
    }

    /// Whether that is about this order, or about another under the same annotation.
    pub fn shares_place_with(&self, outcome: &OrderOutcome) -> bool {
        outcome.verb.parse() == Ok(self.verb) && outcome.ahead == self.is_ahead()
    }

    pub fn caller(&self) -> Caller {
        Caller { user: self.user.clone(), via: "hub".into(), order: self.id.clone(), time: Some(self.time) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
pub enum OrderResult {
    Refused,
    /// Its version was replaced, or its time ran out, before it could be carried out.
    Lapsed,
    /// A later order says otherwise.
    Superseded,
    /// It is for a version that the cluster has yet to be sent.
    Waiting,
    /// It is taken once Helm has stopped.
    Received,
    Underway,
    Done,
    /// A result that only a later release knows reads as this one.
    #[default]
    #[serde(other)]
    Failed,
}

/// What has come of the last order under one annotation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OrderOutcome {
    pub verb: String,
    /// It was given before the cluster's turn had come.
    #[serde(skip_serializing_if = "is_zero")]
    pub ahead: bool,
    pub id: String,
    /// When it was given.
    #[schemars(with = "String")]
    pub time: Timestamp,
    /// `Waiting`, `Received`, `Underway`, `Done`, `Failed`, `Refused`, `Lapsed` or `Superseded`.
    #[schemars(with = "String")]
    pub result: OrderResult,
    #[serde(skip_serializing_if = "is_zero")]
    pub message: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str =
        r#"{"id":"7","time":"2030-01-01T00:00:00Z","user":"kim","deploymentID":"a:b","reason":"slow"}"#;

    #[test]
    fn an_order_of_the_first_format_opens_whole() {
        let order = HubOrder::parse("v1.order.mooring.dev/rollback", STORED).unwrap().unwrap();
        assert_eq!((order.verb, serde_json::to_string(&order).unwrap()), (Verb::Rollback, STORED.into()));
    }

    #[test]
    fn one_that_cannot_be_read_names_the_cause() {
        let problem = |verb: &str, text: &str| HubOrder::parse(&format!("{PREFIX}{verb}"), text).unwrap().unwrap_err();
        assert!(problem("explode", STORED).contains("no such order"));
        assert!(problem("approve", r#"{"id":"7","time":"2030-01-01T00:00:00Z"}"#).contains("deploymentID"));
        assert!(problem("suspend", &STORED.replace("slow", &"x".repeat(501))).contains("500 bytes"));
        assert_eq!(HubOrder::parse("team", "x"), None);
    }
}
