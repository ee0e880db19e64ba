//! The cluster's nodes.

use futures::TryStreamExt;
use serde_json::{Value, json};

use super::downstream::Downstream;
use super::resource::Kind;
use crate::api::error::ApiError;
use crate::api::object::Object;

impl Downstream {
    /// Read as the agent, and without the large parts of each, such as its list of images.
    pub async fn nodes(&self) -> Result<Vec<Value>, ApiError> {
        let trim = |node: Value| {
            let (metadata, status) = (&node["metadata"], &node["status"]);
            let ready: Vec<_> = status.items("/conditions").iter().filter(|each| each["type"] == "Ready").collect();
            json!({
                "metadata": {"name": node.name(), "labels": metadata["labels"], "deletionTimestamp": metadata["deletionTimestamp"]},
                "spec": node["spec"],
                "status": {"conditions": ready, "nodeInfo": {"kubeletVersion": status["nodeInfo"]["kubeletVersion"]}},
            })
        };
        let kind = Kind::nodes();
        self.as_account(None).list(&kind, kind.all("")).map_ok(trim).try_collect().await
    }
}
