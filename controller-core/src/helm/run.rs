//! One run of Helm, which stops half way to hand its rendered manifests to the agent.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::process::Child;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::command::Invocation;
use super::guard::{self, Guard};
use super::kind_cache::KindCache;
use super::memory_shares::{ProgramStage, Shortage};
use super::programs::Programs;
use super::workdir::Workdir;
use super::{ProgramError, child, failure, relay};
use crate::api::yaml;
use crate::lifecycle::gate::{Clearance, purpose};
use crate::metrics::{Counted, METRICS, labels};
use crate::{bundle, heap};

const RENDER_LIMIT: Duration = Duration::from_mins(3);
const KUBECONFIG: &str = "kubeconfig";

/// How a child reaches the cluster.
pub struct HelmAccess {
    pub kubeconfig: String,
    pub no_proxy: String,
}

/// Dropping it kills Helm. Before [`Run::apply`], Helm has written nothing but a chart's `crds/`.
pub struct Run<'a> {
    programs: &'a Programs,
    invocation: Invocation,
    child: Child,
    guard: Guard,
    errors: JoinHandle<String>,
    listener: UnixListener,
    plugin: Option<UnixStream>,
    kinds: KindCache,
    started: Instant,
    _counted: Counted,
}

impl Programs {
    /// Starts a Helm that renders nothing, once there is memory for it. The caller must have no other [`Run`].
    pub async fn start(
        &self,
        workdir: &Workdir,
        invocation: &Invocation,
        access: Option<&HelmAccess>,
    ) -> Result<Run<'_>, ProgramError> {
        self.spawn(workdir, invocation, access, (ProgramStage::Writing, None)).await
    }

    /// The same for one that renders. Also returns what the chart renders, hooks included.
    pub async fn render(
        &self,
        workdir: &Workdir,
        invocation: &Invocation,
        access: Option<&HelmAccess>,
    ) -> Result<(Run<'_>, Vec<Value>), ProgramError> {
        let mut outgrown = None;
        loop {
            let mut run = self.spawn(workdir, invocation, access, (ProgramStage::Rendering, outgrown)).await?;
            match run.until_rendered().await? {
                None => return run.read_objects().await.map(|objects| (run, objects)),
                Some(Shortage::Crowded(size)) => outgrown = outgrown.max(Some(size)),
                Some(shortage) => return Err(guard::error("helm", shortage)),
            }
            tracing::info!(release = %invocation.release, "helm starts again when there is more memory for it");
        }
    }

    async fn spawn(
        &self,
        workdir: &Workdir,
        invocation: &Invocation,
        access: Option<&HelmAccess>,
        (stage, outgrown): (ProgramStage, Option<u64>),
    ) -> Result<Run<'_>, ProgramError> {
        let mut guard = Guard::admit(stage, outgrown).await;
        let listener = relay::listen(workdir.path())?;
        let mut command = self.helm_command(workdir);
        guard.advise(&mut command);
        // An empty file keeps Helm from finding credentials of its own.
        workdir.write(KUBECONFIG, access.map_or("", |access| &access.kubeconfig))?;
        command
            .env("KUBECONFIG", workdir.path().join(KUBECONFIG))
            .env("NO_PROXY", access.map_or("", |access| &access.no_proxy));
        let kinds = KindCache::empty(workdir)?;
        command.env("KUBECACHEDIR", &kinds.folder);
        // Helm computes on one thread. With more, Go spends a tenth of a short run on waking them.
        command.env("GOMAXPROCS", "1").env("HELM_QPS", "200").env("HELM_BURST_LIMIT", "400");
        let started = command.arg(invocation.verb).args(&invocation.arguments).spawn();
        let mut child = started.map_err(|source| ProgramError::Start { program: "helm".into(), source })?;
        guard.watch(child.id(), stage);
        tracing::debug!(verb = invocation.verb, arguments = ?invocation.arguments, "helm started");
        self.running.fetch_add(1, Ordering::Relaxed);
        Ok(Run {
            programs: self,
            invocation: invocation.clone(),
            errors: tokio::spawn(child::read_tail(child.stderr.take())),
            child,
            guard,
            listener,
            plugin: None,
            kinds,
            started: Instant::now(),
            _counted: Counted::new(METRICS.operations_running.get_or_create(&labels([("queue", "helm")])).clone()),
        })
    }
}

impl Run<'_> {
    /// Returns the shortage of memory that came first, if one did.
    async fn until_rendered(&mut self) -> Result<Option<Shortage>, ProgramError> {
        let connected = tokio::select! {
            connected = timeout(RENDER_LIMIT, self.listener.accept()) => connected,
            shortage = self.guard.shortage() => return Ok(Some(shortage)),
            _ = self.child.wait() => {
                self.outcome().await?;
                return Err(stopped("it ended before it had rendered the chart"));
            }
        };
        let Ok(connected) = connected else {
            return Err(ProgramError::failed(format!(
                "rendering took more than the limit of {} s",
                RENDER_LIMIT.as_secs()
            )));
        };
        self.plugin = Some(connected?.0);
        self.guard.advance(ProgramStage::Paused);
        Ok(None)
    }

    async fn read_objects(&mut self) -> Result<Vec<Value>, ProgramError> {
        let plugin = self.plugin.as_mut().ok_or_else(|| stopped("it has not rendered the chart"))?;
        let mut text = Vec::new();
        let limit = bundle::MAX_BYTES as u64;
        if plugin.take(limit + 1).read_to_end(&mut text).await? as u64 > limit {
            return Err(ProgramError::failed(format!(
                "the rendered chart is larger than the limit of {} MiB",
                limit >> 20
            )));
        }
        Ok(bundle::objects(&text, "the rendered chart")?)
    }

    /// Keeps the paused Helm through `wait`, unless another needs its memory: `wait` may be for that very one.
    pub async fn keep_through<T>(self, wait: impl Future<Output = T>) -> (Option<Self>, T) {
        let mut wait = std::pin::pin!(wait);
        tokio::select! {
            done = &mut wait => return (Some(self), done),
            () = guard::until_wanted() => drop(self),
        }
        (None, wait.await)
    }

    /// Hands `objects` to Helm in place of what it rendered. It then deletes what has left the release.
    pub async fn apply(
        &mut self,
        objects: &[&Value],
        clearance: &Clearance<purpose::Deploy>,
    ) -> Result<(), ProgramError> {
        if *clearance.release() != self.invocation.release {
            return Err(stopped("its clearance is for another release"));
        }
        if let Err(error) = self.kinds.narrow_to(objects) {
            tracing::debug!(%error, "cannot narrow Helm's cache of kinds");
        }
        let text = if objects.is_empty() { "---\n".into() } else { yaml::stream(objects.iter().copied()) };
        // Helm's own peak is about to come.
        heap::give_back();
        self.guard.advance(ProgramStage::Writing);
        if let Some(mut plugin) = self.plugin.take() {
            plugin.write_all(text.as_bytes()).await?;
            plugin.write_all(&[0]).await?;
        }
        Ok(())
    }

    /// Waits for Helm's end.
    pub async fn finish(mut self) -> Result<(), ProgramError> {
        // Each hook has the timeout to itself, so only a Helm that hangs gets this far.
        let limit = self.invocation.timeout * 10 + Duration::from_mins(10);
        timeout(limit, self.outcome())
            .await
            .map_err(|_| stopped(&format!("it ran for more than {} s", limit.as_secs())))?
    }

    async fn outcome(&mut self) -> Result<(), ProgramError> {
        let status = tokio::select! {
            biased;
            status = self.child.wait() => status?,
            shortage = self.guard.shortage() => return Err(guard::error("helm", shortage)),
        };
        METRICS.helm_run(self.invocation.verb, status.success(), self.started.elapsed());
        if status.success() {
            return Ok(());
        }
        let message = failure::message(&(&mut self.errors).await.unwrap_or_default());
        Err(if child::has_given_up(status) {
            ProgramError::failed(message)
        } else {
            stopped(&format!("{status} {message}"))
        })
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        self.programs.running.fetch_sub(1, Ordering::Relaxed);
    }
}

fn stopped(why: &str) -> ProgramError {
    ProgramError::Stopped { program: "helm", why: why.to_owned().into() }
}
