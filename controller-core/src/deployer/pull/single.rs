//! One image on one node.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::Puller;
use crate::api::error::ApiError;
use crate::api::marks;
use crate::api::object::Object;
use crate::bundle::redact::{Redactor, shorten};
use crate::cluster::resource::Kind;
use crate::pull::images::{Image, PullPolicy, Workload};
use crate::pull::nodes;
use crate::pull::pod::{PullPod, PullState};
use crate::retry::Backoff;

/// How long a pull may fail before its Pod goes. The kubelet tries four times in that time.
const PATIENCE: Duration = Duration::from_mins(2);
const POLL: Backoff = Backoff { first: Duration::from_millis(200), ceiling: Duration::from_secs(5) };
const NEXT_POD: Backoff = Backoff::seconds(1, 30);

#[derive(Clone, Copy)]
pub(super) struct Pull<'a> {
    pub puller: &'a Puller<'a>,
    pub workload: &'a Workload,
    pub image: &'a Image,
    pub node: &'a str,
}

pub(super) enum PullEnd {
    Present,
    NodeDown,
    Excluded,
    /// The node lacks the image, and the download window is closed.
    Deferred,
    /// The text is masked.
    Failed(String),
}

/// Why a Pod has told nothing of the image, so that another is tried. The text is masked.
struct Lost(String);

impl Pull<'_> {
    pub async fn run(&self) -> PullEnd {
        let _place = self.puller.register.place_on(self.node).await;
        let own = self.image.policy;
        if own == PullPolicy::Never || (self.puller.may_download)() {
            return self.with_policy(own).await;
        }
        match self.with_policy(PullPolicy::Never).await {
            // The workload's Pods will ask the registry all the same, and must not be the first to find it away.
            PullEnd::Present if own == PullPolicy::Always => self.with_policy(own).await,
            end => end,
        }
    }

    async fn with_policy(&self, policy: PullPolicy) -> PullEnd {
        let (began, mut failures) = (Instant::now(), 0);
        loop {
            let Lost(cause) = match self.by_one_pod(policy).await {
                Ok(end) => return end,
                Err(lost) => lost,
            };
            failures += 1;
            if began.elapsed() > PATIENCE {
                return PullEnd::Failed(cause);
            }
            // A new namespace takes no Pod for a moment.
            if failures > 1 {
                self.puller.tell_trouble(&cause);
            }
            sleep(NEXT_POD.delay(failures)).await;
        }
    }

    async fn by_one_pod(&self, policy: PullPolicy) -> Result<PullEnd, Lost> {
        let reservation = self.puller.register.reserve();
        let (end, live) = match self.create(&reservation.name, policy).await {
            Ok(mut pod) => (self.follow(&mut pod).await?, Some(pod)),
            Err(error) => {
                // Otherwise the Pod may exist after all.
                if (400..500).contains(&error.code()) {
                    reservation.delete(self.puller.own, None).await;
                }
                return Err(self.lost(&format!("cannot create a Pod: {error}")));
            }
        };
        reservation.delete(self.puller.own, live).await;
        Ok(end)
    }

    async fn create(&self, name: &str, policy: PullPolicy) -> Result<Value, ApiError> {
        let (Self { puller, workload, image, node }, agent_namespace) = (*self, self.puller.own.agent_namespace());
        let pod = PullPod {
            name,
            agent_namespace,
            bundle: puller.deployment.name(),
            workload,
            node,
            image: &image.name,
            policy,
        };
        let url = Kind::pods().all(&workload.namespace).by(marks::OWN_MANAGER);
        let [least, others @ ..] = pod.resources();
        let mut created = puller.account.create(&url, &pod.manifest(&least)).await;
        for resources in &others {
            if created.as_ref().is_err_and(|error| error.code() == 403 && !error.lacks_rights()) {
                created = puller.account.create(&url, &pod.manifest(resources)).await.or(created);
            }
        }
        created
    }

    /// Leaves in `pod` what was last seen of it.
    async fn follow(&self, pod: &mut Value) -> Result<PullEnd, Lost> {
        let (cluster, url) = (self.puller.own, Kind::pods().one(pod.namespace(), pod.name()));
        let (mut failing, mut polls): (Option<(Instant, String)>, u32) = (None, 0);
        loop {
            polls = polls.saturating_add(1);
            sleep(POLL.delay(polls)).await;
            // An outage of the API server must not cost a long pull its Pod.
            let Ok(found) = cluster.find(&url).await else { continue };
            let state = found.as_ref().map_or(PullState::Aborted("its Pod was deleted".into()), PullState::of);
            if let Some(found) = found {
                *pod = found;
            }
            match state {
                PullState::Present => return Ok(PullEnd::Present),
                PullState::Excluded => return Ok(PullEnd::Excluded),
                PullState::Absent if self.image.policy != PullPolicy::Never => return Ok(PullEnd::Deferred),
                PullState::Absent => {
                    return Ok(PullEnd::Failed(self.describe("the node lacks it, and its imagePullPolicy is Never")));
                }
                _ if self.is_node_down().await => return Ok(PullEnd::NodeDown),
                PullState::Aborted(cause) => return Err(self.lost(&cause)),
                // The first message has the registry's answer, and later ones may tell only of the back-off.
                PullState::Failing(cause) => {
                    let first = || (Instant::now(), self.describe(&String::from(Redactor::default().text(&cause))));
                    let (since, cause) = failing.get_or_insert_with(first);
                    self.puller.tell_trouble(cause);
                    if since.elapsed() > PATIENCE {
                        return Ok(PullEnd::Failed(cause.clone()));
                    }
                }
                PullState::Underway => {}
            }
        }
    }

    async fn is_node_down(&self) -> bool {
        let found = self.puller.own.find(&Kind::nodes().one("", self.node)).await;
        found.is_ok_and(|node| node.is_none_or(|node| !nodes::is_up(&node)))
    }

    fn lost(&self, cause: &str) -> Lost {
        Lost(self.describe(&String::from(self.puller.redactor.text(cause))))
    }

    fn describe(&self, cause: &str) -> String {
        let is_always = self.image.policy == PullPolicy::Always;
        let policy = if is_always { ", whose imagePullPolicy Always needs the registry," } else { "" };
        format!(
            "the image {:.200}{policy} cannot be pulled on the node {}: {}",
            self.image.name,
            self.node,
            shorten(cause, 500)
        )
    }
}
