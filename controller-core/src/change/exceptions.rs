//! Refusals of a dry run that say nothing about the real one, because the release itself brings what is missing.

use serde_json::Value;

use crate::api::error::ApiError;
use crate::api::keys::ObjectKey;
use crate::api::marks::ADMISSION_GROUP;
use crate::api::object::Object;
use crate::bundle::{merge_keys, post_render};

pub struct DryRunExceptions<'a> {
    /// New and changed objects that are not refused themselves, and those that leave.
    pub changing: Vec<&'a ObjectKey>,
    /// Those that are written ahead of their instances, or with them.
    pub crds: Vec<&'a Value>,
    /// A Job or Pod runs first, and may do anything that its account can.
    pub has_first_hook: bool,
    /// The release has an admission webhook, which may be down until this very upgrade.
    pub has_webhook: bool,
}

impl DryRunExceptions<'_> {
    pub fn cover(&self, key: &ObjectKey, object: &Value, refusal: &ApiError) -> bool {
        let message = refusal.to_string().to_lowercase();
        let is_custom = !merge_keys::is_built_in(&key.api_version);
        if ["dry run", "dry-run", "dryrun"].iter().any(|words| message.contains(words)) && message.contains("webhook") {
            return true;
        }
        if self.crds.iter().any(|crd| post_render::defines(crd, object)) {
            return refusal.is_absent() || refusal.proves_invalid() || refusal.code() == 500;
        }
        // No hook gives the account more rights.
        let lacks_rights = refusal.lacks_rights();
        let is_verdict = refusal.is_absent() || matches!(refusal.code(), 400 | 403 | 422);
        if self.has_first_hook
            && !post_render::is_hook(object)
            && is_verdict
            && !lacks_rights
            && (is_custom || !refusal.proves_invalid())
        {
            return true;
        }
        if refusal.code() == 500 && self.has_webhook && message.contains("webhook") {
            return true;
        }
        let may_lift = |other: &&ObjectKey| match other.kind.as_str() {
            "Namespace" => other.name == key.namespace,
            "ResourceQuota" | "LimitRange" => other.namespace == key.namespace && refusal.code() == 403,
            "Service" if refusal.is_taken() => true,
            "APIService" => refusal.is_absent(),
            _ => other.group() == ADMISSION_GROUP || names(&message, other),
        };
        let is_open = (is_verdict || refusal.code() == 500) && !refusal.proves_invalid() && !lacks_rights;
        is_open && self.changing.iter().filter(|other| **other != key).any(may_lift)
    }

    /// A hook may delete the object, as many charts' hooks do.
    pub fn cover_immutable(&self) -> bool {
        self.has_first_hook
    }

    pub fn is_webhook(object: &Value) -> bool {
        ObjectKey::of(object).group() == ADMISSION_GROUP && !object.items("/webhooks").is_empty()
    }
}

/// Whether the message speaks of that object, as in `serviceaccount "web" not found`.
fn names(message: &str, other: &ObjectKey) -> bool {
    let words: Vec<&str> = message.split(|each: char| !each.is_alphanumeric() && !"-.:".contains(each)).collect();
    let kind = other.kind.to_lowercase();
    let is_kind = |word: &&str| {
        word.split('.')
            .next()
            .is_some_and(|word| word.strip_prefix(&kind).is_some_and(|rest| ["", "s", "es"].contains(&rest)))
    };
    words.iter().any(is_kind) && words.iter().any(|word| word.trim_end_matches([':', '.']) == other.name.to_lowercase())
}

/// Whether the API server's refusal quotes the name of this object, or of one of its webhooks.
pub(super) fn is_named_in(object: &Value, refusal: &ApiError) -> bool {
    if ObjectKey::of(object).group() != ADMISSION_GROUP {
        return false;
    }
    let message = refusal.to_string();
    let webhooks = object.items("/webhooks").iter().map(|webhook| format!("webhook \"{}\"", webhook.text("/name")));
    let policy = format!("'{}'", object.name());
    webhooks.chain([policy]).any(|name| message.contains(&name))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refusal(code: u16, reason: &str, message: &str) -> ApiError {
        let status =
            json!({"code": code, "reason": reason, "message": message, "details": {"causes": [{"field": "spec"}]}});
        ApiError::Refused(serde_json::from_value(status).unwrap())
    }

    fn covers(changing: &[ObjectKey], has_first_hook: bool, api_version: &str, refusal: &ApiError) -> bool {
        let exceptions = DryRunExceptions {
            changing: changing.iter().collect(),
            crds: Vec::new(),
            has_first_hook,
            has_webhook: false,
        };
        exceptions.cover(&ObjectKey::new(api_version, "Thing", "ns", "web"), &json!({}), refusal)
    }

    #[test]
    fn what_arrives_with_the_release_lifts_only_a_refusal_that_names_it() {
        let role = [ObjectKey::new("rbac.authorization.k8s.io/v1", "Role", "ns", "web")];
        assert!(covers(
            &role,
            false,
            "v1",
            &refusal(404, "NotFound", r#"roles.rbac.authorization.k8s.io "web" not found"#)
        ));
        assert!(!covers(
            &role,
            false,
            "v1",
            &refusal(403, "Forbidden", r#"things "web" is forbidden: exceeded quota"#)
        ));
        let home = [ObjectKey::new("v1", "Namespace", "", "ns")];
        assert!(covers(&home, false, "v1", &refusal(404, "NotFound", r#"namespaces "ns" not found"#)));
        assert!(!covers(&home, false, "v1", &refusal(422, "Invalid", "port: 99999")));
        assert!(!covers(&home, false, "v1", &refusal(502, "", "Bad Gateway")));
    }

    #[test]
    fn a_hook_can_change_a_schema_but_not_what_kubernetes_allows_or_the_accounts_rights() {
        let invalid = refusal(422, "Invalid", "no");
        assert!(covers(&[], true, "example.com/v1", &invalid));
        assert!(!covers(&[], true, "v1", &invalid) && !covers(&[], false, "example.com/v1", &invalid));
        assert!(!covers(&[], true, "v1", &refusal(403, "Forbidden", r#"things is forbidden: User "x" cannot create"#)));
    }

    #[test]
    fn a_webhook_that_takes_no_dry_run_blocks_nothing() {
        assert!(covers(
            &[],
            false,
            "v1",
            &refusal(400, "BadRequest", r#"admission webhook "x" does not support dry run"#)
        ));
    }
}
