//! Which BundleDeployments have changed but are not read yet, and when to read them. Pure.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use tokio::time::Instant;

/// So many changes of a burst are read at once. The rest are read together, which costs far fewer bytes.
const PROMPT: usize = 6;
/// The silence that ends a burst.
const LULL: Duration = Duration::from_millis(250);
/// No change waits longer for the end of its burst.
pub const LONGEST_WAIT: Duration = Duration::from_secs(2);
const BATCH: usize = 100;

struct Unread {
    since: Instant,
    /// `None` stands for a change whose version is not known.
    versions: Vec<Option<String>>,
}

#[derive(Default)]
pub struct Backlog {
    /// Until then, anything may have changed.
    is_listed: bool,
    waiting: BTreeMap<String, Unread>,
    reading: HashMap<String, Instant>,
    /// The version that our last write gave each object.
    own: HashMap<String, String>,
    /// The event of a write may be here before its answer, which tells that it is ours.
    writing: HashSet<String>,
    /// The number of changes in the latest burst, and the time of the last.
    burst: Option<(usize, Instant)>,
}

impl Backlog {
    /// The watch has ended. The list that follows brings all that was unread.
    pub fn start_over(&mut self) {
        self.is_listed = false;
        self.waiting.clear();
        self.reading.clear();
    }

    pub fn listed(&mut self, names: &HashSet<String>) {
        self.own.retain(|name, _| names.contains(name));
        self.is_listed = true;
    }

    pub fn announce(&mut self, name: &str, version: Option<&str>, now: Instant) {
        if version.is_some() && version == self.own.get(name).map(String::as_str) {
            return;
        }
        let unread = self.waiting.entry(name.into()).or_insert_with(|| Unread { since: now, versions: Vec::new() });
        unread.versions.push(version.map(String::from));
        if !self.writing.contains(name) {
            let earlier = self.burst.filter(|(_, last)| now < *last + LULL).map_or(0, |(count, _)| count);
            self.burst = Some((earlier + 1, now));
        }
    }

    pub fn begin_write(&mut self, name: &str) {
        self.writing.insert(name.into());
    }

    /// `version` is what the write gave the object, if it is known to have succeeded.
    pub fn end_write(&mut self, name: &str, version: Option<&str>) {
        self.writing.remove(name);
        let Some(version) = version else { return };
        self.own.insert(name.into(), version.into());
        if self.waiting.get(name).is_some_and(|unread| unread.versions.iter().all(|it| it.as_deref() == Some(version)))
        {
            self.waiting.remove(name);
        }
    }

    /// When [`Self::take`] next has something, unless the backlog changes first.
    pub fn due(&self) -> Option<Instant> {
        let oldest = self.readable().map(|(_, unread)| unread.since).min().filter(|_| self.reading.len() < BATCH)?;
        Some(match self.burst {
            Some((count, last)) if count > PROMPT && self.readable().count() < BATCH => {
                (last + LULL).min(oldest + LONGEST_WAIT)
            }
            _ => oldest,
        })
    }

    /// The names to read now, the oldest first. Each is being read until [`Self::end_read`].
    pub fn take(&mut self, now: Instant) -> Vec<String> {
        if self.due().is_none_or(|due| due > now) {
            return Vec::new();
        }
        let mut taken: Vec<_> = self.readable().map(|(name, unread)| (unread.since, name.clone())).collect();
        taken.sort();
        taken.truncate(BATCH);
        for (since, name) in &taken {
            self.waiting.remove(name);
            self.reading.insert(name.clone(), *since);
        }
        taken.into_iter().map(|(_, name)| name).collect()
    }

    pub fn end_read(&mut self, name: &str, exists: bool) {
        self.reading.remove(name);
        if !exists {
            self.own.remove(name);
        }
    }

    pub fn has_unread(&self, name: &str) -> bool {
        self.waiting.contains_key(name) || self.reading.contains_key(name)
    }

    /// Whether every change that was announced by then has been read.
    pub fn has_read_until(&self, moment: Instant) -> bool {
        let mut unread = self.waiting.values().map(|unread| &unread.since).chain(self.reading.values());
        self.is_listed && unread.all(|since| *since > moment)
    }

    /// Two reads of one object could end in the wrong order.
    fn readable(&self) -> impl Iterator<Item = (&String, &Unread)> {
        self.waiting.iter().filter(|(name, _)| !self.reading.contains_key(*name) && !self.writing.contains(*name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Announces `count` objects `gap` apart, and gives the time in milliseconds and the size of each read.
    fn reads(count: u64, gap: u64) -> Vec<(u64, usize)> {
        let (mut backlog, start, mut reads) = (Backlog::default(), Instant::now(), Vec::new());
        for tick in 0..10_000 {
            let now = start + Duration::from_millis(tick);
            if tick % gap == 0 && tick / gap < count {
                backlog.announce(&format!("bundle-{tick}"), Some("1"), now);
            }
            let names = backlog.take(now);
            reads.extend((!names.is_empty()).then_some((tick, names.len())));
            for name in names {
                backlog.end_read(&name, true);
            }
        }
        reads
    }

    #[test]
    fn the_first_changes_are_read_at_once_and_the_rest_of_a_burst_together() {
        assert_eq!(reads(30, 10), [(0, 1), (10, 1), (20, 1), (30, 1), (40, 1), (50, 1), (540, 24)]);
        assert_eq!(reads(20, 300), (0..20).map(|number| (number * 300, 1)).collect::<Vec<_>>());
    }

    #[test]
    fn a_long_burst_is_cut_by_time_and_by_size() {
        assert_eq!(reads(40, 100)[PROMPT..], [(2600, 21), (4150, 13)]);
        assert_eq!(reads(110, 1)[PROMPT..], [(105, 100), (359, 4)]);
    }

    #[test]
    fn our_own_write_is_not_read_whether_its_event_or_its_answer_comes_first() {
        let (mut backlog, now) = (Backlog::default(), Instant::now());
        backlog.begin_write("shop");
        backlog.announce("shop", Some("7"), now);
        assert!(backlog.take(now).is_empty());
        backlog.end_write("shop", Some("7"));
        backlog.begin_write("shop");
        backlog.end_write("shop", Some("8"));
        backlog.announce("shop", Some("8"), now);
        assert!(!backlog.has_unread("shop"));
    }

    #[test]
    fn any_other_change_around_our_write_is_read() {
        for (announced, written) in [(Some("8"), Some("7")), (Some("7"), None), (None, Some("7"))] {
            let (mut backlog, now) = (Backlog::default(), Instant::now());
            backlog.begin_write("shop");
            backlog.announce("shop", Some("7"), now);
            backlog.announce("shop", announced, now);
            backlog.end_write("shop", written);
            assert_eq!(backlog.take(now), ["shop"]);
        }
    }

    #[test]
    fn a_change_during_a_read_is_read_after_it_and_does_not_hold_up_an_earlier_moment() {
        let (mut backlog, first) = (Backlog::default(), Instant::now());
        let second = first + Duration::from_secs(1);
        assert!(!backlog.has_read_until(first));
        backlog.listed(&HashSet::new());
        backlog.announce("shop", Some("7"), first);
        assert_eq!(backlog.take(first), ["shop"]);
        backlog.announce("shop", Some("8"), second);
        assert!(backlog.take(second).is_empty() && !backlog.has_read_until(first));
        backlog.end_read("shop", true);
        assert!(backlog.has_read_until(first) && !backlog.has_read_until(second));
        assert_eq!(backlog.take(second), ["shop"]);
    }
}
