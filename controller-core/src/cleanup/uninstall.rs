//! Uninstalling one release. The caller holds its lock, and the proof that its bundle no longer wants it.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::revision::Phase;
use crate::cluster::downstream::Downstream;
use crate::cluster::releases::History;
use crate::deployer::error::DeployError;
use crate::deployer::handover::{self, Found};
use crate::deployer::shelter;
use crate::helm::command;
use crate::helm::programs::{Place, Programs};

pub struct Uninstall<'a> {
    /// Acts as the service account that is stored with the release.
    pub cluster: &'a Downstream,
    pub programs: &'a Programs,
    pub release: &'a ReleaseKey,
    pub history: &'a History,
}

impl Uninstall<'_> {
    /// Deletes only Helm's records. The oldest go first, so that an interruption leaves the release recognisable.
    pub async fn forget(&self) -> Result<(), DeployError> {
        for record in &self.history.0 {
            self.cluster.delete_record(record).await?;
        }
        Ok(())
    }

    /// Helm knows only the newest manifest, but after a failed upgrade the objects of the last good one are there too.
    pub async fn objects(&self) -> Result<Vec<Value>, DeployError> {
        let last_good = self.history.0.iter().rposition(|record| record.revision.phase == Phase::Deployed);
        let mut objects = Vec::new();
        for record in self.history.0.iter().skip(last_good.unwrap_or_default()).rev() {
            objects.extend(record.objects().await?);
        }
        Ok(objects)
    }

    /// Deletes the `objects` that are still the release's own. Those for which `heir` names another release go to that.
    ///
    /// The caller holds a claim on them.
    pub async fn run(
        &self,
        objects: Vec<Value>,
        place: &mut Place,
        mut heir: impl FnMut(&ObjectKey) -> Option<ReleaseKey>,
    ) -> Result<(), DeployError> {
        let Some(newest) = self.history.0.last() else { return Ok(()) };
        let mut found = handover::look_up(self.cluster, self.release, objects)
            .await
            .map_err(DeployError::during("read the release's objects"))?;
        let mut seen = HashSet::new();
        found.retain(|each| seen.insert(each.key.clone()));
        let own = found.iter().filter(|each| each.is_own(self.release));
        let heirs: HashMap<_, _> = own.filter_map(|each| Some((each.key.clone(), heir(&each.key)?))).collect();
        let stays = |each: &Found| !each.is_own(self.release) || heirs.contains_key(&each.key);
        (shelter::spare_namespaces(self.cluster, self.release, &mut found, stays, stays).await)
            .map_err(DeployError::during("look into the release's namespaces"))?;
        let mut doomed = Vec::new();
        for each in found {
            match (&each.live, heirs.get(&each.key)) {
                (Some(live), Some(heir)) => {
                    let given = handover::give_to(self.cluster, &each.key, live, heir).await;
                    given.map_err(DeployError::during(format!("hand {} over to {heir}", each.key)))?;
                }
                (_, None) if each.is_deletable_by(self.release) => doomed.push(each.stored),
                _ => {}
            }
        }
        let mut secret = newest.with_objects(&doomed)?;
        newest.mark_removing(&mut secret);
        self.cluster.write_record(&secret).await?;

        let (workdir, invocation) =
            (self.programs.workdir()?, command::uninstall(self.release, newest.has_delete_hooks));
        Ok(self.programs.start(&workdir, &invocation, Some(&self.cluster.helm_access()))?.finish(place).await?)
    }
}
