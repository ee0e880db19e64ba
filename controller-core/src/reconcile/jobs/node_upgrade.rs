//! The remedy `kubernetes-upgrade`: raises one Plan while kubelets are outdated, and tells how far it has got.

use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::api::error::ApiError;
use crate::api::marks;
use crate::api::object::Object;
use crate::bundle::redact::shorten;
use crate::cluster::resource::{Kind, Url};
use crate::cluster::watch::{self, Scope, Task, WatchEvent};
use crate::detect::kube_version;
use crate::detect::node_upgrade::{NodeUpgrade, PLAN_API_VERSION, PlanName, kubelet};
use crate::lifecycle::Lifecycle;
use crate::lifecycle::event::Event;
use crate::monitor::versions;
use crate::reconcile::agent::Agent;
use crate::retry::Backoff;

/// How long no deploy must have been seen. Those that wait for the same window thus go first.
const CALM: Duration = Duration::from_secs(3);
/// Nodes are not watched, and a kubelet may report its version only after the Plan's last change.
const LOOK_AGAIN: Backoff = Backoff::seconds(10, 300);

enum Step {
    /// No kubelet is outdated.
    Rest,
    /// With the rest of a sentence about the Plan.
    Wait(String),
    /// Raise the Plan, if it still has this resource version.
    Raise { target: String, over: String },
}

struct Upgrader {
    agent: Arc<Agent>,
    plan: PlanName,
    /// On the Plans, only while some kubelet is outdated.
    watch: Option<Task>,
}

pub async fn run(agent: Arc<Agent>, plan: PlanName) {
    let (mut upgrader, mut looks) = (Upgrader { agent: agent.clone(), plan, watch: None }, 0_u32);
    loop {
        let progress = upgrader.advance().await.unwrap_or_else(|error| Some(format!("cannot be used: {error}")));
        upgrader.publish(progress.as_deref());
        if progress.is_none() {
            upgrader.watch = None;
            agent.node_upgrade.due.notified().await;
            continue;
        }
        looks = looks.saturating_add(1);
        if timeout(LOOK_AGAIN.delay(looks), agent.node_upgrade.due.notified()).await.is_ok() {
            looks = 0;
            // The controller writes its status in bursts.
            sleep(Duration::from_secs(1)).await;
        }
    }
}

fn plans() -> Kind {
    Kind::namespaced(PLAN_API_VERSION, "Plan", "plans")
}

impl Upgrader {
    /// Returns the progress, unless no kubelet is outdated.
    async fn advance(&mut self) -> Result<Option<String>, ApiError> {
        let mut has_had_its_turn = false;
        loop {
            match self.look().await? {
                Step::Rest => return Ok(None),
                Step::Wait(progress) => return Ok(Some(progress)),
                Step::Raise { target, over } if has_had_its_turn && self.obstacle().is_none() => {
                    self.raise(&target, &over).await?;
                    return Ok(Some(format!("was raised to {target}")));
                }
                Step::Raise { target, .. } => has_had_its_turn = self.await_turn(&target).await,
            }
        }
    }

    async fn look(&mut self) -> Result<Step, ApiError> {
        let (agent, kind) = (self.agent.clone(), plans());
        let (cluster, minimum) = (&agent.cluster, &agent.settings.rules.min_kubelet_version);
        let (target, nodes) = (cluster.version().await?, cluster.nodes().await?);
        let kubelets = versions::count(&nodes);
        if std::mem::replace(&mut *agent.kubelets.lock(), kubelets.clone()) != kubelets {
            agent.tell(Event::NodesChanged);
        }
        if !nodes.iter().any(|node| kube_version::is_outdated_kubelet(kubelet(node), &target, minimum)) {
            return Ok(Step::Rest);
        }
        let plans: Vec<Value> = match cluster.list(&kind, kind.all(&self.plan.namespace)).try_collect().await {
            Err(error) if error.is_absent() => {
                return Ok(Step::Wait("is not found: system-upgrade-controller is not installed".into()));
            }
            listed => listed?,
        };
        self.watch_plans();
        let Some(plan) = plans.iter().find(|plan| plan.name() == self.plan.name) else {
            return Ok(Step::Wait("is not found".into()));
        };
        if let Err(progress) = (NodeUpgrade { plan, plans: &plans, nodes: &nodes, target: &target, minimum }).check() {
            return Ok(Step::Wait(progress));
        }
        // An emulated version names no release that could be installed.
        if cluster.get(&Url::fixed("/version")).await?.text("/gitVersion") != target {
            return Ok(Step::Wait(format!("is not raised while the control plane emulates {target}")));
        }
        Ok(Step::Raise { target, over: plan.resource_version().into() })
    }

    fn watch_plans(&mut self) {
        let (agent, scope) =
            (self.agent.clone(), Scope { metadata_only: true, ..Scope::new(plans(), &self.plan.namespace) });
        self.watch.get_or_insert_with(|| {
            Task::spawn(watch::watch((*agent.cluster).clone(), scope, move |event| {
                if matches!(event, WatchEvent::Seen(_) | WatchEvent::Deleted(_)) {
                    agent.node_upgrade.due.notify_one();
                }
            }))
        });
    }

    /// Makes no request. Returns false if the Plans or the nodes change first, or the calm does not last.
    async fn await_turn(&self, target: &str) -> bool {
        loop {
            let Some(obstacle) = self.obstacle() else {
                sleep(CALM).await;
                return self.obstacle().is_none();
            };
            self.publish(Some(&format!("is to be raised to {target}, and waits for {obstacle}")));
            if timeout(CALM, self.agent.node_upgrade.due.notified()).await.is_ok() {
                return false;
            }
        }
    }

    fn obstacle(&self) -> Option<String> {
        let window = self.agent.settings.windows.admit_default(Timestamp::now()).err().map(|closed| closed.to_string());
        window.or_else(|| self.agent.view(Lifecycle::is_rolling_out).then(|| "deploys and verifications to end".into()))
    }

    async fn raise(&self, target: &str, over: &str) -> Result<(), ApiError> {
        let metadata = json!({"resourceVersion": over, "annotations": {marks::RAISED_TO: target}});
        let url = plans().one(&self.plan.namespace, &self.plan.name).by(marks::OWN_MANAGER);
        self.agent.cluster.merge(&url, &json!({"metadata": metadata, "spec": {"version": target}})).await?;
        tracing::info!(version = target, "raised {}, since kubelets are outdated", self.plan);
        Ok(())
    }

    fn publish(&self, progress: Option<&str>) {
        let text = progress.map(|progress| shorten(&format!("{} {progress}", self.plan), 600));
        if std::mem::replace(&mut *self.agent.node_upgrade.progress.lock(), text.clone()) != text {
            self.agent.tell(Event::NodesChanged);
        }
    }
}
