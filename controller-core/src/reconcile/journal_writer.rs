//! Stores the edits of the bundles' journals. They wait in memory only until the API server has taken them.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::api::journal::{EntryClass, JournalEdit};
use crate::api::keys::BundleName;
use crate::cluster::downstream::Downstream;
use crate::retry::Backoff;

/// What is no change waits this long, so that a burst of corrections is one write and does not compete with them.
const LAG: Duration = Duration::from_secs(2);
/// The edits of one bundle that wait while its journal cannot be written.
const BACKLOG: usize = 500;
const PARALLEL_WRITES: usize = 4;

pub struct JournalWriter {
    /// Tells this process's numbers from those of an earlier one.
    id: String,
    state: Mutex<Unwritten>,
    news: Notify,
}

#[derive(Default)]
struct Unwritten {
    bundles: BTreeMap<BundleName, Backlog>,
    last_number: u64,
    is_hurried: bool,
}

struct Backlog {
    edits: VecDeque<(u64, JournalEdit)>,
    due: Instant,
    failures: u32,
}

fn is_change(edit: &JournalEdit) -> bool {
    matches!(edit, JournalEdit::Add(entry) if entry.class == EntryClass::Change)
}

impl JournalWriter {
    pub fn new() -> Self {
        Self { id: format!("{:016x}", fastrand::u64(..)), state: Mutex::default(), news: Notify::new() }
    }

    /// Never waits.
    pub fn push(&self, bundle: &BundleName, edit: JournalEdit) {
        let state = &mut *self.state.lock();
        let due = Instant::now() + if is_change(&edit) || state.is_hurried { Duration::ZERO } else { LAG };
        let backlog =
            state.bundles.entry(bundle.clone()).or_insert(Backlog { edits: VecDeque::new(), due, failures: 0 });
        if backlog.failures == 0 {
            backlog.due = backlog.due.min(due);
        }
        if backlog.edits.len() >= BACKLOG {
            let least_missed = backlog.edits.iter().position(|(_, edit)| !is_change(edit));
            backlog.edits.remove(least_missed.unwrap_or_default());
        }
        state.last_number += 1;
        backlog.edits.push_back((state.last_number, edit));
        self.news.notify_one();
    }

    /// For an agent that is stopping: nothing lags from now on.
    pub fn hurry(&self) {
        let mut state = self.state.lock();
        state.is_hurried = true;
        state.bundles.values_mut().for_each(|backlog| (backlog.due, backlog.failures) = (Instant::now(), 0));
        self.news.notify_one();
    }

    /// Whether a moment's wait would get anything more stored.
    pub fn is_writing(&self) -> bool {
        self.state.lock().bundles.values().any(|backlog| backlog.failures == 0)
    }

    /// Runs for ever.
    pub async fn run(&self, cluster: &Downstream) {
        loop {
            let now = Instant::now();
            let (due, next): (Vec<BundleName>, _) = {
                let bundles = &self.state.lock().bundles;
                let due = bundles.iter().filter(|(_, backlog)| backlog.due <= now).map(|(name, _)| name.clone());
                (due.collect(), bundles.values().map(|backlog| backlog.due).min())
            };
            match next {
                None => self.news.notified().await,
                Some(next) if due.is_empty() => _ = timeout_at(next, self.news.notified()).await,
                Some(_) => {
                    stream::iter(due).for_each_concurrent(PARALLEL_WRITES, |name| self.write(cluster, name)).await;
                }
            }
        }
    }

    async fn write(&self, cluster: &Downstream, bundle: BundleName) {
        let mut written = 0;
        let result = cluster.amend_journal(&bundle, |journal| {
            for (number, edit) in self.state.lock().bundles.get(&bundle).into_iter().flat_map(|each| &each.edits) {
                journal.edit(&self.id, *number, edit);
                written = *number;
            }
        });
        let result = result.await;
        let mut state = self.state.lock();
        let is_hurried = state.is_hurried;
        let Some(backlog) = state.bundles.get_mut(&bundle) else { return };
        if let Err(error) = result {
            backlog.failures = backlog.failures.saturating_add(1);
            backlog.due = Instant::now() + Backoff::REQUEST.delay(backlog.failures);
            if backlog.failures == 1 {
                tracing::warn!(bundle = &*bundle, %error, "cannot write the journal, and will keep trying");
            }
            return;
        }
        backlog.edits.retain(|(number, _)| *number > written);
        let is_urgent = is_hurried || backlog.edits.iter().any(|(_, edit)| is_change(edit));
        (backlog.due, backlog.failures) = (Instant::now() + if is_urgent { Duration::ZERO } else { LAG }, 0);
        if backlog.edits.is_empty() {
            state.bundles.remove(&bundle);
        }
    }
}
