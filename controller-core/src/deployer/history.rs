//! Keeping a release's history short, and deleting what its failed revisions have left.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::candidates;
use super::error::DeployError;
use super::session::Session;
use crate::api::keys::ObjectKey;
use crate::api::revision::Phase;
use crate::bundle::Chart;
use crate::cluster::downstream::Downstream;
use crate::cluster::releases::History;
use crate::helm::record::{self, Record};
use crate::lifecycle::event::Identities;
use crate::lifecycle::gate::{Role, Warrant};

/// Refuses a release that Helm could store once and then never update, or not store at all.
pub fn check_size(chart: &Chart, values: &Map<String, Value>, objects: &[Value]) -> Result<(), DeployError> {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let none = BTreeMap::new();
    let files = || chart.files(&none).filter(|(name, _)| !name.starts_with("charts/"));
    let as_json = serde_json::to_vec(&(values, objects)).map_or(0, |text| text.len());
    let size = files().map(|(_, data)| data.len() * 4 / 3).sum::<usize>() + as_json;
    if size * 4 / 3 < record::MAX_SIZE {
        return Ok(());
    }
    if size > record::MAX_UNPACKED {
        let limit = record::MAX_UNPACKED >> 20;
        return Err(DeployError::BadOption(format!(
            "the release is too large: it is over the limit of {limit} MiB, unpacked; split the bundle"
        )));
    }
    let encode = |(name, data): (&str, std::borrow::Cow<'_, [u8]>)| match name {
        "values.yaml" => json!(crate::bundle::parse_values(&data, name).unwrap_or_default()),
        _ => json!({"name": name, "data": BASE64_STANDARD.encode(data)}),
    };
    let content = json!([files().map(encode).collect::<Vec<_>>(), values, crate::api::yaml::stream(objects)]);
    let size = record::size_of(&content);
    if size > record::MAX_SIZE {
        let (size, limit) = (size.div_ceil(1024), record::MAX_SIZE >> 10);
        return Err(DeployError::BadOption(format!(
            "the release is too large: Helm's record would take {size} KiB, over the limit of {limit} KiB; split the bundle"
        )));
    }
    Ok(())
}

/// The objects of the failed revisions at the end of `history`. Helm forgets that it may have created them.
pub async fn left_by_failures(history: &History) -> Result<Vec<Value>, DeployError> {
    let failed = history.0.iter().rev().take_while(|record| record.revision.phase == Phase::Failed);
    let mut objects = BTreeMap::new();
    for record in failed.filter(|record| record.revision.is_original()) {
        for object in record.objects().await? {
            objects.entry(ObjectKey::of(&object)).or_insert(object);
        }
    }
    Ok(objects.into_values().collect())
}

/// Deletes those of `left_over` that are not among the objects of the release, which are `staying`.
pub async fn prune(
    cluster: &Downstream,
    left_over: Vec<Value>,
    staying: &Identities,
    warrant: &Warrant,
    session: &Session,
) -> Result<(), DeployError> {
    let work = async {
        let mut found = candidates::look_up(cluster, warrant.release(), Role::Extra, left_over).await?;
        found.retain(|each| !staying.contains(&each.key.to_identity()));
        cluster.delete_all(&candidates::clear(cluster, warrant, found, session).await?, false).await
    };
    work.await.map_err(DeployError::during("delete what a failed revision has left"))
}

/// Deletes all records but the newest `limit`, the one that is deployed, and `fallback`.
pub async fn shorten(
    cluster: &Downstream,
    limit: usize,
    fallback: Option<u32>,
    warrant: &Warrant,
) -> Result<(), DeployError> {
    let history = cluster.as_account(None).history(warrant.release()).await?;
    let is_needed =
        |record: &Record| record.revision.phase == Phase::Deployed || Some(record.revision.number) == fallback;
    let older = history.0.iter().take(history.0.len().saturating_sub(limit));
    Ok(cluster.delete_records(warrant, older.filter(|record| !is_needed(record)).collect()).await?)
}
