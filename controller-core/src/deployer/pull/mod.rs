//! Has the kubelets pull a version's images, or show that they have them. See [`crate::pull`] for how.

mod register;
mod single;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::join_all;
use futures::{StreamExt, stream};
use serde_json::{Value, json};

pub use self::register::PullRegister;
use self::register::Reservation;
use self::single::{Pull, PullEnd};
use super::error::DeployError;
use super::namespace;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::marks;
use crate::api::object::Object;
use crate::bundle::redact::Redactor;
use crate::cluster::downstream::Downstream;
use crate::cluster::resource::Kind;
use crate::lifecycle::event::Images;
use crate::pull::images::{Demand, Image, PullPolicy, Workload};
use crate::pull::nodes;

/// For one bundle, so that its wrong tags leave room for the others.
const PODS_PER_NODE: usize = 5;
const NODES_AT_ONCE: usize = 20;

pub struct Puller<'a> {
    /// Acts as the bundle's account, which creates the Pods and Secrets.
    pub account: &'a Downstream,
    /// Acts as the agent, which reads them and deletes them.
    pub own: &'a Downstream,
    pub deployment: &'a BundleDeployment,
    pub register: &'a PullRegister,
    pub redactor: &'a Redactor,
    /// Asked before each pull. One that has begun is finished.
    pub may_download: &'a (dyn Fn() -> bool + Sync),
    pub tell: &'a (dyn Fn(Images) + Sync),
    /// Only the first is told, since each costs a write over the link.
    pub has_told_trouble: AtomicBool,
}

impl<'a> Puller<'a> {
    pub async fn run(&self, mut demand: Demand) -> Result<Images, DeployError> {
        if demand.workloads.is_empty() {
            return Ok(Images::Present("it has no images".into()));
        }
        let all = self.own.nodes().await.map_err(DeployError::during("list the nodes"))?;
        let is_needed = |node: &&Value| demand.workloads.iter().any(|workload| nodes::could_run(node, workload));
        let (up, down): (Vec<&Value>, Vec<&Value>) = all.iter().filter(is_needed).partition(|node| nodes::is_up(node));
        demand.workloads.retain(|workload| up.iter().any(|node| nodes::could_run(node, workload)));
        let secrets = self.make_room(&mut demand).await?;

        let by_node: Vec<Vec<Pull<'_>>> = up.iter().map(|node| self.pulls_on(node, &demand.workloads)).collect();
        if !by_node.is_empty() {
            (self.tell)(Images::Pulling(tally(by_node.iter().flatten())));
        }
        let mut ends = Vec::new();
        for nodes in by_node.chunks(NODES_AT_ONCE) {
            ends.extend(join_all(nodes.iter().map(|pulls| run_all(pulls))).await.into_iter().flatten());
        }
        for (reservation, secret) in secrets {
            reservation.delete(self.own, Some(secret)).await;
        }
        Ok(conclude(&ends, down.into_iter().map(Object::name).collect()))
    }

    /// Leaves each workload only a namespace, an account and pull secrets that exist. Returns the Secrets made for that.
    async fn make_room(&self, demand: &mut Demand) -> Result<Vec<(Reservation<'a>, Value)>, DeployError> {
        let mut secrets = Vec::new();
        // By the namespace and the name that the version gives them.
        let mut stand_ins: BTreeMap<(String, String), String> = BTreeMap::new();
        for workload in &mut demand.workloads {
            let home = self.existing_namespace(&workload.namespace).await?;
            for brought in &demand.secrets {
                let key = (brought.namespace().to_owned(), brought.name().to_owned());
                if key.0 != workload.namespace || !workload.pull_secrets.contains(&key.1) {
                    continue;
                }
                if !stand_ins.contains_key(&key) {
                    let (reservation, secret) = self.create_secret(brought, &home).await?;
                    stand_ins.insert(key.clone(), reservation.name.clone());
                    secrets.push((reservation, secret));
                }
                workload.pull_secrets.extend(stand_ins.get(&key).cloned());
            }
            if !workload.service_account.is_empty() {
                let account =
                    self.own.find_metadata(&Kind::service_accounts().one(&home, &workload.service_account)).await;
                if account.map_err(DeployError::during("look up a service account"))?.is_none() {
                    workload.service_account.clear();
                }
            }
            workload.namespace = home;
        }
        Ok(secrets)
    }

    /// The release's namespace stands in for one that only the deploy will create.
    async fn existing_namespace(&self, name: &str) -> Result<String, DeployError> {
        let found = self.own.find_metadata(&Kind::namespaces().one("", name)).await;
        if found.map_err(DeployError::during(format!("read the namespace {name}")))?.is_some() {
            return Ok(name.into());
        }
        if namespace::check(self.account, self.deployment).await?.is_none() {
            namespace::prepare(self.account, self.deployment).await?;
        }
        Ok(self.deployment.spec.options.target_namespace().into())
    }

    /// A copy under another name, since the version must not change what runs.
    async fn create_secret(&self, brought: &Value, namespace: &str) -> Result<(Reservation<'a>, Value), DeployError> {
        let (reservation, mut secret) = (self.register.reserve(), brought.clone());
        (secret["apiVersion"], secret["kind"]) = ("v1".into(), "Secret".into());
        secret["metadata"] = json!({
            "name": reservation.name,
            "labels": {marks::PULLED_BY: self.own.agent_namespace()},
            "annotations": {marks::PULLED_FOR: self.deployment.name()},
        });
        let created = self.account.create(&Kind::secrets().all(namespace).by(marks::OWN_MANAGER), &secret).await;
        Ok((reservation, created.map_err(DeployError::during(format!("copy the pull secret {}", brought.name())))?))
    }

    fn pulls_on<'p>(&'p self, node: &'p Value, workloads: &'p [Workload]) -> Vec<Pull<'p>> {
        let (mut pulls, mut seen) = (Vec::new(), BTreeSet::new());
        for workload in workloads.iter().filter(|workload| nodes::could_run(node, workload)) {
            let is_new = |image: &&'p Image| seen.insert((&workload.namespace, &image.name, image.policy));
            let images = workload.images.iter().filter(is_new);
            pulls.extend(images.map(|image| Pull { puller: self, workload, image, node: node.name() }));
        }
        pulls
    }

    fn tell_trouble(&self, cause: &str) {
        if !self.has_told_trouble.swap(true, Ordering::Relaxed) {
            (self.tell)(Images::Missing(cause.into()));
        }
    }
}

async fn run_all<'p>(pulls: &'p [Pull<'p>]) -> Vec<(&'p Pull<'p>, PullEnd)> {
    let runs: Vec<_> = pulls.iter().map(|pull| async move { (pull, Box::pin(pull.run()).await) }).collect();
    stream::iter(runs).buffer_unordered(PODS_PER_NODE).collect().await
}

fn tally<'p>(pulls: impl Iterator<Item = &'p Pull<'p>>) -> String {
    let (images, nodes): (BTreeSet<_>, BTreeSet<_>) = pulls.map(|pull| (&pull.image.name, pull.node)).unzip();
    format!("{} image(s) on {} node(s)", images.len(), nodes.len())
}

fn conclude<'p>(ends: &[(&'p Pull<'p>, PullEnd)], mut down: BTreeSet<&'p str>) -> Images {
    let having = |end: fn(&PullEnd) -> bool| ends.iter().filter(move |(_, each)| end(each)).map(|(pull, _)| *pull);
    let causes = ends.iter().filter_map(|(_, end)| if let PullEnd::Failed(cause) = end { Some(cause) } else { None });
    // The same one each time, so that the status stays as it is.
    if let Some(cause) = causes.min() {
        return Images::Missing(cause.clone());
    }
    if having(|end| matches!(end, PullEnd::Deferred)).next().is_some() {
        return Images::Deferred(tally(having(|end| matches!(end, PullEnd::Deferred))));
    }
    let present = || having(|end| matches!(end, PullEnd::Present));
    let mut parts = vec![match present().next() {
        Some(_) => format!("it has {}", tally(present())),
        None => "no node that is up could run its images".into(),
    }];
    down.extend(having(|end| matches!(end, PullEnd::NodeDown)).map(|pull| pull.node));
    parts.extend(down.first().map(|first| format!("{} node(s) are down and left out, such as {first}", down.len())));
    let always = present().filter(|pull| pull.image.policy == PullPolicy::Always).map(|pull| &pull.image.name).min();
    parts.extend(
        always.map(|name| format!("{name:.200} has imagePullPolicy Always, so the deploy still needs the registry")),
    );
    if down.is_empty() { Images::Present(parts.join("; ")) } else { Images::PresentWhereUp(parts.join("; ")) }
}
