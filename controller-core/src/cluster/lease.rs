//! Leader election on the Lease that Fleet's agent uses too, so that the two never work at once.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::client::Client;
use super::downstream::Downstream;
use super::resource::{Kind, Url};
use crate::api::error::ApiError;
use crate::api::marks;
use crate::api::object::Object;
use crate::compute;

pub const NAME: &str = "fleet-agent";
/// On the Lease: the `acquireTime` of the last term of an agent that keeps a ledger.
const LEDGER_TERM: &str = "mooring.dev/ledger-term";
/// On the Lease: the `acquireTime` at which such an agent last followed one that keeps none.
const TAKEOVER: &str = "mooring.dev/takeover";

/// Changes whenever an agent that keeps no ledger has led, as Fleet's does.
pub fn takeover_id(lease: &Value) -> &str {
    let term = lease.text("/spec/acquireTime");
    if lease.annotation(LEDGER_TERM) == term { lease.annotation(TAKEOVER) } else { term }
}

/// Whether such an agent has led last.
pub fn is_mooring(lease: &Value) -> bool {
    !lease.annotation(LEDGER_TERM).is_empty() && lease.annotation(LEDGER_TERM) == lease.text("/spec/acquireTime")
}

/// How leadership is taken and kept.
#[derive(Clone, Debug)]
pub struct Election {
    /// Unique among the agent's processes.
    pub identity: String,
    /// How long others wait for a holder that has stopped renewing.
    pub lease_duration: Duration,
    /// How long a leader goes on without a renewal. Shorter than `lease_duration`.
    pub renew_deadline: Duration,
    /// The time between attempts.
    pub retry_period: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum LeaseLost {
    #[error("the Lease {NAME} was taken by {0}")]
    Taken(String),
    #[error("the Lease {NAME} could not be renewed in time")]
    Expired,
    #[error("the Lease {NAME} cannot be renewed: {0}")]
    Local(String),
}

pub struct Leadership {
    cluster: Client,
    namespace: String,
    election: Election,
    lease: Value,
    /// Taken before the write, so it is never later than what others count from.
    renewed: Instant,
}

pub fn micro_time(time: Timestamp) -> String {
    time.strftime("%Y-%m-%dT%H:%M:%S%.6fZ").to_string()
}

impl Leadership {
    /// Waits for as long as it takes. Expiry is judged by this process's clock, never by the times in the Lease.
    pub async fn acquire(cluster: &Downstream, election: Election) -> Self {
        let (namespace, cluster) = (cluster.agent_namespace().into(), Client::clone(cluster));
        let mut this = Self { cluster, namespace, election, lease: Value::Null, renewed: Instant::now() };
        let mut unchanged_since = Instant::now();
        let mut said = String::new();
        loop {
            let attempt = timeout(this.election.renew_deadline, this.try_acquire(&mut unchanged_since)).await;
            let news = match attempt {
                Ok(Ok(true)) => return this,
                Ok(Ok(false)) => format!("it is held by {}", this.holder()),
                Ok(Err(error)) => error.to_string(),
                Err(_) => "the API server does not answer".into(),
            };
            if news != said {
                tracing::info!(reason = news, "waiting for the lease");
                said = news;
            }
            // Looking more often than a leader renews shortens a handover.
            sleep(this.election.retry_period.min(Duration::from_secs(2)).mul_f64(1.0 + fastrand::f64() / 5.0)).await;
        }
    }

    async fn try_acquire(&mut self, unchanged_since: &mut Instant) -> Result<bool, ApiError> {
        let found = self.cluster.find(&self.url()).await?.unwrap_or_default();
        if found["spec"] != self.lease["spec"] {
            *unchanged_since = Instant::now();
        }
        self.lease = found;
        let duration = self.lease["spec"]["leaseDurationSeconds"]
            .as_u64()
            .map_or(self.election.lease_duration, Duration::from_secs);
        let is_free =
            self.holder().is_empty() || self.holder() == self.election.identity || unchanged_since.elapsed() > duration;
        if is_free {
            self.write().await?;
        }
        Ok(is_free)
    }

    /// Renews until `done` ends, and then releases. After an error, the caller must stop all work at once.
    ///
    /// It has a thread and a connection of its own, so that no bundle's work can cost the lease.
    pub async fn hold(mut self, done: oneshot::Receiver<()>) -> Result<(), LeaseLost> {
        let held = compute::apart(async move {
            self.cluster = self.cluster.with_own_connection().map_err(|error| LeaseLost::Local(error.to_string()))?;
            tokio::select! {
                lost = self.keep() => return Err(lost),
                _ = done => {}
            }
            self.release().await;
            Ok(())
        });
        held.await.map_err(|error| LeaseLost::Local(error.to_string()))?
    }

    async fn keep(&mut self) -> LeaseLost {
        let mut pause = self.election.retry_period;
        loop {
            let deadline = self.renewed + self.election.renew_deadline;
            let renewal = async {
                sleep(pause).await;
                timeout(self.election.retry_period.max(Duration::from_secs(2)), self.renew()).await
            };
            match timeout_at(deadline, renewal).await {
                Err(_) => return LeaseLost::Expired,
                Ok(Ok(Ok(true))) => pause = self.election.retry_period,
                Ok(Ok(Ok(false))) => return LeaseLost::Taken(self.holder().into()),
                Ok(_) => pause = self.election.retry_period.min(Duration::from_secs(1)),
            }
        }
    }

    async fn renew(&mut self) -> Result<bool, ApiError> {
        match self.write().await {
            Err(error) if error.is_conflict() || error.code() == 404 => {
                self.lease = self.cluster.find(&self.url()).await?.unwrap_or_default();
                if !self.lease.is_null() && self.holder() != self.election.identity {
                    return Ok(false);
                }
                self.write().await.map(|()| true)
            }
            written => written.map(|()| true),
        }
    }

    /// Lets a standby take over at once.
    async fn release(self) {
        let release = async {
            let mut lease = self.cluster.get(&self.url()).await?;
            if lease.text("/spec/holderIdentity") == self.election.identity {
                lease["spec"]["holderIdentity"] = "".into();
                lease["spec"]["leaseDurationSeconds"] = 1.into();
                self.cluster.replace(&self.url().by(marks::OWN_MANAGER), &lease).await?;
            }
            Ok::<(), ApiError>(())
        };
        if !matches!(timeout(Duration::from_secs(3), release).await, Ok(Ok(()))) {
            tracing::warn!("could not release the lease; it will expire");
        }
    }

    /// A compare-and-swap on the version that was read.
    async fn write(&mut self) -> Result<(), ApiError> {
        let (started, now) = (Instant::now(), micro_time(Timestamp::now()));
        let is_new = !self.lease.is_object();
        let mut lease = self.lease.clone();
        if is_new {
            lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": NAME}});
        }
        let is_new_term = self.holder() != self.election.identity;
        let term = if is_new_term { &now } else { self.lease.text("/spec/acquireTime") };
        let is_takeover = is_new || self.lease.annotation(LEDGER_TERM) != self.lease.text("/spec/acquireTime");
        lease.set_annotation(LEDGER_TERM, term);
        if is_takeover {
            lease.set_annotation(TAKEOVER, term);
        }
        if let Some(spec) = lease.section("spec") {
            if is_new_term {
                spec["leaseTransitions"] =
                    spec["leaseTransitions"].as_i64().map_or(0, |count| count.saturating_add(1)).into();
                spec["acquireTime"] = now.as_str().into();
            }
            spec["holderIdentity"] = self.election.identity.as_str().into();
            spec["leaseDurationSeconds"] = json!(self.election.lease_duration.as_millis().div_ceil(1000));
            spec["renewTime"] = now.into();
        }
        self.lease = if is_new {
            self.cluster.create(&Kind::leases().all(&self.namespace).by(marks::OWN_MANAGER), &lease).await?
        } else {
            self.cluster.replace(&self.url().by(marks::OWN_MANAGER), &lease).await?
        };
        self.renewed = started;
        Ok(())
    }

    fn holder(&self) -> &str {
        self.lease.text("/spec/holderIdentity")
    }

    fn url(&self) -> Url {
        Kind::leases().one(&self.namespace, NAME)
    }
}
