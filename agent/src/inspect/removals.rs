//! Uninstalls that are held and data that is retained, and an operator's choices about them.

use serde::Serialize;
use serde_json::json;

use super::agents::{Inspector, Monitor};
use super::caller::{FIELD_MANAGER, caller};
use super::error::{Cause, InspectError};
use controller_core::api::condition::format_time;
use controller_core::api::drift_monitor::{HeldRemoval, REMOVAL};
use controller_core::api::keys::{ObjectKey, ReleaseKey};
use controller_core::api::retained::{RemovalChoice, Retained};
use controller_core::cluster::resource::Kind;

#[derive(Debug, Default, Serialize)]
pub struct Removals {
    pub items: Vec<Removal>,
    pub retained: Vec<RetainedData>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Removal {
    pub bundle: String,
    #[serde(flatten)]
    pub held: HeldRemoval,
}

/// A claim, a volume, or an object that would take one along.
#[derive(Debug, Serialize)]
pub struct RetainedData {
    pub bundle: String,
    pub release: ReleaseKey,
    pub object: ObjectKey,
    pub since: String,
    /// Empty if only a confirmation ends the retention.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub until: String,
    pub message: &'static str,
}

impl RetainedData {
    pub(super) fn of(retained: Retained) -> Self {
        let (until, message) = match (retained.choice, retained.until) {
            (Some(RemovalChoice::Confirm), _) => (None, "is confirmed for deletion"),
            (Some(RemovalChoice::Cancel), _) => (None, "is retained, since an operator has cancelled its deletion"),
            (None, None) => {
                (None, "is retained until it is confirmed, since an earlier agent may only have adopted it")
            }
            (None, until) => (until, "is retained, since it holds data"),
        };
        Self {
            bundle: retained.bundle,
            release: retained.release,
            object: retained.object,
            since: format_time(retained.since),
            until: until.map(format_time).unwrap_or_default(),
            message,
        }
    }
}

impl Inspector {
    pub async fn removals(&self) -> Result<Removals, InspectError> {
        let namespace = self.agent().await?;
        self.removals_of(&namespace, &self.monitors(&namespace).await?, self.retained(&namespace).await?).await
    }

    /// Lets the bundle's held removals go ahead and ends the retention of its data. Returns what that concerns.
    pub async fn confirm_removal(&self, bundle: &str) -> Result<Removals, InspectError> {
        self.choose_removal(bundle, "confirm").await
    }

    /// Keeps the bundle's held releases and retained data until their removal is confirmed, and returns them.
    pub async fn cancel_removal(&self, bundle: &str) -> Result<Removals, InspectError> {
        self.choose_removal(bundle, "cancel").await
    }

    pub(super) async fn retained(&self, namespace: &str) -> Result<Vec<Retained>, Cause> {
        let mut all = self.cluster(namespace).retained().await.map_err(Cause::during("list the retained data"))?;
        all.sort_by(|one, other| (&one.bundle, &one.object).cmp(&(&other.bundle, &other.object)));
        Ok(all)
    }

    async fn choose_removal(&self, bundle: &str, choice: &str) -> Result<Removals, InspectError> {
        // Data outlives its bundle's DriftMonitor.
        let monitor = self.monitor(bundle).await;
        let namespace =
            if let Ok(monitor) = &monitor { monitor.agent_namespace().into() } else { self.agent().await? };
        let mut retained = self.retained(&namespace).await?;
        retained.retain(|each| each.bundle == bundle);
        let monitor = if retained.is_empty() { Some(monitor?) } else { monitor.ok() };
        let monitor = monitor.filter(|monitor| !monitor.report.held_removals.is_empty());
        // A choice made in advance would lie in wait for a removal that nobody has seen.
        if monitor.is_none() && retained.is_empty() {
            let message = format!("{bundle} has no held removal and no retained data; `mooring removals` lists them");
            return Err(Cause::Input(message).into());
        }
        if let Some(monitor) = &monitor {
            self.annotate(monitor, json!({REMOVAL: choice})).await?;
        }
        for each in &mut retained {
            let url = Kind::config_maps().one(&namespace, &each.note_name()).by(FIELD_MANAGER);
            let patch = caller(&self.client).await.patch(&json!({REMOVAL: choice}));
            self.client
                .patch_quietly(url, &patch)
                .await
                .map_err(Cause::during(format!("decide on {}", each.object)))?;
            each.choice = RemovalChoice::parse(choice);
        }
        self.removals_of(&namespace, monitor.as_slice(), retained).await
    }

    async fn removals_of(
        &self,
        namespace: &str,
        monitors: &[Monitor],
        retained: Vec<Retained>,
    ) -> Result<Removals, InspectError> {
        let mut removals =
            Removals { retained: retained.into_iter().map(RetainedData::of).collect(), ..Removals::default() };
        for monitor in monitors {
            let held = monitor.report.held_removals.iter().cloned();
            removals.items.extend(held.map(|held| Removal { bundle: monitor.name().into(), held }));
        }
        let agent = self.agent_state(namespace).await?;
        let offline =
            (agent.connected == Some(false)).then(|| "nothing is removed until the manager answers again".into());
        removals.warnings.extend(agent.absence().or(offline));
        Ok(removals)
    }
}
