//! One install or upgrade. The caller holds the release's lock, and no revision is unfinished.

use serde_json::{Map, Value};

use super::copies::Copier;
use super::diagnose::Repeat;
use super::error::DeployError;
use super::execution::{self, Execution};
use super::inquiry::Inquiry;
use super::progress::{End, Follower};
use super::render::{self, Renderer};
use super::session::Session;
use super::{history, namespace, successor};
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::ledger::Ledger;
use crate::api::revision::Stamp;
use crate::bundle::redact::Redactor;
use crate::bundle::successor::LaunchCheck;
use crate::bundle::{Layout, post_render};
use crate::change::deploy::{self as planner, DeployChange, Occasion};
use crate::change::method::Method;
use crate::change::refusal::{Fault, Refusal};
use crate::change::steps::{ChangePlan, HelmRun};
use crate::change::transition::{Action, Transition};
use crate::change::{self, Change, ChartCrd, Round, recovery};
use crate::cluster::downstream::Downstream;
use crate::cluster::releases::History;
use crate::health::HealthRules;
use crate::helm::command::{self, DeployCommand};
use crate::helm::run::Run;
use crate::lifecycle::Claim;
use crate::lifecycle::effect::{Order, Rendering};
use crate::lifecycle::event::{DeployOutcome, DeployReport};
use crate::lifecycle::gate::{DeleteRequest, purpose};
use crate::plan::desired;

pub struct Deployer<'a> {
    /// Acts as the bundle's service account.
    pub cluster: &'a Downstream,
    pub renderer: Renderer<'a>,
    pub deployment: &'a BundleDeployment,
    pub release: &'a ReleaseKey,
    pub history: &'a History,
    pub order: Rendering,
    pub layout: Layout,
    pub values: &'a Map<String, Value>,
    /// The manager's `downstreamResources`.
    pub originals: &'a [Value],
    pub upgrade_crds: bool,
    pub rules: &'a HealthRules,
    /// Given for the agent's own bundle.
    pub launch_check: Option<LaunchCheck>,
}

/// What Helm was started with, and can only change by starting over.
#[derive(Clone, Copy, PartialEq)]
struct Start {
    method: Method,
    waits: bool,
    skips_crds: bool,
}

/// What the planner is given besides the two manifests.
struct Surroundings {
    /// As it is stored once the copies are written.
    ledger: Ledger,
    relatives: Vec<Ledger>,
    /// The `crds/` of the chart.
    crds: Vec<ChartCrd>,
}

/// A Helm that has rendered the chart and waits to be handed the objects.
struct Rendered<'a> {
    run: Run<'a>,
    transition: Transition,
}

impl<'a> Deployer<'a> {
    /// `redactor` learns the rendered Secrets, which Helm's errors may quote.
    pub async fn run(mut self, session: &mut Session, redactor: &mut Redactor) -> Result<DeployOutcome, DeployError> {
        if self.action() == Action::Install {
            namespace::prepare(self.cluster, self.deployment).await?;
        }
        let request = self.order.copying.clone();
        let mut copier = Copier::new(self.cluster, &request, self.history);
        // A template may look them up.
        copier.write(self.deployment, self.originals, Some(self.revision()), session).await?;
        let mut has_run_helm = false;
        let result = self.deploy(copier.ledger().clone(), &mut has_run_helm, session, redactor).await;
        if !has_run_helm && result.as_ref().is_err_and(|error| error.fault() == Fault::Bundle) {
            copier.restore(self.revision() - 1, session).await?;
        }
        result
    }

    async fn deploy(
        &mut self,
        ledger: Ledger,
        has_run_helm: &mut bool,
        session: &mut Session,
        redactor: &mut Redactor,
    ) -> Result<DeployOutcome, DeployError> {
        let surroundings =
            Surroundings { ledger, relatives: self.relatives().await?, crds: render::chart_crds(&self.layout)? };
        let guess = self.guess_start(&surroundings.crds).await?;
        let Some(rendered) = session.unless_stopped(self.render(guess, redactor)).await else {
            return Ok(DeployOutcome::Stopped);
        };
        let Rendered { run, mut transition } = rendered?;
        if self.order.only_if_changed && self.renders_as_before(&transition) {
            return Ok(DeployOutcome::Unchanged);
        }
        successor::admit(self.launch_check, self.cluster, &transition).await?;
        let claim = Claim::new(self.release, transition.footprint(&surroundings.ledger));
        let (mut run, order) = run.keep_through(session.ask(DeployReport::Claims(claim))).await;
        let Order::Deploy(request) = order else { return Ok(DeployOutcome::Stopped) };
        let mut execution = Execution::new(self.cluster, &request, self.history);
        execution.ledger.clone_from(&surroundings.ledger);

        let mut plan = execution
            .plan(&transition, |change, facts| self.planner(change, &surroundings, Round::First).plan(facts))
            .await?;
        if plan.continues {
            execution.carry_out(&plan, &transition, session).await?;
            drop(run);
            // A template may ask which kinds there are.
            let again = self.render(guess, redactor).await?;
            (run, transition) = (Some(again.run), again.transition);
            plan = execution
                .plan_settled(&transition, |change, round, facts| {
                    self.planner(change, &surroundings, round).plan(facts)
                })
                .await?;
        }
        if plan.helm.as_ref().is_some_and(|helm| helm.adopts)
            && self.order.origin.stamp.as_mut().is_some_and(Stamp::forgo_uninstall)
        {
            run = None;
            plan = execution
                .plan(&transition, |change, facts| self.planner(change, &surroundings, Round::Settled).plan(facts))
                .await?;
        }
        let helm = plan.helm.as_ref().ok_or_else(|| DeployError::Unmet("the plan has no run of Helm".into()))?;
        let waits = self.order.rollout.waits() && transition.hooks("post").next().is_some();
        let start = Start { method: helm.method, waits, ..guess };
        // Helm has read its flags, its records and the cluster's kinds by now.
        let run = run.filter(|_| !plan.rewrites_records() && start == guess);

        let mut follower = Follower::new(self.cluster, &transition, self.revision(), start.waits, self.rules).await;
        let apply = async {
            if self.action() == Action::Upgrade {
                namespace::prepare(self.cluster, self.deployment).await?;
            }
            let clearance = execution.carry_out(&plan, &transition, session).await?;
            let mut run = if let Some(run) = run { run } else { self.start(start).await?.0 };
            run.apply(&objects_for_helm(&transition, helm), &clearance).await?;
            *has_run_helm = true;
            Ok(follower.follow(run, session, redactor, &request).await)
        };
        let end: Result<End, DeployError> = apply.await;
        if *has_run_helm && helm.method == Method::ServerSide {
            self.cluster.leave_way_back_from(self.release, self.revision()).await;
        }
        let has_succeeded = matches!(end, Ok(End::Exited(Ok(()))));
        if let Err(error) = self.tidy(&mut execution, (&plan, &transition), has_succeeded, &request, session).await {
            tracing::warn!(release = %self.release, error = %error.masked(redactor), "cannot tidy up after the deploy");
        }
        match end? {
            End::Yielded => Ok(DeployOutcome::Stopped),
            End::Exited(Ok(())) if self.action() == Action::Upgrade => Ok(DeployOutcome::Upgraded),
            End::Exited(Ok(())) => Ok(DeployOutcome::Installed),
            End::Exited(Err(error)) => {
                let error =
                    self.diagnose(error.into(), &follower, &execution, (&transition, &surroundings), helm.method).await;
                Err(error.after_hooks(follower.has_run_tasks().await))
            }
        }
    }

    fn action(&self) -> Action {
        if self.history.base().is_some() { Action::Upgrade } else { Action::Install }
    }

    fn revision(&self) -> u32 {
        change::history::next_number(&self.history.revisions())
    }

    fn fallback(&self) -> Option<u32> {
        self.order.origin.stamp.as_ref()?.verify?.fallback
    }

    fn method(&self) -> Method {
        let spec = &self.deployment.spec;
        Method::choose(&spec.options.helm, spec.is_forced(), change::history::is_server_side(&self.history.revisions()))
    }

    fn planner<'p>(&'p self, change: Change<'p>, surroundings: &'p Surroundings, round: Round) -> DeployChange<'p> {
        DeployChange {
            change,
            origin: &self.order.origin,
            method: self.method(),
            takes_ownership: self.deployment.spec.options.helm.take_ownership,
            relatives: &surroundings.relatives,
            chart_crds: &surroundings.crds,
            upgrades_crds: self.upgrade_crds,
            round,
            occasion: Occasion::Deploy,
        }
    }

    /// The ledgers of the bundle's former releases. The stamp learns which of them a failure goes back to.
    async fn relatives(&mut self) -> Result<Vec<Ledger>, DeployError> {
        let mut ledgers = Vec::new();
        for release in &self.order.former {
            let history = self.cluster.as_account(None).history(release).await?;
            if let Some(stamp) = &mut self.order.origin.stamp {
                stamp.note_predecessor(release, change::history::last_good(&history.revisions()), &self.order.rollout);
            }
            ledgers.push(history.ledger);
        }
        Ok(ledgers)
    }

    async fn guess_start(&self, crds: &[ChartCrd]) -> Result<Start, DeployError> {
        let inquiry = Inquiry { cluster: self.cluster, transition: &Transition::default() };
        let is_install = self.action() == Action::Install;
        Ok(Start {
            method: self.method(),
            waits: self.order.rollout.waits() && self.layout.chart.mentions(&format!("post-{}", self.action().verb())),
            skips_crds: is_install && inquiry.plan(|facts| planner::skips_crds(crds, facts)).await?,
        })
    }

    /// Starts Helm, and lets it run until it has rendered the chart.
    async fn start(&self, Start { method, waits, skips_crds }: Start) -> Result<(Run<'a>, Vec<Value>), DeployError> {
        self.renderer.stage(&self.layout, &self.order.origin.annotations(), self.values)?;
        let command = DeployCommand {
            release: self.release,
            options: &self.deployment.spec.options.helm,
            rollout: &self.order.rollout,
            method,
            is_upgrade: self.action() == Action::Upgrade,
            waits,
            keeps_history: self.fallback().is_some(),
            skips_crds,
        };
        let access = self.cluster.helm_access();
        Ok(self.renderer.programs.render(self.renderer.workdir, &command.invocation(), Some(&access)).await?)
    }

    async fn render(&self, start: Start, redactor: &mut Redactor) -> Result<Rendered<'a>, DeployError> {
        let attempt = async {
            let (run, rendered) = self.start(start).await?;
            redactor.learn_objects(&rendered);
            Ok((run, self.renderer.finish(&self.layout, rendered).await?))
        };
        let (run, mut objects): (_, Vec<Value>) = match attempt.await {
            Ok(rendered) => rendered,
            Err(error) => {
                let Self { renderer, values, release, .. } = *self;
                let is_upgrade = self.action() == Action::Upgrade;
                let repeat =
                    Repeat { renderer, layout: &self.layout, values, release, origin: &self.order.origin, is_upgrade };
                return Err(repeat.judge(error).await);
            }
        };
        render::name_hooks(&mut objects);
        history::check_size(&self.layout.chart, self.values, &objects)?;
        Ok(Rendered { run, transition: history::transition_to(self.cluster, self.history, objects, redactor).await? })
    }

    fn renders_as_before(&self, transition: &Transition) -> bool {
        let canonical = |objects: &mut dyn Iterator<Item = Value>| {
            let mut objects: Vec<Value> = objects.map(|object| desired::as_applied(object, self.release)).collect();
            objects.iter_mut().for_each(post_render::drop_agent_mark);
            objects.sort_by_cached_key(ObjectKey::of);
            objects
        };
        let mut now = transition.members().map(|index| post_render::as_stored(transition.after[index].body.clone()));
        transition.action == Action::Upgrade
            && canonical(&mut now) == canonical(&mut transition.before.iter().map(|old| old.body.clone()))
    }

    async fn tidy(
        &self,
        execution: &mut Execution<'_, purpose::Deploy>,
        (plan, transition): (&ChangePlan, &Transition),
        has_succeeded: bool,
        request: &DeleteRequest<purpose::Deploy>,
        session: &Session,
    ) -> Result<(), DeployError> {
        if has_succeeded {
            execution::announce_retained(plan, session);
            if plan.helm.as_ref().is_some_and(|helm| helm.prunes) {
                execution.perform(transition, session, planner::plan_pruning).await?;
            }
        } else {
            let revision = self.revision();
            execution
                .perform(transition, session, |change, facts| recovery::plan_restoring(change, revision, facts))
                .await?;
        }
        // An install keeps no limit on history, and Helm does not count a record that it cannot read.
        let (limit, records) = (command::max_history(&self.deployment.spec.options.helm), &self.history.records);
        let is_left_to_us = self.action() == Action::Install
            || self.fallback().is_some()
            || records.iter().any(|record| record.revision.is_unreadable);
        if is_left_to_us && records.len() >= limit {
            history::shorten(self.cluster, limit, self.fallback(), request).await?;
        }
        Ok(())
    }

    /// Helm's words prove nothing, so the cluster is asked why it has failed.
    async fn diagnose(
        &self,
        error: DeployError,
        follower: &Follower<'_>,
        execution: &Execution<'_, purpose::Deploy>,
        (transition, surroundings): (&Transition, &Surroundings),
        method: Method,
    ) -> DeployError {
        match follower.workload_failure(self.order.rollout.helm_timeout()).await {
            Ok(Some(message)) => return DeployError::of_workload(message),
            Ok(None) => {}
            Err(_) => return error,
        }
        let occasion = Occasion::Diagnosis { hooks_have_run: follower.is_past_first_hooks().await.unwrap_or_default() };
        let planned = execution.plan(transition, |change, facts| {
            DeployChange { method, occasion, ..self.planner(change, surroundings, Round::Settled) }.plan(facts)
        });
        match planned.await {
            Err(DeployError::Refused(proof)) if proof.fault == Fault::Bundle => DeployError::Refused(proof),
            Err(DeployError::Refused(refusal)) => DeployError::Refused(Refusal { message: error.text(), ..refusal }),
            _ => error,
        }
    }
}

fn objects_for_helm<'a>(transition: &'a Transition, helm: &'a HelmRun) -> Vec<&'a Value> {
    let mut objects: Vec<&Value> = transition.after.iter().map(|each| &each.body).collect();
    for (index, object) in &helm.amended {
        objects[*index] = object;
    }
    objects
}
