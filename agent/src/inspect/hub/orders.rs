//! Giving an order to many clusters, and collecting their answers.

use std::collections::HashMap;
use std::time::Duration;

use controller_core::api::order::{HubOrder, MAX_REASON, OrderResult, Verb};
use futures::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use strum::Display;
use tokio::time::Instant;

use super::addressing::{Address, Target, address, addressed, commit_to_undo};
use super::fleet::{Fleet, Member, Rollout};
use super::query::HubQuery;
use super::read::{Freshness, Hub, may_pass};
use super::wire::{Deployment, FleetObject};
use crate::inspect::caller::{FIELD_MANAGER, caller, end_after};
use crate::inspect::error::{Cause, InspectError};

const WRITERS: usize = 32;

#[derive(Clone, Debug, Default)]
pub struct OrderRequest {
    pub verb: Verb,
    pub commit: Option<String>,
    pub reason: String,
    /// Of a suspension or a hold.
    pub length: Option<Duration>,
    pub prune: bool,
    pub dry_run: bool,
    /// How long to wait for the answers, if at all.
    pub patience: Option<Duration>,
}

/// The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize)]
pub enum Delivery {
    Failed,
    Refused,
    Lapsed,
    Superseded,
    /// The order stands, and reaches the cluster when it returns.
    Silent,
    /// The same, for a cluster that was heard from lately.
    Unanswered,
    Underway,
    /// It is for the version that the cluster gets when its turn comes.
    Waiting,
    /// It is written, and nobody has waited for the answer.
    Sent,
    WouldSend,
    /// It does not concern the cluster.
    Skipped,
    Done,
}

#[derive(Debug, Serialize)]
pub struct OrderReport {
    pub bundle: String,
    pub namespace: String,
    pub order: String,
    pub id: String,
    /// Some cluster has got it, and none has turned it down or left it open.
    pub succeeded: bool,
    pub clusters: Vec<OrderAnswer>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct OrderAnswer {
    pub name: String,
    pub result: Delivery,
    pub message: String,
    /// Where its BundleDeployment is.
    #[serde(skip)]
    home: String,
}

impl Hub {
    /// `progress` is told how many clusters are through with the step that it names, of how many.
    pub async fn order(
        &self,
        query: &HubQuery,
        request: &OrderRequest,
        mut progress: impl FnMut(usize, usize, &str),
    ) -> Result<OrderReport, InspectError> {
        let order = self.compose(request).await?;
        let fleet = self.read(query, Freshness::Latest).await?;
        let rollout = self.only_rollout(&fleet, query).await?;
        let commit = match &request.commit {
            None if request.verb == Verb::Rollback => commit_to_undo(&rollout.members).map_err(Cause::Input)?,
            given => given.clone().unwrap_or_default(),
        };
        let everywhere =
            HubQuery { bundle: query.bundle.clone(), namespace: Some(rollout.namespace.into()), ..HubQuery::default() };
        let target = Target::new(&commit, &self.only_rollout(&fleet, &everywhere).await?.members);
        let send = |member| self.send(&order, address(order.verb, &target, member), member, request.dry_run);
        let mut sending = stream::iter(&rollout.members).map(send).buffered(WRITERS);
        let mut clusters = Vec::new();
        while let Some(answer) = sending.next().await {
            clusters.push(answer);
            progress(
                clusters.len(),
                rollout.members.len(),
                if request.dry_run { "trying the order" } else { "writing the order" },
            );
        }
        let is_there = |name: &&String| rollout.members.iter().any(|member| member.place.name == *name);
        clusters.extend(query.clusters.iter().filter(|name| !is_there(name)).map(|name| OrderAnswer {
            name: name.clone(),
            result: Delivery::Refused,
            message: "it does not have the bundle".into(),
            home: String::new(),
        }));
        let mut warnings = fleet.warnings();
        if query.clusters.is_empty() && rollout.unsent > 0 {
            warnings.push(format!("{} clusters get no order, since they have yet to get the bundle", rollout.unsent));
        }
        if let Some(patience) = request.patience.filter(|_| !request.dry_run) {
            let query = HubQuery { namespace: Some(rollout.namespace.into()), ..query.clone() };
            warnings.extend(self.await_answers(&query, &order, &mut clusters, patience, progress).await);
        }
        let results = || clusters.iter().map(|each| each.result);
        Ok(OrderReport {
            bundle: rollout.name.into(),
            namespace: rollout.namespace.into(),
            order: order.verb.to_string(),
            id: order.id.clone(),
            succeeded: results().all(|each| each >= Delivery::Waiting)
                && results().any(|each| each != Delivery::Skipped),
            clusters,
            warnings,
        })
    }

    async fn compose(&self, request: &OrderRequest) -> Result<HubOrder, Cause> {
        if request.reason.len() > MAX_REASON {
            return Err(Cause::Input(format!("the reason is longer than {MAX_REASON} bytes")));
        }
        let caller = caller(&self.client).await;
        let time = caller.time.unwrap_or_else(Timestamp::now);
        Ok(HubOrder {
            verb: request.verb,
            id: caller.order,
            time,
            user: caller.user,
            reason: request.reason.clone(),
            until: request.length.map(|length| end_after(time, length)).transpose()?,
            prune: request.prune,
            ..HubOrder::default()
        })
    }

    async fn only_rollout<'a>(&self, fleet: &'a Fleet, query: &HubQuery) -> Result<Rollout<'a>, Cause> {
        let (name, mut rollouts) =
            (query.bundle.as_deref().unwrap_or_default(), fleet.rollouts(query, Timestamp::now()));
        if rollouts.len() > 1 {
            let namespaces: Vec<&str> = rollouts.iter().map(|each| each.namespace).collect();
            return Err(Cause::Input(format!(
                "{name} is in {}; choose one with --namespace",
                namespaces.join(" and ")
            )));
        }
        match rollouts.pop() {
            Some(rollout) => Ok(rollout),
            None => Err(self.no_bundle(name).await),
        }
    }

    async fn send(&self, order: &HubOrder, address: Address, member: &Member<'_>, dry_run: bool) -> OrderAnswer {
        let metadata = &member.reading.deployment.metadata;
        let (result, message) = match &address {
            Address::Nobody(why) => (Delivery::Skipped, why.clone()),
            Address::Refused(why) => (Delivery::Refused, why.clone()),
            Address::Sent | Address::Next => {
                let order = addressed(order, &address, member);
                let patch = json!({"metadata": {"annotations": {order.annotation(): json!(order).to_string()}}});
                let url =
                    Deployment::kind().one(&metadata.namespace, &metadata.name).by(FIELD_MANAGER).dry_run(dry_run);
                let version = match address {
                    Address::Next => format!("for {:.12}, when its turn comes", member.wanted_commit()),
                    _ if order.verb.lapses_with_its_version() => format!("for {}", member.version_name()),
                    _ => String::new(),
                };
                match self.client.patch_quietly(url, &patch).await {
                    Ok(_) => (if dry_run { Delivery::WouldSend } else { Delivery::Sent }, version),
                    Err(error) if error.lacks_rights() => {
                        (Delivery::Refused, "you may not patch its BundleDeployment".into())
                    }
                    Err(error) => (Delivery::Failed, format!("cannot write the order: {error}")),
                }
            }
        };
        OrderAnswer { name: member.place.name.into(), result, message, home: metadata.namespace.clone() }
    }

    /// The orders are written whatever happens here, so an error is only a warning.
    async fn await_answers(
        &self,
        query: &HubQuery,
        order: &HubOrder,
        answers: &mut [OrderAnswer],
        patience: Duration,
        mut progress: impl FnMut(usize, usize, &str),
    ) -> Option<String> {
        let is_open = |answer: &OrderAnswer| matches!(answer.result, Delivery::Unanswered | Delivery::Underway);
        for answer in answers.iter_mut().filter(|answer| answer.result == Delivery::Sent) {
            (answer.result, answer.message) = (Delivery::Unanswered, STANDS.into());
        }
        let (started, mut problem) = (Instant::now(), None);
        while answers.iter().any(is_open) {
            let began = Instant::now();
            match self.read(query, Freshness::Cached).await {
                Ok(fleet) => {
                    problem = None;
                    take_answers(&fleet.rollouts(query, Timestamp::now()), order, answers);
                }
                Err(error) if may_pass(&error) => problem = Some(error.to_string()),
                Err(error) => return Some(error.to_string()),
            }
            let open = answers.iter().filter(|answer| is_open(answer)).count();
            let Some(left) = patience.checked_sub(started.elapsed()).filter(|_| open > 0) else { break };
            progress(answers.len() - open, answers.len(), "waiting for the clusters to answer");
            _ = tokio::time::timeout(left, Self::rest(began)).await;
        }
        problem
    }
}

const STANDS: &str = "the order stands, and is carried out when the cluster gets it";

fn take_answers(rollouts: &[Rollout<'_>], order: &HubOrder, answers: &mut [OrderAnswer]) {
    let members = rollouts.iter().flat_map(|rollout| &rollout.members);
    let by_home: HashMap<&str, _> = members.map(|each| (&*each.reading.deployment.metadata.namespace, each)).collect();
    let may_change = [Delivery::Unanswered, Delivery::Underway, Delivery::Silent, Delivery::Waiting];
    for answer in answers.iter_mut().filter(|answer| may_change.contains(&answer.result)) {
        let Some(member) = by_home.get(&*answer.home) else {
            (answer.result, answer.message) = (Delivery::Lapsed, "it no longer has the bundle".into());
            continue;
        };
        let written = &member.reading.deployment.metadata.orders;
        let is_replaced = written.iter().all(|it| it.id != order.id)
            && written.iter().any(|it| it.verb == order.verb && it.time > order.time);
        (answer.result, answer.message) = match member.orders().iter().find(|outcome| outcome.id == order.id) {
            Some(outcome) => (outcome.result.into(), outcome.message.clone()),
            None if is_replaced => (Delivery::Superseded, "someone has given the order again".into()),
            None if member.verdict.is_silent => (Delivery::Silent, STANDS.into()),
            None => (Delivery::Unanswered, STANDS.into()),
        };
    }
}

impl From<OrderResult> for Delivery {
    fn from(result: OrderResult) -> Self {
        match result {
            OrderResult::Refused => Self::Refused,
            OrderResult::Lapsed => Self::Lapsed,
            OrderResult::Superseded => Self::Superseded,
            OrderResult::Waiting => Self::Waiting,
            OrderResult::Received | OrderResult::Underway => Self::Underway,
            OrderResult::Done => Self::Done,
            OrderResult::Failed => Self::Failed,
        }
    }
}
