//! The whole fleet, from the manager's cluster alone. It reads only what Fleet's own agent reports too.

mod query;
mod report;
mod selector;
mod state;
#[cfg(test)]
mod tests;
mod wait;
mod wire;

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

pub use self::query::HubQuery;
use self::report::Tally;
pub use self::report::{HubBundle, HubCluster, HubGroup, HubStatus};
pub use self::state::HubState;
use super::agents::{Access, Inspector};
use super::error::{Cause, InspectError};
use controller_core::api::error::ApiError;
use controller_core::api::names;
use controller_core::cluster::client::Client;
use controller_core::cluster::resource::{Kind, Url};

const PAGE_SIZE: &str = "500";

/// A connection to the manager's cluster.
pub struct Hub {
    client: Client,
}

impl Hub {
    /// Reads the kubeconfig. It makes no request yet.
    pub async fn connect(access: &Access) -> Result<Self, InspectError> {
        Ok(Self { client: Inspector::connect(access).await?.client })
    }

    /// Each bundle across its clusters. It is an error if a bundle is named and no cluster has it.
    pub async fn status(&self, query: &HubQuery) -> Result<HubStatus, InspectError> {
        let status = self.tally(query).await?.finish();
        match &query.bundle {
            Some(name) if status.bundles.is_empty() => {
                let hint = "no selected cluster has it; `mooring hub status` lists them".into();
                Err(Cause::NoBundle { name: name.clone(), hint }.into())
            }
            _ => Ok(status),
        }
    }

    /// Rests between two readings, so that a reader takes at most a quarter of a large manager's time.
    pub async fn rest(reading_began: Instant) {
        tokio::time::sleep((reading_began.elapsed() * 3).max(Duration::from_secs(1))).await;
    }

    async fn tally<'a>(&self, query: &'a HubQuery) -> Result<Tally<'a>, Cause> {
        if let Some(bad) = query.bundle.as_ref().filter(|name| !name.split('.').all(names::is_dns_label)) {
            return Err(Cause::Input(format!("{bad:?} cannot name a bundle")));
        }
        let selector = selector::parse(query.selector.as_deref().unwrap_or_default()).map_err(Cause::Input)?;
        let mut tally = Tally::new(query, selector, Timestamp::now());
        match self.each(fleet_kind("Cluster", "clusters").all(""), |cluster| tally.add_cluster(cluster)).await {
            // Without the clusters' labels, a selector would choose wrongly.
            Err(error) if matches!(error.code(), 403 | 404) && query.selector.is_none() => {
                tally.warn(format!("check-ins are unknown, since Clusters cannot be listed: {error}"));
            }
            listed => listed.map_err(Cause::during("list Clusters"))?,
        }
        let listed = self.each(named(&Kind::bundle_deployments(), query), |each| tally.add_deployment(each)).await;
        listed.map_err(|error| match error.code() {
            404 => Cause::Input("this cluster has no BundleDeployments; give the manager's kubeconfig".into()),
            _ => Cause::during("list BundleDeployments")(error),
        })?;
        Ok(tally)
    }

    /// Holds one page at a time.
    async fn each<T: DeserializeOwned>(&self, url: Url, mut take: impl FnMut(T)) -> Result<(), ApiError> {
        #[derive(Deserialize)]
        struct Page<T> {
            metadata: Position,
            items: Vec<T>,
        }
        #[derive(Deserialize)]
        struct Position {
            r#continue: Option<String>,
        }
        let first = url.query("limit", PAGE_SIZE);
        // From the server's cache, which spares it decoding every object. With the version 0 it would not page.
        let mut next = Some(first.clone().query("resourceVersion", "1").query("resourceVersionMatch", "NotOlderThan"));
        while let Some(url) = next {
            let page: Page<T> = self.client.get_as(&url).await?;
            page.items.into_iter().for_each(&mut take);
            let token = page.metadata.r#continue.filter(|token| !token.is_empty());
            next = token.map(|token| first.clone().query("continue", &token));
        }
        Ok(())
    }
}

fn fleet_kind(name: &str, plural: &str) -> Kind {
    Kind::namespaced("fleet.cattle.io/v1alpha1", name, plural)
}

/// A BundleDeployment has its Bundle's name.
fn named(kind: &Kind, query: &HubQuery) -> Url {
    match &query.bundle {
        Some(name) => kind.all("").query("fieldSelector", &format!("metadata.name={name}")),
        None => kind.all(""),
    }
}
