//! From the verdict on each object to what the lifecycle hears. Pure.

use std::collections::BTreeMap;

use super::inventory::{Blocker, Inventory, Tracked};
use crate::api::drift_monitor::{Health, UnhealthyObject};
use crate::api::keys::ObjectKey;
use crate::api::status::NonReady;
use crate::detect::finding::{Finding, FindingId};
use crate::lifecycle::verdicts::{MAX_IN_MONITOR, MAX_IN_STATUS, Member, Verdicts};

/// `of_release` and `error` are about the release as a whole.
pub fn of(inventory: &Inventory, of_release: &[Finding], error: Option<String>) -> Verdicts {
    let mut verdicts = Verdicts { objects: Vec::with_capacity(inventory.len()), ..Verdicts::default() };
    let (mut drifted, mut unready) = (Vec::new(), Vec::new());
    for (key, tracked) in inventory {
        let live = tracked.seen.as_ref().and_then(|seen| seen.live.as_ref());
        let created_at = live.map(|live| live.created_at.clone());
        verdicts.objects.push(Member { key: key.clone(), is_desired: tracked.desired.is_some(), created_at });
        let counts = &mut verdicts.counts;
        let count = match tracked.drift().map(|finding| finding.id) {
            Some(FindingId::ObjectExtra) => &mut counts.orphaned,
            Some(FindingId::ObjectModified) => &mut counts.modified,
            Some(_) => &mut counts.missing,
            None if tracked.has_error() => &mut counts.unknown,
            None if tracked.is_unready() => &mut counts.not_ready,
            None if live.is_none() => continue,
            None => &mut counts.ready,
        };
        *count += 1;
        counts.desired_ready += 1;
        drifted.extend(tracked.drift());
        // A failed Job that has expired has no UID any more.
        unready.extend(tracked.is_unready().then(|| (live.map_or("", |live| &live.uid), key, tracked)));
    }
    unready.sort_by_key(|(uid, ..)| *uid);
    verdicts.is_incomplete = unready.len().max(drifted.len()) > MAX_IN_STATUS;
    verdicts.drifted = drifted.into_iter().take(MAX_IN_STATUS).cloned().collect();
    verdicts.is_rolling = unready.iter().filter_map(|(.., tracked)| tracked.verdict()).any(|each| !each.summary.error);
    verdicts.evidence = inventory.iter().map(|(key, tracked)| tracked.evidence(key)).max().unwrap_or_default();
    // One that is to blame, or whose Pods say why, comes before one that only waits for it.
    let rank = |key, tracked: &Tracked| std::cmp::Reverse((tracked.cause().is_some(), tracked.evidence(key)));
    let ailing =
        inventory.iter().filter(|(_, tracked)| tracked.is_ailing()).min_by_key(|(key, tracked)| rank(key, tracked));
    verdicts.ailment = ailing.and_then(|(key, tracked)| Some(format!("{key} {}", tracked.verdict()?.describe())));
    let first = unready.iter().min_by_key(|(_, key, tracked)| rank(key, tracked));
    verdicts.complaint = first.and_then(|(_, key, tracked)| Some(format!("{key} {}", tracked.verdict()?.describe())));
    let listed = unready.into_iter().take(MAX_IN_STATUS).filter_map(|(uid, key, tracked)| {
        let ObjectKey { api_version, kind, namespace, name } = ObjectKey::clone(key);
        Some(NonReady { uid: uid.into(), api_version, kind, namespace, name, summary: tracked.verdict()?.summary })
    });
    verdicts.unready = listed.collect();

    (verdicts.findings, verdicts.finding_counts) = findings(inventory, of_release);
    verdicts.unhealthy = inventory.iter().filter_map(|(key, tracked)| unhealthy(key, tracked)).collect();
    verdicts.unhealthy.sort_by_key(|each| std::cmp::Reverse(each.health));
    verdicts.unhealthy.truncate(MAX_IN_MONITOR);
    let of_object = |(key, tracked): (&_, &Tracked)| Some(format!("{key}: {}", tracked.seen.as_ref()?.error.as_ref()?));
    verdicts.blind_spot =
        error.clone().or_else(|| inventory.iter().find_map(|(key, tracked)| of_object((key, tracked))));
    verdicts.blockers = inventory.values().map(Box::as_ref).filter_map(describe_blocker).take(3).collect();
    Verdicts { error, ..verdicts }
}

fn findings(inventory: &Inventory, of_release: &[Finding]) -> (Vec<Finding>, BTreeMap<FindingId, usize>) {
    let of_objects = inventory.values().filter_map(|tracked| tracked.seen.as_ref()).flat_map(|seen| &seen.findings);
    let mut all: Vec<&Finding> = of_release.iter().chain(of_objects).collect();
    all.sort_by_key(|finding| finding.id);
    let (mut kept, mut counts) = (Vec::new(), BTreeMap::new());
    for finding in all {
        let count = counts.entry(finding.id).or_default();
        *count += 1;
        kept.extend((kept.len() < MAX_IN_MONITOR || *count == 1).then(|| finding.clone()));
    }
    (kept, counts)
}

fn unhealthy(key: &ObjectKey, tracked: &Tracked) -> Option<UnhealthyObject> {
    let (health, seen) = (tracked.health(), tracked.seen.as_ref()?);
    (health != Health::Healthy).then(|| {
        let message = seen.error.clone().or_else(|| Some(tracked.verdict()?.describe()));
        let ready = Some(tracked.verdict().is_none_or(|verdict| verdict.is_ready()));
        UnhealthyObject { object: key.clone(), health, message: message.unwrap_or_else(|| "missing".into()), ready }
    })
}

fn describe_blocker(tracked: &Tracked) -> Option<String> {
    let finding = tracked.drift()?;
    let object = finding.object.as_ref()?;
    Some(match tracked.blocker.as_deref()? {
        Blocker::Failed { message, .. } => format!("the correction of {object} failed: {message}"),
        Blocker::Fight { .. } => {
            let rival = finding.authors().unwrap_or_else(|| format!("something ({})", finding.details));
            format!("the correction of {object} is slowed, because {} keeps undoing it", rival.replace(" ()", ""))
        }
    })
}
