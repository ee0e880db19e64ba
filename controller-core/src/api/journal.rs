//! What has happened to one bundle. It is kept in a ConfigMap in the agent's namespace, and outlives the bundle.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::caller::Caller;
use super::lenient::is_zero;
use super::names::sha256_hex;

/// The label of such a ConfigMap. Its value is the version of the format.
pub const LABEL: &str = "mooring.dev/journal";
pub const SELECTOR: &str = "mooring.dev/journal=v1";
/// A label that it has while some notification waits, so that a start reads no other.
pub const UNSENT: &str = "mooring.dev/unsent";
/// Its annotations: whose journal it is, and the time of its newest entry.
pub const BUNDLE: &str = "mooring.dev/bundle";
pub const LAST_ENTRY: &str = "mooring.dev/last-entry";
/// How long the journal of a bundle that is gone is kept after its last entry.
pub const KEPT_FOR: Duration = Duration::from_hours(90 * 24);
/// Of one entry's message, in bytes.
pub const MAX_MESSAGE: usize = 1000;

pub fn config_map_name(bundle: &str) -> String {
    let stem = if bundle.len() <= 200 { bundle.into() } else { sha256_hex(bundle) };
    format!("mooring-journal.{stem}")
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BundleJournal {
    pub bundle: String,
    /// Oldest first, in the order in which they were entered, whatever the clock has done.
    pub entries: Vec<Entry>,
    /// The process that has written last, and the number of its last edit. So a write that is repeated adds nothing.
    pub writer: String,
    pub last_edit: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    /// Of the last occurrence.
    pub time: Timestamp,
    pub class: EntryClass,
    /// That of its Event. It is text, like `action`, so that a later release may add to them.
    pub reason: String,
    pub action: String,
    pub outcome: EntryOutcome,
    pub message: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub revision: u32,
    #[serde(skip_serializing_if = "is_zero")]
    pub commit: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub caller: Option<Caller>,
    /// All its occurrences, if there was more than one.
    #[serde(skip_serializing_if = "is_zero")]
    pub repeats: Option<Tally>,
    /// Those of which the webhook has yet to be told.
    #[serde(skip_serializing_if = "is_zero")]
    pub unsent: Option<Tally>,
}

/// Each class has its own limit, so that no flood of one erases another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EntryClass {
    /// Deploys, rollbacks, removals and operators' orders. They are never merged.
    Change,
    Drift,
    /// Failures, and what waits for a person.
    #[default]
    #[serde(other)]
    Notice,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum EntryOutcome {
    Done,
    Failed,
    /// The agent has only seen it.
    #[default]
    #[serde(other)]
    Noted,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub count: u32,
    pub since: Timestamp,
}

#[derive(Clone, Debug)]
pub enum JournalEdit {
    Add(Entry),
    /// The entry's `unsent` occurrences have been delivered, or given up on.
    Sent(Entry),
}

impl EntryClass {
    fn limit(self) -> usize {
        match self {
            Self::Change => 250,
            Self::Drift | Self::Notice => 100,
        }
    }
}

impl Entry {
    /// Whether they differ in nothing but when and how often they have happened.
    pub fn tells_the_same(&self, other: &Self) -> bool {
        (&self.reason, &self.message, &self.commit, &self.caller)
            == (&other.reason, &other.message, &other.commit, &other.caller)
    }

    pub fn occurrences(&self) -> Tally {
        self.repeats.unwrap_or(Tally { count: 1, since: self.time })
    }

    /// Takes in later occurrences of the same.
    pub fn absorb(&mut self, later: &Self) {
        let sum = |one: Tally, other: Tally| Tally { count: one.count.saturating_add(other.count), since: one.since };
        self.repeats = Some(sum(self.occurrences(), later.occurrences()));
        self.unsent = self.unsent.into_iter().chain(later.unsent).reduce(sum);
        (self.time, self.revision) = (later.time, later.revision);
    }
}

impl BundleJournal {
    /// Makes the edit, unless this writer's edit of that number is in already.
    pub fn edit(&mut self, writer: &str, number: u64, edit: &JournalEdit) {
        if self.writer == writer && number <= self.last_edit {
            return;
        }
        (self.writer, self.last_edit) = (writer.into(), number);
        match edit {
            JournalEdit::Add(entry) => self.add(entry),
            JournalEdit::Sent(entry) => self.mark_sent(entry),
        }
    }

    pub fn unsent(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.unsent.is_some())
    }

    fn add(&mut self, new: &Entry) {
        let last_change = self.entries.iter().rposition(|entry| entry.class == EntryClass::Change);
        let same = self.entries.iter().rposition(|entry| entry.tells_the_same(new));
        // What has happened before a change is not merged with what has happened after it.
        let entry = if let Some(place) = same.filter(|_| same > last_change) {
            let mut earlier = self.entries.remove(place);
            earlier.absorb(new);
            earlier
        } else {
            new.clone()
        };
        self.entries.push(entry);
        let is_alike = |entry: &Entry| entry.class == new.class;
        if self.entries.iter().filter(|entry| is_alike(entry)).count() > new.class.limit()
            && let Some(oldest) = self.entries.iter().position(is_alike)
        {
            self.entries.remove(oldest);
        }
    }

    fn mark_sent(&mut self, sent: &Entry) {
        let mut left = sent.unsent.map_or(0, |tally| tally.count);
        for entry in self.entries.iter_mut().filter(|entry| entry.tells_the_same(sent)) {
            let Some(Tally { count, .. }) = entry.unsent.filter(|_| left > 0) else { continue };
            entry.unsent = (count > left).then(|| Tally { count: count - left, since: sent.time });
            left = left.saturating_sub(count);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(class: EntryClass, message: &str, second: i64) -> Entry {
        let time = Timestamp::from_second(second).unwrap();
        Entry {
            time,
            class,
            message: message.into(),
            unsent: Some(Tally { count: 1, since: time }),
            ..Entry::default()
        }
    }

    fn edit(journal: &mut BundleJournal, edit: &JournalEdit) {
        journal.edit("one", journal.last_edit + 1, edit);
    }

    fn add(journal: &mut BundleJournal, class: EntryClass, message: &str, second: i64) {
        edit(journal, &JournalEdit::Add(entry(class, message, second)));
    }

    #[test]
    fn no_flood_of_corrections_or_failures_erases_a_deploy() {
        let mut journal = BundleJournal::default();
        for class in [EntryClass::Change, EntryClass::Drift, EntryClass::Notice] {
            (0..400).for_each(|number| add(&mut journal, class, &format!("{class:?} {number}"), number));
        }
        assert_eq!(journal.entries.len(), 450);
        assert_eq!([0, 250, 350].map(|at| &*journal.entries[at].message), ["Change 150", "Drift 300", "Notice 300"]);
    }

    #[test]
    fn repeats_are_merged_and_counted_but_not_across_a_change() {
        let mut journal = BundleJournal::default();
        for (second, message) in (0..).zip(["a", "b", "a", "a", "held", "held", "a"]) {
            add(&mut journal, if message == "held" { EntryClass::Change } else { EntryClass::Drift }, message, second);
        }
        let told = journal.entries.iter().map(|each| {
            let Tally { count, since } = each.occurrences();
            format!("{} {count}x {}-{}", each.message, since.as_second(), each.time.as_second())
        });
        assert_eq!(told.collect::<Vec<_>>(), ["b 1x 1-1", "a 3x 0-3", "held 1x 4-4", "held 1x 5-5", "a 1x 6-6"]);
    }

    #[test]
    fn an_occurrence_during_a_delivery_stays_unsent() {
        let mut journal = BundleJournal::default();
        (0..3).for_each(|second| add(&mut journal, EntryClass::Drift, "a", second));
        let mut sent = entry(EntryClass::Drift, "a", 0);
        sent.absorb(&entry(EntryClass::Drift, "a", 1));
        edit(&mut journal, &JournalEdit::Sent(sent));
        assert_eq!(journal.unsent().map(|each| each.unsent.unwrap().count).collect::<Vec<_>>(), [1]);
        edit(&mut journal, &JournalEdit::Sent(entry(EntryClass::Drift, "a", 2)));
        assert_eq!((journal.unsent().count(), journal.entries[0].occurrences().count), (0, 3));
    }

    #[test]
    fn a_write_whose_answer_was_lost_is_not_entered_twice() {
        let (mut journal, deploy) = (BundleJournal::default(), JournalEdit::Add(entry(EntryClass::Change, "a", 0)));
        for (writer, number, count) in [("one", 7, 1), ("one", 7, 1), ("one", 8, 2), ("restarted", 1, 3)] {
            journal.edit(writer, number, &deploy);
            assert_eq!(journal.entries.len(), count);
        }
    }

    #[test]
    fn the_first_format_opens_and_so_does_what_a_later_release_adds() {
        let text = r#"{"bundle":"shop","entries":[{"time":"2026-03-02T08:15:04Z","class":"change","reason":"Approved","action":"approve","outcome":"done","message":"m","revision":2,"commit":"c0ffee","caller":{"user":"kim","via":"hub","order":"1"},"repeats":{"count":2,"since":"2026-03-02T08:00:00Z"},"unsent":{"count":1,"since":"2026-03-02T08:15:04Z"}}],"writer":"w","lastEdit":3}"#;
        assert_eq!(serde_json::to_string(&serde_json::from_str::<BundleJournal>(text).unwrap()).unwrap(), text);
        let later: Entry = serde_json::from_str(r#"{"class":"new","outcome":"new","reason":"New","more":1}"#).unwrap();
        assert_eq!((later.class, later.outcome), (EntryClass::Notice, EntryOutcome::Noted));
    }
}
