//! Follows a run of Helm that waits: says what for, and ends it for a newer version where that cuts nothing short.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::error::DeployError;
use super::pods::{self, has_ended, has_failed};
use super::session::{Session, WAITING};
use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::object::Object;
use crate::bundle::post_render;
use crate::bundle::redact::Redactor;
use crate::change::deletion::{Candidate, Role};
use crate::change::transition::Transition;
use crate::cluster::downstream::Downstream;
use crate::cluster::watch::{self, Scope, Task, WatchEvent};
use crate::health::{self, HealthRules};
use crate::helm::ProgramError;
use crate::helm::record::Hook;
use crate::helm::run::Run;
use crate::lifecycle::event::{HelmWait, Notice};
use crate::lifecycle::gate::DeleteRequest;

/// A hook whose Pod has given no sign for this long counts as one that cannot start.
const SILENCE: Duration = Duration::from_secs(10);
const MAX_PAUSE: Duration = Duration::from_secs(5);

pub struct Follower<'a> {
    /// Acts as the bundle's account.
    cluster: &'a Downstream,
    release: &'a ReleaseKey,
    verb: &'static str,
    revision: u32,
    rules: &'a HealthRules,
    /// The hooks of this run that Helm waits for.
    tasks: Vec<(ObjectKey, Value)>,
    /// While Helm waits for readiness: the objects that have not been seen ready.
    unready: VecDeque<ObjectKey>,
    /// What the last look has found, and since when it is so.
    last: Option<(Wait, Instant)>,
    has_failed_task: Arc<AtomicBool>,
    _watches: Vec<Task>,
}

struct Wait {
    what: String,
    cause: Option<String>,
    is_untouched: bool,
    /// The hook as it is on the cluster, if none of its Pods has started.
    unstarted: Option<Candidate>,
    is_hook: bool,
}

pub enum End {
    Exited(Result<(), ProgramError>),
    /// It has made way for a newer version.
    Yielded,
}

impl<'a> Follower<'a> {
    /// Call it before Helm goes on. With `waits`, Helm waits for readiness too.
    pub async fn new(
        cluster: &'a Downstream,
        transition: &'a Transition,
        revision: u32,
        waits: bool,
        rules: &'a HealthRules,
    ) -> Self {
        let (release, verb) = (&transition.release, transition.action.verb());
        let all = || transition.after.iter().map(|each| (&each.key, &each.body));
        let runs = |hook: &Value| post_render::hook_events(verb).iter().any(|event| post_render::runs_on(hook, event));
        let tasks: Vec<_> = all()
            .filter(|(_, each)| post_render::is_task(each) && runs(each))
            .map(|(key, each)| (key.clone(), each.clone()))
            .collect();
        let unready =
            all().filter(|(_, each)| waits && !post_render::is_hook(each)).map(|(key, _)| key.clone()).collect();
        // Helm deletes some hooks as soon as they fail, so only a watch can tell that one ran.
        let (has_failed_task, mut watches) = (Arc::new(AtomicBool::new(false)), Vec::new());
        for (key, _) in
            tasks.iter().filter(|(_, task)| task.annotation("helm.sh/hook-delete-policy").contains("hook-failed"))
        {
            let Ok(kind) = cluster.kind(&key.api_version, &key.kind).await else { continue };
            let scope = Scope { metadata_only: false, ..Scope::named((*kind).clone(), &key.namespace, &key.name) };
            let (seen, mut is_listed) = (has_failed_task.clone(), false);
            let handle = move |event: WatchEvent<'_>| match event {
                WatchEvent::Listing | WatchEvent::Listed => is_listed = matches!(event, WatchEvent::Listed),
                WatchEvent::Seen(item) if is_listed && item.decode().is_ok_and(|task| has_failed(&task)) => {
                    seen.store(true, Ordering::Relaxed);
                }
                _ => {}
            };
            watches.push(Task::spawn(watch::watch((*cluster.as_account(None)).clone(), scope, handle)));
        }
        Self { cluster, release, verb, revision, rules, tasks, unready, last: None, has_failed_task, _watches: watches }
    }

    /// After Helm has ended: whether it started a Job or a Pod. If that cannot be known, it is taken to have.
    pub async fn has_run_tasks(&self) -> bool {
        let has_run =
            |hook: &Hook| self.task(hook).is_some() && matches!(hook.phase(), "Running" | "Succeeded" | "Failed");
        !self.tasks.is_empty() && self.hooks().await.map_or(true, |hooks| hooks.iter().any(has_run))
    }

    pub async fn follow<P>(
        &mut self,
        run: Run<'_>,
        session: &mut Session,
        redactor: &Redactor,
        request: &DeleteRequest<P>,
    ) -> End {
        if self.tasks.is_empty() && self.unready.is_empty() {
            return End::Exited(run.finish().await);
        }
        let watching = async {
            sleep(WAITING).await;
            session.notify(Notice::Waiting(None));
            let (mut pause, mut is_yielding, mut said) = (WAITING, false, None);
            let mut began = BTreeMap::new();
            loop {
                is_yielding |= session.unless_stopped(sleep(pause)).await.is_none() && !is_yielding;
                pause = if is_yielding { Duration::from_secs(1) } else { pause.mul_f64(1.5).min(MAX_PAUSE) };
                // A look that fails says nothing, and nothing may then be concluded from an earlier one.
                self.last = None;
                let Some(wait) = self.look().await.unwrap_or_default() else { continue };
                // Helm's timeout is for each hook, and for the readiness of all objects together.
                let subject = wait.is_hook.then(|| wait.what.clone());
                let since = *began.entry(subject).or_insert_with(Instant::now);
                let cause = wait.cause.as_deref().map(|cause| pods::mask(cause, redactor).shorten(300).into());
                let progress = HelmWait {
                    what: wait.what.clone(),
                    cause: cause.unwrap_or_default(),
                    is_untouched: wait.is_untouched,
                };
                if said.replace(progress.clone()).as_ref() != Some(&progress) {
                    session.notify(Notice::Waiting(Some(progress)));
                }
                let cannot_start = wait.unstarted.is_some() && (wait.cause.is_some() || since.elapsed() > SILENCE);
                if is_yielding && (cannot_start || !wait.is_hook) {
                    return wait.unstarted;
                }
                self.last = Some((wait, since));
            }
        };
        let unstarted = tokio::select! {
            result = run.finish() => return End::Exited(result),
            unstarted = watching => unstarted,
        };
        // Or it could start later, and do the old version's work under the new one.
        if let Err(error) = self.cluster.delete_all(&request.clear(unstarted.into_iter().collect()), false).await {
            tracing::warn!(release = %self.release, code = error.code(), "cannot delete the hook of a deploy that was replaced");
        }
        End::Yielded
    }

    async fn hooks(&self) -> Result<Vec<Hook>, DeployError> {
        Ok(self.cluster.peek(self.release, self.revision).await?.map(|record| record.hooks).unwrap_or_default())
    }

    fn task(&self, hook: &Hook) -> Option<&(ObjectKey, Value)> {
        self.tasks.iter().find(|(key, _)| (&key.kind, &key.name) == (&hook.kind, &hook.name))
    }

    async fn look(&mut self) -> Result<Option<Wait>, DeployError> {
        let (agent, hooks) = (self.cluster.as_account(None), self.hooks().await?);
        let failed = || DeployError::during("see what Helm waits for");
        let [first, last] = post_render::hook_events(self.verb);
        if let Some((hook, (key, stored))) =
            hooks.iter().filter(|hook| hook.phase() == "Running").find_map(|hook| Some((hook, self.task(hook)?)))
            && let Some(live) = agent.read(key).await.map_err(failed())?.filter(|live| !has_ended(live))
        {
            let pods = pods::of(&agent, &live).await.map_err(failed())?;
            let has_run = hooks.iter().any(|other| other.phase() == "Succeeded" && self.task(other).is_some());
            let stage = match (hook.runs_on(&first), hook.runs_on(&last)) {
                (true, true) if first == last => format!("{first} "),
                (true, true) => String::new(),
                (is_first, _) => format!("{} ", if is_first { &first } else { &last }),
            };
            return Ok(Some(Wait {
                what: format!("the {stage}hook {key}"),
                is_untouched: !hook.runs_on(&last) && !has_run && !pods.has_started,
                unstarted: (!pods.has_started)
                    .then(|| Candidate { stored: stored.clone(), ..Candidate::new(Role::Hook, live) }),
                cause: pods.cause,
                is_hook: true,
            }));
        }
        // Between two hooks, or once those that follow readiness have begun, Helm waits for no object.
        let is_applying = |hook: &Hook| match (hook.runs_on(&first), hook.runs_on(&last)) {
            (true, _) => matches!(hook.phase(), "Running" | "Succeeded"),
            (false, is_last) => !is_last || !matches!(hook.phase(), "Running" | "Succeeded"),
        };
        let mut still = VecDeque::new();
        while let Some(key) = self.unready.pop_front_if(|_| hooks.iter().all(is_applying)) {
            let live = agent.read(&key).await.map_err(failed());
            let verdict =
                live.as_ref().ok().and_then(Option::as_ref).map(|live| (live, health::assess(live, &[], self.rules)));
            match verdict {
                Some((live, verdict)) if !verdict.is_ready() => {
                    let cause =
                        pods::of(&agent, live).await.ok().and_then(|pods| pods.cause).or(Some(verdict.message()));
                    let what = format!("{key} to be ready");
                    self.unready.push_front(key);
                    self.unready.append(&mut still);
                    return Ok(Some(Wait { what, cause, is_untouched: false, unstarted: None, is_hook: false }));
                }
                // Until Helm has written it, a workload that is ready may be the old one.
                Some((live, _)) if !pods::has_pods(live) => {}
                _ => still.push_back(key),
            }
        }
        self.unready.append(&mut still);
        Ok(None)
    }

    /// Whether Helm got as far as the objects, so that the hooks that run first have had their chance.
    pub async fn is_past_first_hooks(&self) -> Result<bool, DeployError> {
        let (hooks, first) = (self.hooks().await?, format!("pre-{}", self.verb));
        Ok(!hooks.is_empty() && hooks.iter().all(|hook| !hook.runs_on(&first) || hook.phase() == "Succeeded"))
    }

    /// After Helm has failed: why, if a hook ran and failed, or if what it waited for did not come within `timeout`.
    pub async fn workload_failure(&self, timeout: Duration) -> Result<Option<String>, DeployError> {
        let (agent, hooks) =
            (self.cluster.as_account(None), if self.tasks.is_empty() { Vec::new() } else { self.hooks().await? });
        let noun = if self.verb == "test" { "test" } else { "hook" };
        if let Some((key, stored)) =
            hooks.iter().filter(|hook| hook.phase() == "Failed").find_map(|hook| self.task(hook))
        {
            let failed = || DeployError::during(format!("look at the hook {key}"));
            match agent.read(key).await.map_err(failed())? {
                Some(live) if has_failed(&live) => {
                    let cause =
                        pods::of(&agent, &live).await.map_err(failed())?.cause.map(|cause| format!(": {cause}"));
                    return Ok(Some(format!("the {noun} {key} failed{}", cause.unwrap_or_default())));
                }
                _ if self.has_failed_task.load(Ordering::Relaxed) => {
                    return Ok(Some(format!("the {noun} {key} failed")));
                }
                None if self.verb == "test" => {
                    let url =
                        self.cluster.kind(&key.api_version, &key.kind).await.map_err(failed())?.all(&key.namespace);
                    if let Err(refusal) = self.cluster.create(&url.dry_run(true), stored).await
                        && matches!(refusal.code(), 400 | 403 | 422)
                    {
                        return Ok(Some(format!("the test {key} is refused: {refusal}")));
                    }
                }
                _ => {}
            }
        }
        // The first look at it may have come a pause after the wait began.
        let timed_out = self.last.as_ref().filter(|(_, since)| since.elapsed() + MAX_PAUSE >= timeout);
        Ok(timed_out.map(|(wait, _)| {
            let cause = wait.cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
            format!("timed out after {} s, waiting for {}{cause}", timeout.as_secs(), wait.what)
        }))
    }
}
