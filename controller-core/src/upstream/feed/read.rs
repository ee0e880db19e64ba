//! Reads named BundleDeployments in as few bytes as the API server allows.

use std::collections::HashMap;

use futures::{StreamExt, stream};
use serde_json::Value;

use crate::api::object::Object;
use crate::api::{marks, names};
use crate::cluster::error::ApiError;
use crate::cluster::resource::Kind;
use crate::upstream::manager::Upstream;

const PARALLEL_READS: usize = 16;
/// Proxies refuse long URLs, commonly from 8 KiB on.
const SELECTOR_LIMIT: usize = 4000;
/// The API server compresses only larger answers.
const COMPRESSED_FROM: usize = 128 << 10;

pub type Read = (String, Result<Value, ApiError>);

/// The bytes that an object would take up in an indented answer, at least.
pub fn indented_size(object: &Value) -> usize {
    format!("{object:#}").len()
}

impl Upstream {
    /// One result for each name. `usual_size` is the [`indented_size`] that each object is expected to have.
    pub(super) async fn read(&self, names: Vec<String>, usual_size: usize) -> Vec<Read> {
        let mut listed = HashMap::new();
        for group in selectable(&names).into_iter().filter(|group| group.len() > 1) {
            listed.extend(self.select(&group, usual_size).await.into_iter().map(|it| (it.name().to_owned(), it)));
        }
        let one = |name: String| {
            let listed = listed.remove(&name);
            async move {
                let url = Kind::bundle_deployments().one(&self.namespace, &name);
                let object = if let Some(object) = listed { Ok(object) } else { self.client.get(&url).await };
                (name, object)
            }
        };
        stream::iter(names).map(one).buffered(PARALLEL_READS).collect().await
    }

    /// The manager labels each with its own name. One that this misses, for whatever reason, is read by itself.
    async fn select(&self, names: &[&str], usual_size: usize) -> Vec<Value> {
        let selector = format!("{} in ({})", marks::BUNDLE_NAME, names.join(","));
        let mut url = Kind::bundle_deployments().all(&self.namespace).query("labelSelector", &selector);
        // Indented, an answer is large enough to be compressed much sooner, and ends up smaller than a plain one.
        if names.len() * usual_size > COMPRESSED_FROM {
            url = url.query("pretty", "true");
        }
        self.client.page(&url).await.map(|page| page.items).unwrap_or_default()
    }
}

/// The names that can be label values, in groups that each fit into a URL.
fn selectable(names: &[String]) -> Vec<Vec<&str>> {
    let (mut groups, mut group, mut length) = (Vec::new(), Vec::new(), 0);
    for name in names.iter().filter(|name| name.len() <= 63 && name.split('.').all(names::is_dns_label)) {
        let escaped = name.len() + "%2C".len();
        if length + escaped > SELECTOR_LIMIT {
            groups.push(std::mem::take(&mut group));
            length = 0;
        }
        group.push(name.as_str());
        length += escaped;
    }
    groups.push(group);
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_takes_only_label_values_and_stays_short() {
        let odd = ["shop".into(), "a,b)".into(), "x".repeat(64), "v1.2".into()];
        assert_eq!(selectable(&odd), [["shop", "v1.2"]]);
        let long = vec!["x".repeat(63); 100];
        assert_eq!(selectable(&long).iter().map(Vec::len).collect::<Vec<_>>(), [60, 40]);
    }
}
