//! Reading the manager's objects once.

use std::time::Duration;

use controller_core::api::error::ApiError;
use controller_core::api::names;
use controller_core::cluster::client::Client;
use controller_core::cluster::resource::Url;
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use tokio::time::Instant;

use super::clusters::HubClusters;
use super::fleet::{Fleet, Objects, Rollout};
use super::query::HubQuery;
use super::report::HubStatus;
use super::wire::{Bundle, Deployment, FleetObject};
use crate::folder;
use crate::inspect::agents::{Access, Inspector};
use crate::inspect::error::{Cause, InspectError};

const PAGE_SIZE: &str = "500";

/// A connection to the manager's cluster.
pub struct Hub {
    pub(super) client: Client,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Freshness {
    /// From the server's cache, which spares it decoding every object.
    Cached,
    /// For a decision. The BundleDeployments are then at least as new as the Bundle's status.
    Latest,
}

impl Hub {
    /// Reads the kubeconfig. It makes no request yet.
    pub async fn connect(access: &Access) -> Result<Self, InspectError> {
        Ok(Self { client: Inspector::connect(access).await?.client })
    }

    /// Each bundle across its clusters. It is an error if a bundle is named and no cluster has it.
    pub async fn status(&self, query: &HubQuery) -> Result<HubStatus, InspectError> {
        let fleet = self.read(query, Freshness::Cached).await?;
        let bundles: Vec<_> = fleet.rollouts(query, Timestamp::now()).iter().map(Rollout::summary).collect();
        match &query.bundle {
            Some(name) if bundles.is_empty() => Err(self.no_bundle(name).await.into()),
            _ => Ok(HubStatus { bundles, warnings: fleet.warnings() }),
        }
    }

    pub async fn clusters(&self, query: &HubQuery) -> Result<HubClusters, InspectError> {
        let fleet = self.read(query, Freshness::Cached).await?;
        Ok(HubClusters { clusters: fleet.clusters(query, Timestamp::now()), warnings: fleet.warnings() })
    }

    /// Rests between two readings, so that a reader takes at most a quarter of a large manager's time.
    pub async fn rest(reading_began: Instant) {
        tokio::time::sleep((reading_began.elapsed() * 3).max(Duration::from_secs(1))).await;
    }

    pub(super) async fn no_bundle(&self, name: &str) -> Cause {
        let known = self.bundle_names().await.unwrap_or_default();
        let hint = match folder::suggestion(name, known.iter().map(String::as_str)) {
            Some(nearest) if nearest != name => format!("did you mean {nearest}?"),
            _ => "no selected cluster has it; `mooring hub status` lists them".into(),
        };
        Cause::NoBundle { name: name.into(), hint }
    }

    pub async fn bundle_names(&self) -> Result<Vec<String>, ApiError> {
        match self.names::<Bundle>().await {
            Ok(names) if !names.is_empty() => Ok(names),
            _ => self.names::<Deployment>().await,
        }
    }

    pub async fn cluster_names(&self) -> Result<Vec<String>, ApiError> {
        self.names::<super::wire::Cluster>().await
    }

    async fn names<T: FleetObject>(&self) -> Result<Vec<String>, ApiError> {
        crate::inspect::names::list(&self.client, &T::kind(), "").await
    }

    pub(super) async fn read(&self, query: &HubQuery, freshness: Freshness) -> Result<Fleet, Cause> {
        let name = query.bundle.as_deref();
        if let Some(bad) = name.filter(|name| !name.split('.').all(names::is_dns_label)) {
            return Err(Cause::Input(format!("{bad:?} cannot name a bundle")));
        }
        let clusters = self.list_if_allowed(None, Freshness::Cached).await?;
        // Without the clusters' labels, a selector would choose wrongly.
        if let Some(problem) = clusters.problem.clone().filter(|_| !query.selector.selects_all()) {
            return Err(Cause::Input(problem));
        }
        let groups = self.list_if_allowed(None, Freshness::Cached).await?;
        let bundles = self.list_if_allowed(name, freshness).await?;
        let deployments = self.list(name, freshness).await.map_err(|error| match error.code() {
            404 => Cause::Input("this cluster has no BundleDeployments; give the manager's kubeconfig".into()),
            _ => Cause::during("list BundleDeployments")(error),
        })?;
        let fleet = Fleet { deployments, clusters, groups, bundles };
        check_clusters(&fleet, query)?;
        Ok(fleet)
    }

    async fn list_if_allowed<T: FleetObject>(&self, name: Option<&str>, how: Freshness) -> Result<Objects<T>, Cause> {
        match self.list(name, how).await {
            // Without Fleet's manager, the kind may not exist.
            Err(error) if error.code() == 404 => Ok(Objects::default()),
            Err(error) if error.code() == 403 => {
                Ok(Objects { problem: Some(format!("cannot list {}s: {error}", T::KIND)), ..Objects::default() })
            }
            listed => listed.map_err(Cause::during(format!("list {}s", T::KIND))),
        }
    }

    /// A BundleDeployment has its Bundle's name.
    async fn list<T: FleetObject>(&self, name: Option<&str>, freshness: Freshness) -> Result<Objects<T>, ApiError> {
        #[derive(Deserialize)]
        struct Page<T> {
            metadata: Position,
            items: Vec<T>,
        }
        #[derive(Deserialize)]
        struct Position {
            r#continue: Option<String>,
        }
        let mut first: Url = T::kind().all("").query("limit", PAGE_SIZE);
        if let Some(name) = name {
            first = first.query("fieldSelector", &format!("metadata.name={name}"));
        }
        let mut next = Some(match freshness {
            // With the version 0 it would not page.
            Freshness::Cached => {
                first.clone().query("resourceVersion", "1").query("resourceVersionMatch", "NotOlderThan")
            }
            Freshness::Latest => first.clone(),
        });
        let mut objects = Objects::default();
        while let Some(url) = next {
            let page: Page<T> = self.client.get_as(&url).await?;
            page.items.into_iter().for_each(|each| objects.insert(each));
            let token = page.metadata.r#continue.filter(|token| !token.is_empty());
            next = token.map(|token| first.clone().query("continue", &token));
        }
        Ok(objects)
    }
}

/// A misspelt name must not pass for a cluster that lacks the bundle.
fn check_clusters(fleet: &Fleet, query: &HubQuery) -> Result<(), Cause> {
    if query.clusters.is_empty() {
        return Ok(());
    }
    let all = fleet.clusters(&HubQuery::default(), Timestamp::now());
    let known = || all.iter().map(|cluster| &*cluster.name);
    let Some(name) = query.clusters.iter().find(|name| known().all(|each| each != *name)) else { return Ok(()) };
    let hint = folder::suggestion(name, known())
        .map_or_else(|| "`mooring hub clusters` lists them".into(), |nearest| format!("did you mean {nearest}?"));
    Err(Cause::Input(format!("there is no cluster {name:?}; {hint}")))
}

/// Whether the same reading may work later.
pub(super) fn may_pass(error: &Cause) -> bool {
    // With 410, the server has forgotten the list between two pages.
    error.is_transient() || matches!(error, Cause::Cluster { error, .. } if error.code() == 410)
}
