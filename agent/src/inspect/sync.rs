//! Asking the running agent to correct a bundle now.

use std::time::Duration;

use serde_json::json;

use super::agents::{Inspector, Monitor};
use super::error::{Cause, InspectError};
use super::wait::POLL;
use controller_core::api::drift_monitor::{SYNC, SyncReport, SyncRequest};
use controller_core::plan::pointer;

impl Inspector {
    /// Waits for the agent's answer, until `timeout` or until `stop` ends. `progress` is told if it may be long.
    ///
    /// Run it to its end: that withdraws the request, which an agent would otherwise carry out whenever it starts.
    pub async fn sync(
        &self,
        bundle: &str,
        dry_run: bool,
        prune: bool,
        timeout: Duration,
        stop: impl Future<Output = ()>,
        progress: impl FnOnce(&str),
    ) -> Result<SyncReport, InspectError> {
        let mut stop = std::pin::pin!(stop);
        let found = async {
            let monitor = self.monitor(bundle).await?;
            Ok::<_, Cause>((self.agent_state(monitor.agent_namespace()).await?.absence(), monitor))
        };
        let (absence, monitor) = tokio::select! {
            found = found => found?,
            () = &mut stop => return Err(Cause::Unanswered("interrupted".into()).into()),
        };
        if let Some(absence) = &absence {
            progress(&format!("waiting: {absence}"));
        }

        let request = SyncRequest { id: format!("{:016x}", fastrand::u64(..)), dry_run, prune, redeploy: false };
        let text = json!(request).to_string();
        // A write that got no answer may have happened all the same.
        let answer = match self.annotate(&monitor, json!({SYNC: text})).await {
            Err(error) if !error.is_transient() => return Err(error.into()),
            Err(error) => Err(error.to_string()),
            Ok(()) => tokio::select! {
                answer = self.answer(&monitor, &request) => answer,
                () = tokio::time::sleep(timeout) => Err(absence.unwrap_or_else(|| "the agent has not answered in time".into())),
                () = stop => Err("interrupted".into()),
            },
        };
        let sequel = match self.withdraw(&monitor, &text).await {
            Ok(()) => "the request is withdrawn, but what the agent has begun goes on".into(),
            Err(error) => {
                format!("the request stays until you remove the annotation {SYNC} from the DriftMonitor: {error}")
            }
        };
        // The agent never answers one request twice, so one that is answered may stay.
        Ok(answer.map_err(|why| Cause::Unanswered(format!("{why}; {sequel}")))?)
    }

    async fn answer(&self, asked: &Monitor, request: &SyncRequest) -> Result<SyncReport, String> {
        loop {
            tokio::time::sleep(POLL).await;
            match self.monitor_in(asked.agent_namespace(), asked.name()).await {
                Ok(Some(monitor)) => {
                    if let Some(report) = monitor.report.sync.filter(|report| report.id == request.id) {
                        return Ok(report);
                    }
                    if monitor.controls.sync.as_ref() != Some(request) {
                        return Err("someone has replaced or removed the request".into());
                    }
                }
                Ok(None) => return Err("the bundle is gone".into()),
                Err(error) if error.is_transient() => {}
                Err(error) => return Err(error.to_string()),
            }
        }
    }

    /// Leaves someone else's later request alone.
    async fn withdraw(&self, monitor: &Monitor, text: &str) -> Result<(), controller_core::api::error::ApiError> {
        let place = format!("/metadata/annotations/{}", pointer::escape(SYNC));
        let patch = json!([{"op": "test", "path": place, "value": text}, {"op": "remove", "path": place}]);
        match self.client.patch_quietly(monitor.url(), &patch).await {
            Err(error) if error.is_invalid() || error.is_absent() => Ok(()),
            result => result.map(drop),
        }
    }
}
