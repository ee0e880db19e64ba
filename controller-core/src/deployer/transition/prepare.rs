//! The writes that come before Helm's own: to its record, to the owners of fields, and to what is in its way.

use super::{Plan, Transition};
use crate::api::keys::{Identity, ObjectKey};
use crate::api::marks;
use crate::api::object::Object;
use crate::deployer::dry_run::Answer;
use crate::deployer::error::DeployError;
use crate::deployer::session::Session;
use crate::deployer::{candidates, handover};
use crate::helm::command::Method;
use crate::helm::record::Record;
use crate::lifecycle::event::Identities;
use crate::lifecycle::gate::{Candidate, Clearance, Role, Warrant};
use crate::plan::desired;
use crate::plan::ownership::{self, Holder};
use serde_json::Value;
use std::collections::{BTreeMap, HashSet};

impl Transition<'_> {
    /// Makes `base` safe to go from, and clears the way. Also returns whether its record was rewritten, which a running
    /// Helm has not seen.
    ///
    /// The flag beside `base` says that its manifest is not the one that the transition goes from.
    pub async fn prepare(
        &self,
        plan: &Plan,
        base: Option<(&Record, bool)>,
        warrant: &Warrant,
        session: &Session,
    ) -> Result<(Clearance, bool), DeployError> {
        let found = candidates::look_up(self.cluster, self.release, Role::Leaving, self.before.clone()).await;
        let found = found.map_err(DeployError::during("read the release's objects"))?;
        let next: BTreeMap<Identity, usize> =
            self.members().map(|index| (self.keys[index].to_identity(), index)).collect();
        let used: HashSet<&str> =
            self.keys.iter().map(|key| key.namespace.as_str()).chain([&*self.release.namespace]).collect();
        let hooks: Identities = (0..self.keys.len())
            .filter(|each| !self.is_member(*each))
            .map(|each| self.keys[each].to_identity())
            .collect();
        let (mut safe, mut leaving) = (BTreeMap::new(), Vec::new());
        for (at, mut each) in found.into_iter().enumerate() {
            // The scope of a kind that is no longer served is a guess.
            let unplaced = ObjectKey { namespace: String::new(), ..each.key.clone() };
            let staying = next.get(&each.key.to_identity());
            if let Some(index) = staying.or_else(|| next.get(&unplaced.to_identity()).filter(|_| !each.is_served)) {
                safe.insert(at, self.hand_on(each, *index, plan).await?);
            } else {
                each.is_needed = hooks.contains(&each.key.to_identity())
                    || (each.key.is("", "Namespace") && used.contains(&*each.key.name));
                leaving.push((at, each));
            }
        }
        let places: BTreeMap<ObjectKey, usize> = leaving.iter().map(|(at, each)| (each.key.clone(), *at)).collect();
        let clearance =
            candidates::clear(self.cluster, warrant, leaving.into_iter().map(|(_, each)| each).collect(), session)
                .await;
        let clearance = clearance.map_err(DeployError::during("look into what leaves the release"))?;
        // Helm spares these by itself.
        let is_spared = |each: &&Candidate| {
            each.live.as_ref().is_some_and(|live| live.annotation(marks::RESOURCE_POLICY) == "keep")
        };
        let spared = clearance.protected().iter().map(|(each, _)| each).filter(is_spared);
        let listed = clearance.deletions().iter().map(|deletion| &**deletion).chain(spared);
        safe.extend(listed.filter_map(|each| Some((*places.get(&each.key)?, each.stored.clone()))));
        let mut safe: Vec<Value> = safe.into_values().collect();
        // A client-side upgrade patches from the old manifest, so that must be in the same form as the new one.
        safe.iter_mut().for_each(desired::normalise);
        let base = base.filter(|(_, differs)| *differs || safe != self.before).map(|(base, _)| base);
        if let Some(base) = base {
            self.cluster.write_record(&base.with_objects(&safe)?).await?;
        }
        self.clear_the_way(plan).await?;
        Ok((clearance, base.is_some()))
    }

    /// Readies an object that stays, and returns it as the old manifest must have it.
    async fn hand_on(&self, found: Candidate, index: usize, plan: &Plan) -> Result<Value, DeployError> {
        let (key, mut stored) = (&self.keys[index], found.stored);
        let failed = || DeployError::during(format!("take over the fields of {key}"));
        let live = if found.is_served {
            found.live
        } else {
            self.cluster.as_account(None).read(key).await.map_err(failed())?
        };
        let is_ours = |live: &Value| !matches!(ownership::holder(live, self.release, ""), Holder::Other(_));
        if let Some(live) = live.filter(|live| plan.method == Method::ServerSide && is_ours(live)) {
            let mut applied = desired::as_applied(stored.clone(), self.release);
            applied["apiVersion"] = key.api_version.as_str().into();
            handover::consolidate(self.cluster, key, &live, &applied).await.map_err(failed())?;
        }
        if plan.scaled.contains(key) {
            if plan.method == Method::ServerSide {
                handover::share_replicas(self.cluster, key).await.map_err(failed())?;
            } else if let Some(Value::Object(spec)) = stored.get_mut("spec") {
                spec.remove("replicas");
            }
        }
        // Helm cannot read a manifest with a version that is not served.
        if !found.is_served {
            stored["apiVersion"] = key.api_version.as_str().into();
        }
        Ok(stored)
    }

    async fn clear_the_way(&self, plan: &Plan) -> Result<(), DeployError> {
        for index in plan.obstructed.iter().copied().filter(|_| plan.method != Method::Replace) {
            let (key, old) = (&self.keys[index], self.old(index));
            let failed = || DeployError::during(format!("clear the way for {key}"));
            // Taking over its fields may have been enough. If the narrow patch is not, the whole one is.
            for is_first in [true, false] {
                let answer = self.dry_run(index, &old).ask(plan.method == Method::ServerSide).await;
                let Answer::Obstructed { narrow, whole } = answer else { break };
                let url = self.cluster.url(key).await.map_err(failed())?.by(marks::HELM_MANAGER);
                let written = self
                    .cluster
                    .merge(&url, narrow.filter(|_| is_first).unwrap_or(whole).body())
                    .await
                    .map_err(failed())?;
                if plan.method == Method::ServerSide {
                    handover::consolidate(self.cluster, key, &written, &self.applied(index)).await.map_err(failed())?;
                }
            }
        }
        let is_gone = candidates::delete_and_wait(self.cluster, &plan.replaced).await;
        if !is_gone.map_err(DeployError::during("delete what is to be made anew"))? {
            return Err(DeployError::Unmet("an object that is to be made anew is still being deleted".into()));
        }
        Ok(())
    }
}
