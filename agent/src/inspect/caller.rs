//! Who gives an order, and when.

use std::time::Duration;

use controller_core::api::caller::Caller;
use controller_core::api::object::Object;
use controller_core::cluster::client::Client;
use controller_core::cluster::resource::Kind;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::error::Cause;

/// Apart from the agent's own, whose writes would otherwise take the annotations away.
pub const FIELD_MANAGER: &str = "mooring-cli";
/// A server gives its time in whole seconds.
const CLOCKS_AGREE: SignedDuration = SignedDuration::from_secs(2);

/// An order is not refused because the server will not say who gives it, as before Kubernetes 1.27.
pub async fn caller(client: &Client) -> Caller {
    let mut review = Value::Null;
    for version in ["authentication.k8s.io/v1", "authentication.k8s.io/v1beta1"] {
        let kind = Kind::cluster_scoped(version, "SelfSubjectReview", "selfsubjectreviews");
        if let Ok(answer) = client.create(&kind.all(""), &json!({"apiVersion": version, "kind": kind.name})).await {
            review = answer;
            break;
        }
    }
    // Of two orders the later stands, which must not depend on the clock of someone's laptop.
    let (own, servers) = (Timestamp::now(), review.text("/metadata/creationTimestamp").parse::<Timestamp>().ok());
    Caller {
        user: review.text("/status/userInfo/username").into(),
        via: String::new(),
        order: format!("{:016x}", fastrand::u64(..)),
        time: Some(servers.filter(|time| time.duration_since(own).abs() > CLOCKS_AGREE).unwrap_or(own)),
    }
}

/// When a hold or a suspension ends.
pub(super) fn end_after(start: Timestamp, length: Duration) -> Result<Timestamp, Cause> {
    let end = start.checked_add(length).ok().filter(|_| length >= Duration::from_secs(1));
    end.ok_or_else(|| Cause::Input("--for must be at least 1s; `resume` ends a hold or a suspension".into()))
}
