//! Data that has left its bundle: it is taken back, or deleted when its time is over or a person confirms.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use super::admission::{Write, admit};
use super::arbiter::Needs;
use super::context::Context;
use super::effect::{Effect, Job, JobId, Order};
use super::event::{Outcome, RetentionReport};
use super::gate::{DeleteRequest, purpose};
use super::journal::{JournalEntry, Reason};
use super::time::{Due, Moment, Now};
use super::view::BundleView;
use crate::api::condition::format_time;
use crate::api::keys::{BundleName, Identity};
use crate::api::retained::{RemovalChoice, Retained};
use crate::change::deletion::RetentionTerms;
use crate::detect::release_state::State;
use crate::retry::Backoff;

/// Whatever happens may matter, so the notes are looked at no more often than this.
const PAUSE: Duration = Duration::from_millis(500);
/// Of the objects in one message.
const MAX_NAMED: usize = 10;

/// The timer and the jobs have the empty name, which no bundle has.
#[derive(Debug, Default)]
pub(super) struct RetentionMachine {
    /// By the names of their ConfigMaps.
    notes: BTreeMap<String, RetainedObject>,
    due: Due,
    timer: Option<Moment>,
}

#[derive(Debug)]
struct RetainedObject {
    retained: Retained,
    /// The end of the retention on the monotonic clock, so that a wall clock that jumps ahead ends none.
    not_before: Moment,
    job: Option<JobId>,
    failures: u32,
}

/// What bundles have to do with one retained object.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Demand {
    /// Some bundle lists it, and does not have it yet.
    Wanted,
    TakenBack,
}

impl RetentionMachine {
    pub fn seen(&mut self, retained: Retained, now: Now) {
        let left = retained.until.and_then(|until| Duration::try_from(until.duration_since(now.wall)).ok());
        let (mut not_before, mut job) = (now.after(left.unwrap_or_default()), None);
        if let Some(old) = self.notes.remove(&retained.note_name()) {
            job = old.job;
            if old.retained.until == retained.until && old.failures == 0 {
                not_before = old.not_before;
            }
        }
        self.notes.insert(retained.note_name(), RetainedObject { retained, not_before, job, failures: 0 });
    }

    pub fn keep_only(&mut self, exists: impl Fn(&str) -> bool) {
        self.notes.retain(|name, _| exists(name));
    }

    pub fn count(&self) -> usize {
        self.notes.len()
    }

    /// After every event. `is_news` is false for the machine's own timer.
    pub fn advance(&mut self, is_news: bool, cx: &mut Context<'_>) {
        if self.notes.is_empty() || !cx.is_working() {
            return;
        }
        if is_news {
            self.due.by(cx.now.after(PAUSE));
        }
        if self.due.at.take_if(|at| cx.is_due(*at)).is_some() {
            self.start_what_is_due(cx);
            self.due.at = cx.timer();
        }
        if let Some(at) = self.due.at.filter(|at| self.timer != Some(*at)) {
            cx.emit(Effect::Timer(BundleName::default(), at));
            self.timer = Some(at);
        }
    }

    fn start_what_is_due(&mut self, cx: &mut Context<'_>) {
        let demands = self.demands(cx);
        let occupied = self.occupied_namespaces();
        for note in self.notes.values_mut().filter(|note| note.job.is_none()) {
            let release = &note.retained.release;
            if cx.shared.arbiter.holder(release).is_none() && note.purpose(&demands, &occupied, cx).is_some() {
                let job = Job::EndRetention(Box::new(note.retained.clone()));
                note.job = cx.shared.start_locked(&BundleName::default(), release, job);
            }
        }
    }

    fn occupied_namespaces(&self) -> BTreeSet<String> {
        self.notes.values().map(|note| note.retained.object.namespace.clone()).collect()
    }

    fn demands(&self, cx: &Context<'_>) -> HashMap<Identity, Demand> {
        let retained: BTreeSet<_> = self.notes.values().map(|note| note.retained.object.identity()).collect();
        let mut demands = HashMap::new();
        for bundle in cx.others.values().filter(|bundle| bundle.is_wanted()) {
            // While a bundle's own job is at work, its inventory may be that of the revision that the data is leaving.
            let is_locked = cx.shared.arbiter.holder(bundle.release()).is_some_and(|job| !job.bundle.is_empty());
            let is_certain = bundle.settled().is_some() && !is_locked;
            let members = bundle.verdicts().into_iter().flat_map(|verdicts| &verdicts.objects);
            for member in members.filter(|each| each.is_desired && retained.contains(&each.key.identity())) {
                let demand = if is_certain && member.created_at.is_some() { Demand::TakenBack } else { Demand::Wanted };
                let known = demands.entry(member.key.to_identity()).or_insert(demand);
                *known = if demand > *known { demand } else { *known };
            }
        }
        demands
    }

    pub fn reported(&mut self, job: &JobId, report: &RetentionReport, cx: &mut Context<'_>) {
        let (demands, occupied) = (self.demands(cx), self.occupied_namespaces());
        let Some(note) = self.notes.values_mut().find(|note| note.job.as_ref() == Some(job)) else {
            return cx.shared.order(job, Order::Stop);
        };
        let Retained { object, release, bundle, caller, .. } = note.retained.clone();
        let now = cx.now.wall;
        let tell = |reason, message: String| {
            Effect::Note(bundle.into(), Box::new(JournalEntry { caller, ..JournalEntry::new(reason, message, now) }))
        };
        match report {
            RetentionReport::Claims(claim) => {
                let purpose = note.purpose(&demands, &occupied, cx).filter(|_| cx.is_working());
                let is_free = |purpose: &_| {
                    matches!(purpose, purpose::Cleanup::TakenBack)
                        || cx.shared.arbiter.acquire(job, &release, Needs::LOCK.and(claim))
                };
                let request =
                    purpose.filter(is_free).map(|each| DeleteRequest::new(&release, each, RetentionTerms::default()));
                cx.shared.order(job, request.map_or(Order::Stop, Order::Clean));
            }
            RetentionReport::Ended(result) => {
                note.job = None;
                if let Err(failure) = result {
                    note.failures = note.failures.saturating_add(1);
                    note.not_before = cx.now.retry_at(Backoff::seconds(1, 1800), note.failures);
                    if note.failures == 1 {
                        cx.emit(tell(Reason::RemovalFailed, failure.message.clone()));
                    }
                } else if matches!(result, Ok(Outcome::Done)) {
                    cx.emit(tell(Reason::Removed, format!("deleted {object}, which was retained")));
                }
            }
        }
    }
}

impl RetainedObject {
    /// What is to be done about it now, if anything.
    fn purpose(
        &self,
        demands: &HashMap<Identity, Demand>,
        occupied: &BTreeSet<String>,
        cx: &mut Context<'_>,
    ) -> Option<purpose::Cleanup> {
        let Retained { object, uid, until, choice, .. } = &self.retained;
        if self.failures > 0 && !cx.is_due(self.not_before) {
            return None;
        }
        if let Some(demand) = demands.get(&object.to_identity()) {
            return (*demand == Demand::TakenBack).then_some(purpose::Cleanup::TakenBack);
        }
        let is_over = match (choice, until) {
            (Some(choice), _) => *choice == RemovalChoice::Confirm,
            (None, Some(until)) => cx.is_due(self.not_before.max(cx.now.moment_of(*until))),
            (None, None) => false,
        };
        let holds_more = object.is("", "Namespace") && occupied.contains(&object.name);
        (is_over && !holds_more && self.is_proven_unwanted(cx)).then(|| purpose::Cleanup::Expiry { uid: uid.clone() })
    }

    /// Only while the manager is heard, every bundle's objects are known, and no rollback could want the data back.
    fn is_proven_unwanted(&self, cx: &Context<'_>) -> bool {
        let is_confirmed = self.retained.choice == Some(RemovalChoice::Confirm);
        let stands_in_the_way = |bundle: &BundleView| {
            let is_own = *bundle.release() == self.retained.release;
            let is_final = || {
                bundle.release_state(cx.now).state == State::Current
                    && bundle.is_final(cx.now)
                    && bundle.controls().hold_at(cx.now.wall).is_none()
            };
            let is_unknown = bundle.settled().is_none() && (is_own || bundle.error().is_none());
            // Nobody examines a release that waits for its removal, so it may list the data again.
            bundle.former_releases().contains_key(&self.retained.release)
                || (bundle.is_wanted() && (is_unknown || (is_own && !is_confirmed && !is_final())))
        };
        admit(Write::Cleanup, cx).is_ok() && !cx.others.values().any(|bundle| stands_in_the_way(bundle))
    }
}

/// The text of the Event about data that one change has retained.
pub(super) fn describe(retained: &[Retained]) -> String {
    let mut names: Vec<String> = retained.iter().take(MAX_NAMED).map(|each| each.object.to_string()).collect();
    names.extend((retained.len() > MAX_NAMED).then(|| format!("{} more", retained.len() - MAX_NAMED)));
    let until = retained.iter().filter_map(|each| each.until).min();
    let until = until.map_or("a person confirms".into(), format_time);
    format!("retained until {until}: {}; see `mooring removals`", names.join(", "))
}
