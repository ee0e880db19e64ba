//! One install or upgrade. The caller holds the release's lock, and no revision is unfinished.

use std::time::Duration;

use serde_json::{Map, Value};

use super::diagnose::Repeat;
use super::error::DeployError;
use super::progress::{End, Follower};
use super::render::Renderer;
use super::session::Session;
use super::transition::{Plan, Scope, Transition};
use super::{candidates, crds, handover, history, namespace};
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::object::Object;
use crate::api::revision::Phase;
use crate::bundle::redact::Redactor;
use crate::bundle::{Layout, post_render};
use crate::cluster::downstream::Downstream;
use crate::cluster::releases::History;
use crate::health::HealthRules;
use crate::helm::command::{self, Method};
use crate::helm::run::Run;
use crate::lifecycle::effect::Rendering;
use crate::lifecycle::event::{Deployed, Fault, Identities, Outcome};
use crate::lifecycle::gate::Warrant;
use crate::plan::desired;

pub struct Deploy<'a> {
    /// Acts as the bundle's service account.
    pub cluster: &'a Downstream,
    pub renderer: Renderer<'a>,
    pub deployment: &'a BundleDeployment,
    pub release: &'a ReleaseKey,
    pub history: &'a History,
    pub order: Rendering,
    pub layout: Layout,
    pub values: &'a Map<String, Value>,
    pub upgrade_crds: bool,
    pub rules: &'a HealthRules,
}

/// What Helm was started with, and can only change by starting over.
#[derive(Clone, Copy, PartialEq)]
struct Start {
    method: Method,
    waits: bool,
}

impl<'a> Deploy<'a> {
    /// `redactor` learns the rendered Secrets, which Helm's errors may quote.
    pub async fn run(mut self, session: &mut Session, redactor: &mut Redactor) -> Result<Outcome, DeployError> {
        self.order.origin.stamp.iter_mut().for_each(|stamp| stamp.secret_inputs = redactor.has_secret_inputs());
        if !self.is_upgrade() {
            namespace::prepare(self.cluster, self.deployment).await?;
        }
        let waits = self.order.rollout.waits() && self.layout.chart.mentions(&format!("post-{}", self.verb()));
        let guess = Start { method: self.method(), waits };
        let Some(rendered) = session.unless_stopped(self.render(guess, redactor)).await else {
            return Ok(Outcome::Stopped);
        };
        let (run, objects) = rendered?;
        if self.order.only_if_changed && self.renders_as_before(&objects).await? {
            return Ok(Outcome::Deployed(Deployed::Unchanged));
        }
        history::check_size(&self.layout.chart, self.values, &objects)?;
        let mut transition = self.transition(objects, redactor).await?;
        let left_over = history::left_by_failures(self.history).await?;
        let tried = candidates::identities(self.cluster, self.release, &left_over).await;
        let Some(warrant) = session.claim(transition.claim(&tried)).await else { return Ok(Outcome::Stopped) };

        let crds = self.crds_needed_first(&transition).await?;
        let mut plan = transition.check(self.scope(&warrant, &crds)).await?;
        let mut run = Some(run).filter(|_| crds.is_empty());
        if self.adopts_after_all(&transition, &tried).await? {
            run = None;
        }
        if !crds.is_empty() {
            crds::install(self.cluster, &crds, &transition.objects).await?;
            // A template may ask which kinds there are.
            let (again, objects) = self.render(guess, redactor).await?;
            (run, transition) = (Some(again), self.transition(objects, redactor).await?);
            plan = self.check_against_new_crds(&mut transition, &warrant).await?;
        }
        let start = Start {
            method: plan.method,
            waits: self.order.rollout.waits() && transition.hooks("post").next().is_some(),
        };
        let site = (self.cluster, self.release);
        let mut follower =
            Follower::new(site, (self.verb(), self.revision()), &transition, start.waits, self.rules).await;
        if self.has_failed_before()
            && let Some(hook) = follower.running_hook().await?
        {
            return Err(DeployError::Unmet(format!("the hook {hook} of an earlier attempt is still running")));
        }
        self.take_over(&transition).await?;
        let (clearance, is_rewritten) =
            transition.prepare(&plan, self.history.base().map(|base| (base, false)), &warrant, session).await?;
        // Helm has read its flags, its records and the cluster's kinds by now.
        let mut run = match run.filter(|_| !is_rewritten && start == guess) {
            Some(run) => run,
            None => self.start(start).await?.0,
        };
        run.apply(&transition.objects, &clearance).await?;
        let end = follower.follow(run, session, redactor, &warrant).await;
        let left_over = if matches!(end, End::Exited(Ok(()))) { left_over } else { Vec::new() };
        if let Err(error) = self.tidy(&transition, left_over, &warrant, session).await {
            tracing::warn!(release = %self.release, error = %error.masked(redactor), "cannot tidy up after failed revisions");
        }
        match end {
            End::Yielded => Ok(Outcome::Stopped),
            End::Exited(Ok(())) => {
                Ok(Outcome::Deployed(if self.is_upgrade() { Deployed::Upgraded } else { Deployed::Installed }))
            }
            End::Exited(Err(error)) => {
                Err(self.judge(error.into(), &follower, &mut transition, (&warrant, plan.method)).await)
            }
        }
    }

    fn is_upgrade(&self) -> bool {
        self.history.base().is_some()
    }

    fn verb(&self) -> &'static str {
        if self.is_upgrade() { "upgrade" } else { "install" }
    }

    fn revision(&self) -> u32 {
        self.order.origin.stamp.as_ref().map_or(0, |stamp| stamp.revision)
    }

    fn fallback(&self) -> Option<u32> {
        self.order.origin.stamp.as_ref()?.verify?.fallback
    }

    fn has_failed_before(&self) -> bool {
        self.history.0.last().is_some_and(|newest| newest.revision.phase == Phase::Failed)
    }

    fn adopts_all(&self) -> bool {
        self.is_upgrade() || self.deployment.spec.options.helm.take_ownership
    }

    fn method(&self) -> Method {
        let spec = &self.deployment.spec;
        Method::choose(&spec.options.helm, spec.is_forced(), self.history.is_server_side())
    }

    fn scope<'s>(&'s self, warrant: &'s Warrant, crds: &'s [Value]) -> Scope<'s> {
        let method = self.method();
        // A first install has nothing to protect, so it is checked only when it has failed.
        let is_brief = self.history.0.is_empty()
            && self.order.former.is_empty()
            && !self.adopts_all()
            && method == Method::ServerSide;
        Scope {
            warrant,
            method,
            crds,
            adopts: (!self.adopts_all()).then_some(&self.order.former),
            trusts_hooks: true,
            lacks_namespace: false,
            is_brief,
        }
    }

    /// Starts Helm, and lets it run until it has rendered the chart.
    async fn start(&self, Start { method, waits }: Start) -> Result<(Run<'a>, Vec<Value>), DeployError> {
        self.renderer.stage(&self.layout, &self.order.origin.annotations(), self.values)?;
        let deploy = command::Deploy {
            release: self.release,
            options: &self.deployment.spec.options.helm,
            rollout: &self.order.rollout,
            method,
            is_upgrade: self.is_upgrade(),
            waits,
            keeps_history: self.fallback().is_some(),
        };
        let mut run = self.renderer.programs.start(
            self.renderer.workdir,
            &deploy.invocation(),
            Some(&self.cluster.helm_access()),
        )?;
        let rendered = run.rendered().await?;
        Ok((run, rendered))
    }

    async fn render(&self, start: Start, redactor: &mut Redactor) -> Result<(Run<'a>, Vec<Value>), DeployError> {
        let attempt = async {
            let (run, rendered) = self.start(start).await?;
            redactor.learn_objects(&rendered);
            Ok((run, self.renderer.finish(&self.layout, rendered).await?))
        };
        let (run, mut objects): (_, Vec<Value>) = match attempt.await {
            Ok(rendered) => rendered,
            Err(error) => {
                let Self { renderer, values, release, .. } = *self;
                let repeat = Repeat {
                    renderer,
                    layout: &self.layout,
                    values,
                    release,
                    origin: &self.order.origin,
                    is_upgrade: self.is_upgrade(),
                };
                return Err(repeat.judge(error).await);
            }
        };
        objects.iter_mut().filter(|object| post_render::is_hook(object)).for_each(generate_name);
        redactor.learn_objects(&objects);
        Ok((run, objects))
    }

    async fn transition(&self, objects: Vec<Value>, redactor: &mut Redactor) -> Result<Transition<'a>, DeployError> {
        let before = if let Some(base) = self.history.base() { base.objects().await? } else { Vec::new() };
        redactor.learn_objects(&before);
        Ok(Transition::new(self.cluster, self.release, self.verb(), (before, self.history.is_sound()), objects).await)
    }

    async fn crds_needed_first(&self, transition: &Transition<'_>) -> Result<Vec<Value>, DeployError> {
        let (objects, changed) = (&transition.objects, |crd: &Value| transition.has_changed(crd));
        let mut crds = crds::needed_first(self.cluster, self.release, objects, changed, self.adopts_all()).await?;
        if self.is_upgrade() {
            crds.extend(crds::of_chart(self.cluster, &self.layout.chart, objects, self.upgrade_crds).await?);
        }
        Ok(crds)
    }

    /// The server takes a moment to use a CRD's new schema.
    async fn check_against_new_crds(
        &self,
        transition: &mut Transition<'_>,
        warrant: &Warrant,
    ) -> Result<Plan, DeployError> {
        for _ in 0..8 {
            match transition.check(self.scope(warrant, &[])).await {
                Err(DeployError::Judged { awaits_kinds: true, .. }) => {
                    tokio::time::sleep(Duration::from_millis(750)).await;
                }
                checked => return checked,
            }
        }
        transition.check(self.scope(warrant, &[])).await
    }

    /// Objects that were there before, such as those that a removal has kept, must outlive a failure of this install.
    ///
    /// Returns whether that has changed the stamp.
    async fn adopts_after_all(&mut self, transition: &Transition<'_>, tried: &Identities) -> Result<bool, DeployError> {
        let takes_ownership = self.deployment.spec.options.helm.take_ownership;
        let verify = self.order.origin.stamp.as_mut().and_then(|stamp| stamp.verify.as_mut());
        let Some(verify) = verify.filter(|verify| verify.uninstall) else { return Ok(false) };
        // What an earlier attempt lists was looked for then.
        let is_new = |(key, _): &(&ObjectKey, &Value)| !tried.contains(&key.to_identity());
        let new = transition.keys().iter().zip(&transition.objects).filter(is_new).map(|(_, object)| object.clone());
        let finds_own = handover::finds_own(self.cluster, self.release, &new.collect::<Vec<_>>()).await;
        verify.uninstall =
            !takes_ownership && !finds_own.map_err(DeployError::during("look for the bundle's objects"))?;
        Ok(!verify.uninstall)
    }

    async fn take_over(&self, transition: &Transition<'_>) -> Result<(), DeployError> {
        if self.is_upgrade() {
            return namespace::prepare(self.cluster, self.deployment).await;
        }
        if !self.adopts_all() {
            let adopted = handover::adopt(self.cluster, self.release, &self.order.former, &transition.objects).await;
            adopted.map_err(DeployError::during("take over the bundle's own objects"))?;
        }
        Ok(())
    }

    async fn renders_as_before(&self, objects: &[Value]) -> Result<bool, DeployError> {
        let Some(base) = self.history.base() else { return Ok(false) };
        let canonical = |objects: &mut dyn Iterator<Item = Value>| {
            let mut objects: Vec<Value> = objects.map(|object| desired::as_applied(object, self.release)).collect();
            objects.iter_mut().for_each(post_render::drop_agent_mark);
            objects.sort_by_cached_key(ObjectKey::of);
            objects
        };
        let mut now =
            objects.iter().filter(|object| !post_render::is_hook(object)).cloned().map(post_render::as_stored);
        Ok(canonical(&mut now) == canonical(&mut base.objects().await?.into_iter()))
    }

    async fn tidy(
        &self,
        transition: &Transition<'_>,
        left_over: Vec<Value>,
        warrant: &Warrant,
        session: &Session,
    ) -> Result<(), DeployError> {
        if !left_over.is_empty() {
            let staying = transition.keys().iter().map(ObjectKey::to_identity).collect();
            history::prune(self.cluster, left_over, &staying, warrant, session).await?;
        }
        // An install keeps no limit on history.
        let limit = command::max_history(&self.deployment.spec.options.helm);
        if (!self.is_upgrade() || self.fallback().is_some()) && self.history.0.len() >= limit {
            history::shorten(self.cluster, limit, self.fallback(), warrant).await?;
        }
        Ok(())
    }

    /// Helm's words prove nothing, so the cluster is asked why it has failed.
    async fn judge(
        &self,
        error: DeployError,
        follower: &Follower<'_>,
        transition: &mut Transition<'_>,
        (warrant, method): (&Warrant, Method),
    ) -> DeployError {
        match follower.workload_failure(self.order.rollout.helm_timeout()).await {
            Ok(Some(message)) => return DeployError::of_workload(message),
            Ok(None) => {}
            Err(_) => return error,
        }
        let has_had_hooks = follower.is_past_first_hooks().await.unwrap_or_default();
        match transition
            .check(Scope { method, trusts_hooks: !has_had_hooks, is_brief: false, ..self.scope(warrant, &[]) })
            .await
        {
            Err(proof @ DeployError::Judged { fault: Fault::Bundle, .. }) => proof,
            Err(DeployError::Judged { fault, awaits_kinds, .. }) => {
                DeployError::Judged { fault, awaits_kinds, message: error.text() }
            }
            _ => error,
        }
    }
}

/// A server-side apply needs a name, so the agent makes it up as the server would.
pub(super) fn generate_name(hook: &mut Value) {
    const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let prefix = hook.text("/metadata/generateName");
    if hook.name().is_empty() && !prefix.is_empty() {
        let suffix =
            std::iter::repeat_with(|| fastrand::choice(LETTERS)).flatten().take(5).map(|letter| char::from(*letter));
        let name: String = prefix.chars().take(58).chain(suffix).collect();
        hook.set_meta("name", name);
    }
}
