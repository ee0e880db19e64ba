//! The agent's life: check the set-up, become the leader, recall, work, and stop.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::agent::Agent;
use super::link::{self, Contact};
use super::probe::Probe;
use super::settings::Settings;
use super::{drift, effects, events, jobs, monitors, retained, store, takeover};
use crate::api::error::ApiError;
use crate::bundle::successor::AGENT_NAME;
use crate::cluster::client::Client;
use crate::cluster::downstream::{DEFAULT_ACCOUNT, Downstream};
use crate::cluster::kubeconfig::{ConfigError, Target};
use crate::cluster::lease::{Leadership, LeaseLost};
use crate::cluster::resource::Kind;
use crate::cluster::watch::{self, Scope, WatchEvent};
use crate::driftdetect::{Signal, Signals};
use crate::helm::ProgramError;
use crate::helm::programs::Programs;
use crate::lifecycle::Lifecycle;
use crate::lifecycle::event::Event;
use crate::metrics::METRICS;
use crate::store::Store;
use crate::upstream::config::{AgentConfig, AgentConfigError};
use crate::upstream::manager::Upstream;

/// Why the agent could not start, or had to stop. Its text says what to do.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct AgentError(#[from] Fatal);

#[derive(Debug, thiserror::Error)]
enum Fatal {
    #[error(transparent)]
    Program(#[from] ProgramError),
    #[error(transparent)]
    Kubeconfig(#[from] ConfigError),
    #[error(transparent)]
    Config(#[from] AgentConfigError),
    #[error("the agent's namespace {0} does not exist; create it, or set NAMESPACE to another")]
    NoNamespace(String),
    #[error("cannot use the cluster at {server}: {error}; check the kubeconfig, and that the agent is a cluster admin")]
    Cluster { server: String, error: ApiError },
    #[error("{0}; stopping, so that two agents never work at once")]
    Lease(#[from] LeaseLost),
    #[error("a task of the agent has ended, which is a bug")]
    TaskEnded,
}

/// Runs the agent until `stop` completes, and then until running Helm work has finished.
///
/// After an error the process must exit: only that is sure to end all work.
pub async fn run(settings: Settings, probe: &Probe, stop: impl Future<Output = ()>) -> Result<(), AgentError> {
    tokio::select! {
        result = Box::pin(live(settings, probe, stop)) => Ok(result?),
        never = probe.beat() => match never {},
    }
}

async fn live(settings: Settings, probe: &Probe, stop: impl Future<Output = ()>) -> Result<(), Fatal> {
    let mut stop = pin!(stop);
    let (signals, receiver) = flume::unbounded();
    let prepare = async {
        let (agent, upstream) = check(settings, &signals).await?;
        probe.set_ready();
        crate::cluster::legacy_agent::wait_until_gone(&agent.cluster).await;
        let leadership = match agent.settings.election.clone() {
            Some(election) => Some(Leadership::acquire(&agent.cluster, election).await),
            None => None,
        };
        Ok::<_, Fatal>((Arc::new(agent), upstream, leadership))
    };
    let (agent, upstream, leadership) = tokio::select! {
        prepared = prepare => prepared?,
        () = &mut stop => return Ok(()),
    };
    METRICS.leader.set(1);
    probe.attach(&agent);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), namespace = agent.settings.namespace, "started");

    let mut tasks = JoinSet::new();
    let work = async {
        tokio::select! {
            started = start(&agent, &mut tasks, upstream, signals, receiver) => started?,
            () = &mut stop => return Ok(()),
        }
        tokio::select! {
            _ = tasks.join_next() => return Err(Fatal::TaskEnded),
            () = &mut stop => wind_down(&agent).await,
        }
        Ok(())
    };
    let (done, is_done) = oneshot::channel();
    let mut lease = pin!(async {
        match leadership {
            Some(leadership) => leadership.hold(is_done).await,
            None => is_done.await.or(Ok(())),
        }
    });
    let (result, is_held) = tokio::select! {
        result = work => (result, true),
        lost = &mut lease => (lost.map_err(Fatal::from), false),
    };
    tasks.shutdown().await;
    drop(done);
    if is_held {
        lease.await?;
    }
    result
}

/// Finds whatever is wrong with the set-up, before anything is changed.
async fn check(settings: Settings, signals: &Signals) -> Result<(Agent, Option<Upstream>), Fatal> {
    let mut programs = Programs::find(settings.helm.as_deref(), settings.kustomize.as_deref())?;
    programs.remote_bases = settings.remote_bases;
    let connect = async {
        let target = Target::find(settings.kubeconfig.as_deref(), None).await?;
        let cluster = Downstream::new(Client::new(target, "downstream", settings.downstream_qps)?, &settings.namespace);
        let mut upstream = None;
        if let Some(path) = &settings.upstream_kubeconfig {
            let target = Target::from_files(path, None).await?;
            let namespace =
                settings.cluster_namespace.clone().unwrap_or_else(|| target.config.default_namespace.clone());
            upstream = Some(Upstream::new(target, namespace, None, settings.upstream_qps)?);
        }
        let home = Kind::namespaces().one("", &settings.namespace);
        with_retry(&cluster, || cluster.find_metadata(&home))
            .await?
            .ok_or_else(|| Fatal::NoNamespace(settings.namespace.clone()))?;
        Ok::<_, Fatal>((cluster, upstream))
    };
    let (_, (cluster, upstream)) = tokio::try_join!(async { Ok(programs.helm_version().await?) }, connect)?;
    let own = Kind::namespaced("apps/v1", "Deployment", "deployments").one(&settings.namespace, AGENT_NAME);
    let deployment = with_retry(&cluster, || cluster.find(&own)).await?;
    let store = Store::new(&cluster, settings.store_limit, programs.folder()?);
    let agent = Agent::new(settings, cluster, programs, store, signals);
    *agent.deployment_at_start.lock() = deployment;
    Ok((agent, upstream))
}

/// After a power cut the API server may come up later than the agent.
async fn with_retry<T, F: Future<Output = Result<T, ApiError>>>(
    cluster: &Downstream,
    request: impl Fn() -> F,
) -> Result<T, Fatal> {
    let deadline = Instant::now() + Duration::from_secs(20);
    loop {
        match request().await {
            Err(error)
                if matches!(error.code(), 0 | 429 | 500..)
                    && !error.to_string().contains("certificate")
                    && Instant::now() < deadline =>
            {
                sleep(Duration::from_millis(500)).await;
            }
            result => {
                return result
                    .map_err(|error| Fatal::Cluster { server: cluster.config().cluster_url.to_string(), error });
            }
        }
    }
}

async fn start(
    agent: &Arc<Agent>,
    tasks: &mut JoinSet<()>,
    upstream: Option<Upstream>,
    signals: Signals,
    receiver: flume::Receiver<Signal>,
) -> Result<(), Fatal> {
    let (cluster, settings) = (&agent.cluster, &agent.settings);
    let (loaded, is_loaded) = oneshot::channel();
    tasks.spawn(effects::run(agent.clone()));
    tasks.spawn(drift::dispatch(agent.clone(), receiver));
    tasks.spawn(events::publish(agent.clone()));
    tasks.spawn(events::keep_journals(agent.clone()));
    tasks.spawn(monitors::follow(agent.clone(), loaded));
    tasks.spawn(retained::follow(agent.clone()));
    tasks.spawn(follow_default_account(agent.clone()));
    tasks.spawn({
        let agent = agent.clone();
        async move { agent.records.run(&agent.cluster, &signals).await }
    });
    let ((), server, has_default_account, (), config) = tokio::try_join!(
        with_retry(cluster, || monitors::install_crd(cluster)),
        with_retry(cluster, || cluster.version()),
        with_retry(cluster, || cluster.has_account(DEFAULT_ACCOUNT)),
        with_retry(cluster, || jobs::recall_contact(agent)),
        async { Ok(AgentConfig::read(cluster).await?) },
    )?;
    agent.tell(Event::Versions { server: server.clone() });
    agent.has_default_account.fetch_or(has_default_account, Ordering::Relaxed);
    // What the manager says now must come after what it said before.
    let _ = is_loaded.await;
    let sent = with_retry(cluster, || store::open(agent)).await?;
    tasks.spawn(store::look_after(agent.clone(), sent));
    tasks.spawn(link::supervise(agent.clone(), upstream));
    agent.records.until_listed().await;
    // A webhook or a quota may refuse the ledgers for a while, and nothing may be done without them.
    while let Err(error) = takeover::complete(cluster, agent.records.releases()).await {
        tracing::warn!(%error, "cannot enter the releases that are there into the ledger");
        sleep(Duration::from_secs(2)).await;
    }
    // A bundle may have been paused meanwhile, so a manager that answers is heard first.
    let _ =
        timeout(Duration::from_secs(3), agent.link.contacts().wait_for(|contact| *contact != Contact::Pending)).await;

    agent.tell(Event::Started);
    let collection = Some(settings.intervals.collection).filter(|set| !set.is_zero());
    jobs::spawn_all(tasks, agent, collection.unwrap_or_else(|| config.collection_interval()), server);
    Ok(())
}

/// Corrections run as `fleet-default` if that exists, and must not cost a request to find out.
async fn follow_default_account(agent: Arc<Agent>) {
    let mut exists = false;
    let handle = |event: WatchEvent<'_>| {
        match event {
            WatchEvent::Listing => return exists = false,
            WatchEvent::Failed(_) => return,
            WatchEvent::Seen(_) | WatchEvent::Deleted(_) => exists = matches!(event, WatchEvent::Seen(_)),
            WatchEvent::Listed => {}
        }
        agent.has_default_account.store(exists, Ordering::Relaxed);
    };
    let scope = Scope::named(Kind::service_accounts(), &agent.settings.namespace, DEFAULT_ACCOUNT);
    watch::watch((*agent.cluster).clone(), scope, handle).await;
}

/// Lets running Helm work finish and starts no more, then gives the reports a moment to follow.
async fn wind_down(agent: &Agent) {
    tracing::info!(helm_is_running = agent.programs.is_helm_running(), "stopping");
    agent.tell(Event::Stopping);
    agent.journal.writer.hurry();
    let until = async |is_over: &(dyn Fn() -> bool + Sync)| loop {
        sleep(Duration::from_millis(20)).await;
        if is_over() {
            return;
        }
    };
    until(&|| !agent.view(Lifecycle::is_writing)).await;
    let is_idle = || {
        agent.effects.1.is_empty()
            && agent.pools.all().iter().all(|pool| pool.load() == (0, 0))
            && !agent.journal.is_busy()
    };
    let _ = timeout(Duration::from_secs(3), until(&is_idle)).await;
}
