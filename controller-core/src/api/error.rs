//! What a request to an API server can end in.

use std::error::Error;

use kube::core::Status;

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{}", if .0.message.is_empty() { format!("the API server answered {}", .0.code) } else { .0.message.clone() })]
    Refused(Box<Status>),
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
    #[error("the API server's answer cannot be read: {0}")]
    Unreadable(String),
    #[error("the cluster does not serve the kind {kind} in {api_version}")]
    UnknownKind { api_version: String, kind: String },
}

impl ApiError {
    /// The HTTP status, or 0 if the server gave none.
    pub fn code(&self) -> u16 {
        if let Self::Refused(status) = self { status.code } else { 0 }
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == 409 && !self.is_webhook_denial()
    }

    pub fn is_absent(&self) -> bool {
        (self.code() == 404 && !self.is_webhook_denial()) || matches!(self, Self::UnknownKind { .. })
    }

    pub fn is_invalid(&self) -> bool {
        self.code() == 422 && !self.is_webhook_denial()
    }

    /// A webhook chooses its own code, reason and fields, so only the API server's prefix tells its denial.
    pub fn is_webhook_denial(&self) -> bool {
        matches!(self, Self::Refused(status) if status.message.starts_with("admission webhook "))
    }

    /// The fields that the server objects to, such as `spec.ports[0].port`.
    pub fn fields(&self) -> Vec<&str> {
        let Self::Refused(status) = self else { return Vec::new() };
        let causes = status.details.iter().flat_map(|details| &details.causes);
        causes.map(|cause| cause.field.as_str()).filter(|field| !field.is_empty()).collect()
    }

    /// Whether the API server itself finds fault with the object. An admission policy's or a proxy's refusal may pass.
    pub fn proves_invalid(&self) -> bool {
        let Self::Refused(status) = self else { return false };
        match (status.code, status.reason.as_str()) {
            _ if self.is_webhook_denial() => false,
            // Whoever has the address or port may give it up.
            (422, "Invalid") => !self.fields().is_empty() && !self.is_taken(),
            (400, "BadRequest") | (413, "RequestEntityTooLarge") => true,
            _ => false,
        }
    }

    /// Whether the user may not do this at all. A quota or a policy answers 403 too.
    pub fn lacks_rights(&self) -> bool {
        self.code() == 403 && self.to_string().contains("forbidden: User")
    }

    /// Whether another Service has the address or the node port. The server has no reason of its own for that.
    pub fn is_taken(&self) -> bool {
        self.is_invalid() && self.to_string().contains("already allocated")
    }

    /// Whether the API server itself says that this very object does not exist.
    /// A proxy or a missing CRD also answers 404, but without naming it.
    pub fn proves_absence_of(&self, plural: &str, name: &str) -> bool {
        let Self::Refused(status) = self else { return false };
        let names_it = status.details.as_ref().is_some_and(|details| details.name == name && details.kind == plural);
        status.code == 404 && status.reason == "NotFound" && names_it
    }

    /// Whether the write would change a field that cannot change.
    pub fn is_immutable(&self) -> bool {
        const WORDS: [&str; 5] = ["immutable", "may not change", "cannot change", "may not be updated", "updates to"];
        self.is_invalid() && WORDS.iter().any(|words| self.to_string().contains(words))
    }

    pub fn unreadable(error: &serde_json::Error) -> Self {
        // The error's own text can quote a value.
        Self::Unreadable(format!("{:?} error at column {}", error.classify(), error.column()))
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status),
            kube::Error::SerdeError(error) => Self::unreadable(&error),
            kube::Error::FromUtf8(_) => Self::Unreadable("it is not UTF-8".into()),
            kube::Error::Service(error) => Self::Unreachable(causes(error.as_ref())),
            other => Self::Unreachable(causes(&other)),
        }
    }
}

/// The error with its causes, which is where TLS and DNS failures say what is wrong.
pub fn causes(error: &(dyn Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| (*cause).source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_webhooks_denial_proves_nothing_whatever_its_code() {
        for (code, reason) in [(400, "BadRequest"), (404, "NotFound"), (409, "Conflict"), (422, "Invalid")] {
            let message = r#"admission webhook "check.example.com" denied the request: size is immutable"#;
            let status =
                json!({"code": code, "reason": reason, "message": message, "details": {"causes": [{"field": "spec"}]}});
            let denial = ApiError::Refused(serde_json::from_value(status).unwrap());
            assert!(!denial.proves_invalid() && !denial.is_immutable() && !denial.is_conflict() && !denial.is_absent());
        }
    }

    #[test]
    fn only_a_not_found_that_names_the_object_proves_its_absence() {
        let proves = |status| {
            ApiError::Refused(serde_json::from_value(status).unwrap()).proves_absence_of("bundledeployments", "shop")
        };
        let details = json!({"name": "shop", "kind": "bundledeployments"});
        assert!(proves(json!({"code": 404, "reason": "NotFound", "details": details})));
        assert!(!proves(json!({"code": 403, "reason": "Forbidden", "details": details})));
        assert!(!proves(json!({"code": 404, "reason": "NotFound", "details": {}})));
        assert!(!proves(json!({"code": 404, "reason": "NotFound", "details": {"name": "shop", "kind": "namespaces"}})));
        assert!(!proves(json!({"code": 404, "message": "404 page not found"})));
    }
}
