//! Asks the API server whether it would take one object, and if not, what is in the way. Nothing is written.

use serde_json::Value;

use crate::api::error::ApiError;
use crate::api::keys::ObjectKey;
use crate::api::object::Object;
use crate::bundle::post_render;
use crate::change::facts::DryRunResult;
use crate::change::transition::Transition;
use crate::cluster::downstream::Downstream;
use crate::cluster::resource::{Kind, Url};
use crate::plan::merge;
use crate::plan::patch::Patch;

pub struct DryRun<'a> {
    /// Acts as the bundle's account.
    cluster: &'a Downstream,
    key: &'a ObjectKey,
    /// Both as they are applied. `old` is null for a new object.
    old: Value,
    new: Value,
}

/// Whether it is the content that the server objects to. For an apply, it calls an unknown field an internal error.
fn is_about_content(error: &ApiError) -> bool {
    matches!(error.code(), 400 | 422 | 500) && !error.is_webhook_denial()
}

/// Of a value with the wrong type, only the refusal of an apply gives the whole path, as in `.data.port: expected`.
fn with_field(mut error: ApiError, of_apply: Option<&ApiError>) -> ApiError {
    let text = of_apply.filter(|_| error.code() == 400).map(ToString::to_string).unwrap_or_default();
    let field = text.split_whitespace().find_map(|word| word.strip_prefix('.')?.strip_suffix(':'));
    if let (ApiError::Refused(status), Some(field)) = (&mut error, field) {
        status.message = format!("{} (at {field})", status.message);
    }
    error
}

impl<'a> DryRun<'a> {
    pub fn of(cluster: &'a Downstream, transition: &'a Transition, index: usize) -> Self {
        Self {
            cluster,
            key: &transition.after[index].key,
            old: transition.old_applied(index),
            new: transition.applied(index),
        }
    }

    pub async fn ask(mut self, server_side: bool) -> DryRunResult {
        let kind = match self.cluster.kind(&self.key.api_version, &self.key.kind).await {
            Ok(kind) => kind,
            Err(error) => return DryRunResult::Refused(error),
        };
        let answer = if post_render::is_hook(&self.new) {
            self.as_hook(&kind).await
        } else {
            self.as_object(&kind, server_side).await
        };
        answer.unwrap_or_else(DryRunResult::Refused)
    }

    fn url(&self, kind: &Kind) -> Url {
        kind.one(&self.key.namespace, &self.key.name).strict_dry_run()
    }

    /// The server validates and admits before it notices the name, so a conflict proves that the object would do.
    async fn create(&self, kind: &Kind) -> Result<(), ApiError> {
        match self.cluster.create(&kind.all(&self.key.namespace).strict_dry_run(), &self.new).await {
            Err(error) if !error.is_conflict() => Err(error),
            _ => Ok(()),
        }
    }

    async fn as_hook(&self, kind: &Kind) -> Result<DryRunResult, ApiError> {
        match self.create(kind).await {
            // Helm deletes the hook's last run first, which frees its share of a quota.
            Err(error) if error.code() == 403 && self.read().await?.is_some() => Ok(DryRunResult::Accepted),
            answer => answer.map(|()| DryRunResult::Accepted),
        }
    }

    async fn read(&self) -> Result<Option<Value>, ApiError> {
        self.cluster.as_account(None).read(self.key).await
    }

    async fn as_object(&mut self, kind: &Kind, server_side: bool) -> Result<DryRunResult, ApiError> {
        let (mut nulls, mut of_apply) = (Vec::new(), None);
        while server_side && of_apply.is_none() {
            match self.cluster.apply(self.url(kind), &self.new).await {
                Ok(_) if nulls.is_empty() => return Ok(DryRunResult::Accepted),
                Ok(_) => return Ok(DryRunResult::WithoutNulls(nulls)),
                Err(error) if !is_about_content(&error) => return Err(error),
                Err(error) => {
                    let count = nulls.len();
                    let dropped = error
                        .fields()
                        .into_iter()
                        .filter(|field| merge::drop_null(&mut self.new, &merge::steps(field)));
                    nulls.extend(dropped.map(String::from));
                    of_apply = (nulls.len() == count).then_some(error);
                }
            }
        }
        let Some(live) = self.read().await? else {
            self.create(kind).await.map_err(|error| with_field(error, of_apply.as_ref()))?;
            return self.after_apply_alone_failed(kind, of_apply).await;
        };
        let target = merge::three_way(&live, &self.old, &self.new);
        match (self.patch(kind, &live, &target).await, of_apply) {
            (Ok(()), Some(error)) if error.is_invalid() => Ok(self.obstructed(kind, &live, &target, &error, 1).await),
            (Ok(()), of_apply) => self.after_apply_alone_failed(kind, of_apply).await,
            (Err(error), _) if error.is_invalid() && error.proves_invalid() => {
                self.widen(kind, live, target, error).await
            }
            (Err(error), of_apply) => Err(with_field(error, of_apply.as_ref())),
        }
    }

    /// One failure may have been a bad moment.
    async fn after_apply_alone_failed(
        &self,
        kind: &Kind,
        of_apply: Option<ApiError>,
    ) -> Result<DryRunResult, ApiError> {
        let Some(first) = of_apply else { return Ok(DryRunResult::Accepted) };
        match self.cluster.apply(self.url(kind), &self.new).await {
            Ok(_) => Ok(DryRunResult::Accepted),
            Err(error) if error.to_string() == first.to_string() => Ok(DryRunResult::ClientSideOnly),
            Err(error) => Err(error),
        }
    }

    async fn patch(&self, kind: &Kind, live: &Value, target: &Value) -> Result<(), ApiError> {
        self.cluster.merge(&self.url(kind), Patch::between(live, target, true).body()).await.map(drop)
    }

    /// Takes more and more around each refused field exactly as the bundle has it, until the server is content.
    async fn widen(
        &self,
        kind: &Kind,
        live: Value,
        mut target: Value,
        refusal: ApiError,
    ) -> Result<DryRunResult, ApiError> {
        for up in 0..3 {
            let before = target.clone();
            around(&refusal, up).for_each(|steps| merge::graft(&mut target, &self.new, &steps));
            if target == before {
                continue;
            }
            match self.patch(kind, &live, &target).await {
                Ok(()) => return Ok(self.obstructed(kind, &live, &target, &refusal, up.max(1)).await),
                Err(error) if error.is_invalid() => {}
                Err(error) => return Err(error),
            }
        }
        match self.create(kind).await {
            Err(error) if error.proves_invalid() => Err(error),
            // The live object is what uses up the quota or has the port.
            Err(error) if error.code() != 403 && !error.is_taken() => Err(error),
            _ => Ok(DryRunResult::Immutable(refusal)),
        }
    }

    /// The narrow patch writes only what is around the refused fields, so that the rest still follows the hooks.
    async fn obstructed(
        &self,
        kind: &Kind,
        live: &Value,
        target: &Value,
        refusal: &ApiError,
        up: usize,
    ) -> DryRunResult {
        let mut narrow = live.clone();
        around(refusal, up).for_each(|steps| merge::graft(&mut narrow, target, &steps));
        let is_sound = narrow != *live && self.patch(kind, live, &narrow).await.is_ok();
        DryRunResult::Obstructed {
            narrow: is_sound.then(|| Patch::between(live, &narrow, false)),
            whole: Patch::between(live, target, false),
        }
    }

    /// Whether the live object, if there is one, could be replaced whole.
    pub async fn can_replace(mut self) -> Result<bool, ApiError> {
        let Some(live) = self.read().await? else { return Ok(true) };
        self.new.set_meta("resourceVersion", live.resource_version());
        match self.cluster.replace(&self.cluster.url(self.key).await?.strict_dry_run(), &self.new).await {
            // Its status is being written, as a claim's or a Job's is.
            Err(error) if error.is_conflict() || matches!(error.code(), 400 | 403 | 422) => Ok(false),
            answer => answer.map(|_| true),
        }
    }
}

/// Each refused field, `up` levels higher. Never the whole object or its metadata.
fn around(refusal: &ApiError, up: usize) -> impl Iterator<Item = Vec<&str>> {
    refusal
        .fields()
        .into_iter()
        .map(merge::steps)
        .filter(|steps| !matches!(steps.first(), None | Some(&"metadata")))
        .map(move |mut steps| {
            steps.truncate(steps.len().saturating_sub(up).max(1));
            steps
        })
}
