//! A deploy and the release's records: what it goes from, whether it fits, and keeping them few.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::error::DeployError;
use crate::api::revision::Phase;
use crate::bundle::Chart;
use crate::bundle::redact::Redactor;
use crate::change::history;
use crate::change::steps::Listing;
use crate::change::transition::{Action, Transition};
use crate::cluster::downstream::Downstream;
use crate::cluster::releases::History;
use crate::helm::packing;
use crate::helm::record::Record;
use crate::lifecycle::gate::{DeleteRequest, purpose};

/// Helm overlooks a record that it cannot decode, and then renders nothing or reuses its number. So an empty one is
/// stored in place of each that a deploy goes from. Returns the history afterwards, if any was.
pub async fn mend(cluster: &Downstream, history: &History) -> Result<Option<History>, DeployError> {
    let needed = [history.base(), history.newest()].map(|record| record.map(|record| record.revision.number));
    let is_lost = |record: &&Record| record.revision.is_unreadable && needed.contains(&Some(record.revision.number));
    let lost: Vec<&Record> = history.records.iter().filter(is_lost).collect();
    if lost.is_empty() {
        return Ok(None);
    }
    for record in lost {
        let secret = record.listing(&Listing::Shown(Vec::new())).await?;
        cluster.write_record(&secret).await.map_err(DeployError::during("use Helm's storage"))?;
    }
    Ok(Some(cluster.as_account(None).history(&history.ledger.release).await?))
}

/// Refuses a release that Helm could store once and then never update, or not store at all.
pub fn check_size(chart: &Chart, values: &Map<String, Value>, objects: &[Value]) -> Result<(), DeployError> {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let none = BTreeMap::new();
    let files = || chart.files(&none).filter(|(name, _)| !name.starts_with("charts/") && *name != "values.yaml");
    let defaults = chart.stored_values(values, packing::MAX_UNPACKED);
    let as_json = serde_json::to_vec(&(values, objects)).map_or(0, |text| text.len());
    let size = files().map(|(_, data)| data.len() * 4 / 3).sum::<usize>() + defaults.len() + as_json;
    if size * 4 / 3 < packing::MAX_SIZE {
        return Ok(());
    }
    if size > packing::MAX_UNPACKED {
        let limit = packing::MAX_UNPACKED >> 20;
        return Err(DeployError::BadOption(format!(
            "the release is too large: it is over the limit of {limit} MiB, unpacked; split the bundle"
        )));
    }
    let encode = |(name, data)| json!({"name": name, "data": BASE64_STANDARD.encode(data)});
    let content = json!([files().map(encode).collect::<Vec<_>>(), values, crate::api::yaml::stream(objects)]);
    let size = packing::size_of(&defaults, &content);
    if size > packing::MAX_SIZE {
        let (size, limit) = (size.div_ceil(1024), packing::MAX_SIZE >> 10);
        return Err(DeployError::BadOption(format!(
            "the release is too large: Helm's record would take {size} KiB, over the limit of {limit} KiB; split the bundle"
        )));
    }
    Ok(())
}

/// From the release as it is to the rendered `objects`. `redactor` learns those.
pub async fn transition_to(
    cluster: &Downstream,
    stored: &History,
    objects: Vec<Value>,
    redactor: &mut Redactor,
) -> Result<Transition, DeployError> {
    let (release, base) = (&stored.ledger.release, stored.base());
    let before = cluster.objects_of(base).await?;
    let after = cluster.declare(objects, &release.namespace).await;
    redactor.learn_objects(after.iter().map(|each| &each.body));
    let action = if base.is_some() { Action::Upgrade } else { Action::Install };
    Ok(Transition::new(action, release, before, after, history::is_sound(&stored.revisions())))
}

/// Deletes all records but the newest `limit`, the one that is deployed, and `fallback`.
pub async fn shorten(
    cluster: &Downstream,
    limit: usize,
    fallback: Option<u32>,
    request: &DeleteRequest<purpose::Deploy>,
) -> Result<(), DeployError> {
    let history = cluster.as_account(None).history(request.release()).await?;
    let is_needed =
        |record: &Record| record.revision.phase == Phase::Deployed || Some(record.revision.number) == fallback;
    let older = history.records.iter().take(history.records.len().saturating_sub(limit));
    Ok(cluster.delete_records(request, older.filter(|record| !is_needed(record)).collect()).await?)
}
