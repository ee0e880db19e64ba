//! The requests of one service account, from the API server's audit log.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;

use serde_json::{Value, json};

/// The rig and the controllers use the admin's token, so service accounts are the agents and their children.
pub(super) fn policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
    })
}

#[derive(Clone, Debug)]
pub struct Request {
    /// `get`, `list`, `watch`, `create`, `update`, `patch` or `delete`.
    pub verb: String,
    pub uri: String,
    /// The plural. Empty for discovery and the like.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub code: u64,
    pub user_agent: String,
    /// The user that was impersonated, or empty.
    pub acting_as: String,
}

impl Request {
    /// A write that is not a dry run.
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch") && !self.uri.contains("dryRun=")
    }

    /// What even an idle agent does: watch, hold its leases and check in.
    pub fn is_upkeep(&self) -> bool {
        self.verb == "watch" || self.resource == "leases" || self.resource == "clusters"
    }
}

/// A place in the log.
pub struct Audit {
    log: PathBuf,
    start: u64,
    user: String,
}

impl Audit {
    pub(super) fn from_now(log: PathBuf, user: String) -> Self {
        Self { start: log.metadata().map_or(0, |file| file.len()), log, user }
    }

    /// The requests that were answered since this place was taken. A watch counts when it starts.
    pub fn requests(&self) -> Vec<Request> {
        let Ok(mut log) = File::open(&self.log) else { return Vec::new() };
        log.seek(SeekFrom::Start(self.start)).expect("the audit log is a file");
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        (BufReader::new(log).lines().map_while(Result::ok))
            .filter(|line| line.contains(&self.user))
            .filter_map(|line| serde_json::from_str::<Value>(&line).ok())
            .filter(|event| event["user"]["username"] == self.user.as_str())
            .filter(|event| (event["verb"] == "watch") == (event["stage"] == "ResponseStarted"))
            .map(|event| Request {
                verb: text(&event["verb"]),
                uri: text(&event["requestURI"]),
                resource: text(&event["objectRef"]["resource"]),
                namespace: text(&event["objectRef"]["namespace"]),
                name: text(&event["objectRef"]["name"]),
                code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
                user_agent: text(&event["userAgent"]),
                acting_as: text(&event["impersonatedUser"]["username"]),
            })
            .collect()
    }

    /// The requests that are not upkeep.
    pub fn work(&self) -> Vec<Request> {
        self.requests().into_iter().filter(|request| !request.is_upkeep()).collect()
    }
}
