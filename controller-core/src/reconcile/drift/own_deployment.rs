//! When the agent leaves its own Deployment as it is: a correction must not undo a rescue.

use serde_json::Value;

use super::DriftReconciler;
use crate::api::keys::ObjectKey;
use crate::api::object::Object;
use crate::bundle::successor;
use crate::deployer::error::DeployError;
use crate::deployer::successor::Successor;
use crate::plan::compare::{self, Policy};
use crate::plan::rules::IgnoreRules;

const RESCUED: &str = "the agent was started with this change, which may have rescued it; it stays until the manager \
                       sends another version";
const UNCONFIRMED: &str = "the agent changes its own Deployment only to the version that the manager wants now";

impl DriftReconciler<'_> {
    /// Call it before anything is corrected.
    pub(super) async fn protect_own_deployment(&mut self) {
        let Some(wanted) = self.memory.own_deployment.as_deref().filter(|_| self.order.wanted.spec.agent_bundle) else {
            return;
        };
        let key = ObjectKey::of(wanted);
        let danger = match self.check_start(&key, wanted).await {
            Err(error) => Some(error.masked(&self.redactor).into()),
            Ok(()) => self.was_rescued(&key, wanted).then(|| RESCUED.to_owned()),
        };
        let permits = &mut self.order.permits;
        if danger.is_some() {
            // A deploy would write the Deployment too.
            (permits.redeploy, permits.correct_by_deploy) = (false, false);
        }
        let reason = danger.or_else(|| (!self.is_wanted_now).then(|| UNCONFIRMED.into()));
        self.protected = reason.map(|reason| (key, reason));
    }

    /// As strictly as for this very image, since a doubt costs only a correction.
    async fn check_start(&self, key: &ObjectKey, wanted: &Value) -> Result<(), DeployError> {
        let (cluster, Some(check)) = (&self.agent.cluster, self.agent.settings.launch_check) else { return Ok(()) };
        let live = &cluster.read(key).await.map_err(DeployError::during(format!("read {key}")))?.unwrap_or_default();
        let [image, running] = [wanted, live].map(|each| successor::container(each).text("/image"));
        if successor::is_fleet(image, running) {
            return Ok(());
        }
        Successor { cluster, check, wanted, former: &Value::Null, live, siblings: &[] }.check(image).await
    }

    /// An agent that runs undoes an edit at once. One that is there at its start was made while none could, and nothing
    /// shows that the version's own image and settings would run.
    fn was_rescued(&self, key: &ObjectKey, wanted: &Value) -> bool {
        let rules = &IgnoreRules::for_object(&self.order.wanted.spec, key, wanted);
        let found = self.agent.deployment_at_start.lock();
        let Some(found) = found.as_ref() else { return false };
        // After a swap by hand, putting Fleet's image back is the way back.
        if successor::is_fleet(successor::container(wanted).text("/image"), successor::container(found).text("/image"))
        {
            return false;
        }
        let drift = compare::compare(wanted, found, Policy { rules, trusted: None, widen: false });
        drift.is_some_and(|drift| {
            drift.differences.iter().any(|each| !each.doubtful && each.pointer.starts_with("/spec/template/spec"))
        })
    }
}
