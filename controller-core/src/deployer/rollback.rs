//! Going back to an earlier revision. The caller holds the release's lock, and no revision is unfinished.

use super::error::DeployError;
use super::handover;
use super::session::Session;
use super::transition::{Scope, Transition};
use crate::api::keys::ReleaseKey;
use crate::api::object::Object;
use crate::api::revision::Phase;
use crate::api::rollout::Rollout;
use crate::bundle::redact::Redactor;
use crate::cluster::downstream::Downstream;
use crate::cluster::releases::History;
use crate::helm::command::{self, Method};
use crate::helm::programs::Programs;
use crate::lifecycle::event::{Identities, Outcome};

pub struct Rollback<'a> {
    /// Acts as the bundle's account.
    pub cluster: &'a Downstream,
    pub programs: &'a Programs,
    pub release: &'a ReleaseKey,
    pub history: &'a History,
    pub rollout: &'a Rollout,
}

impl Rollback<'_> {
    pub async fn run(&self, to: u32, session: &mut Session, redactor: &mut Redactor) -> Result<Outcome, DeployError> {
        let absent = || DeployError::Unmet(format!("Helm no longer has revision {to}"));
        let (target, newest) = self.history.get(to).zip(self.history.0.last()).ok_or_else(absent)?;
        // Helm goes from the newest manifest. After a rollback that failed, that no longer lists what is to go.
        let undone = self.history.0.iter().rfind(|record| !record.revision.rollback).unwrap_or(newest);
        let (before, objects) = (undone.objects().await?, target.objects().await?);
        redactor.learn_objects(&before);
        redactor.learn_objects(&objects);
        let mut transition = Transition::new(self.cluster, self.release, "rollback", (before, false), objects).await;
        let Some(warrant) = session.claim(transition.claim(&Identities::new())).await else {
            return Ok(Outcome::Stopped);
        };
        let first_undone = self.history.0.iter().find(|record| record.revision.number > to).unwrap_or(undone);
        let began = first_undone.secret().text("/metadata/creationTimestamp");
        let kept = handover::keep_adopted(self.cluster, self.release, transition.leaving(), began).await;
        kept.map_err(DeployError::during("keep what the release had only adopted"))?;

        let method = if newest.revision.server_side { Method::ServerSide } else { Method::ClientSide };
        // A claim that has grown cannot shrink, and must not keep the rest from going back.
        let irreversible = transition.irreversible(&warrant, method).await;
        if !irreversible.is_empty() {
            for (index, as_it_is) in irreversible {
                transition.objects[index] = as_it_is;
            }
            self.cluster.write_record(&target.with_objects(&transition.objects)?).await?;
        }
        let scope = Scope {
            warrant: &warrant,
            method,
            crds: &[],
            adopts: None,
            trusts_hooks: false,
            lacks_namespace: false,
            is_brief: false,
        };
        let plan = transition.check(scope).await?;
        let is_retry = newest.revision.number != undone.revision.number;
        let (clearance, _) = transition.prepare(&plan, Some((newest, is_retry)), &warrant, session).await?;

        let (workdir, invocation) =
            (self.programs.workdir()?, command::rollback(&clearance, to, plan.method, self.rollout));
        let run = self.programs.start(&workdir, &invocation, Some(&self.cluster.helm_access()))?;
        let result = session.outwait(run.finish(), !target.hooks.is_empty()).await;
        // Retries must not pile up. Helm has rewritten the newest record, so that goes the next time.
        let older = self.history.0.iter().filter(|record| record.revision.number != newest.revision.number);
        let failed = older.filter(|record| {
            record.revision.rollback
                && record.revision.number > undone.revision.number
                && record.revision.phase != Phase::Deployed
        });
        self.cluster.delete_records(&warrant, failed.collect()).await?;
        result?;
        Ok(Outcome::Done)
    }
}
