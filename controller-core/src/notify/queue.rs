//! What waits to be sent. It is bounded, and merges repeats.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::api::journal::{Entry, Tally};

const CAPACITY: usize = 1000;
/// The same thing is told at most once in this time.
const QUIET: Duration = Duration::from_mins(5);

/// An entry of a bundle's journal, whose `unsent` occurrences are to be told.
#[derive(Clone, Debug, PartialEq)]
pub struct Notification {
    pub bundle: Arc<str>,
    pub entry: Entry,
}

impl Notification {
    pub fn occurrences(&self) -> Tally {
        self.entry.unsent.unwrap_or_else(|| self.entry.occurrences())
    }

    fn repeats(&self, other: &Self) -> bool {
        self.bundle == other.bundle && self.entry.tells_the_same(&other.entry)
    }
}

#[derive(Debug, PartialEq)]
pub enum Pushed {
    Added,
    Merged,
    /// Added, at the cost of the oldest.
    Displaced(Box<Notification>),
}

#[derive(Default)]
pub struct Queue {
    /// Each with the time from which it may be sent.
    waiting: VecDeque<(Notification, Instant)>,
    /// Each with the time until which it is not told again, oldest first.
    told: VecDeque<(Notification, Instant)>,
}

impl Queue {
    pub fn push(&mut self, new: Notification, now: Instant) -> Pushed {
        if let Some((same, _)) = self.waiting.iter_mut().find(|(waiting, _)| waiting.repeats(&new)) {
            same.entry.absorb(&new.entry);
            return Pushed::Merged;
        }
        let due = self.told.iter().rfind(|(told, _)| told.repeats(&new)).map_or(now, |(_, until)| *until);
        let displaced = if self.waiting.len() < CAPACITY { None } else { self.waiting.pop_front() };
        self.waiting.push_back((new, due));
        displaced.map_or(Pushed::Added, |(oldest, _)| Pushed::Displaced(Box::new(oldest)))
    }

    /// Empties the queue, and returns what was waiting.
    pub fn take_all(&mut self) -> impl Iterator<Item = Notification> + use<> {
        std::mem::take(&mut self.waiting).into_iter().map(|(waiting, _)| waiting)
    }

    /// The oldest that is due.
    pub fn take(&mut self, now: Instant) -> Option<Notification> {
        let index = self.waiting.iter().position(|(_, due)| *due <= now)?;
        let (notice, _) = self.waiting.remove(index)?;
        while self.told.len() >= CAPACITY || self.told.front().is_some_and(|(_, until)| *until <= now) {
            self.told.pop_front();
        }
        self.told.push_back((notice.clone(), now + QUIET));
        Some(notice)
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.waiting.iter().map(|(_, due)| *due).min()
    }

    pub fn count(&self) -> usize {
        self.waiting.len()
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::jiff::Timestamp;

    use super::*;

    fn push(queue: &mut Queue, message: &str, second: i64, now: Instant) -> Pushed {
        let entry =
            Entry { time: Timestamp::from_second(second).unwrap(), message: message.into(), ..Entry::default() };
        queue.push(Notification { bundle: "shop".into(), entry }, now)
    }

    #[test]
    fn repeats_are_told_as_one_after_a_quiet_time_and_hold_up_nothing_else() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        push(&mut queue, "again", 1, now);
        assert_eq!(queue.take(now).unwrap().occurrences().count, 1);

        assert_eq!(push(&mut queue, "again", 2, now), Pushed::Added);
        assert_eq!(push(&mut queue, "again", 3, now), Pushed::Merged);
        push(&mut queue, "news", 4, now);
        assert_eq!(queue.take(now).unwrap().entry.message, "news");
        assert!(queue.take(now).is_none());

        assert_eq!(queue.next_due(), Some(now + QUIET));
        let merged = queue.take(now + QUIET).unwrap();
        let Tally { count, since } = merged.occurrences();
        assert_eq!((count, since.as_second(), merged.entry.time.as_second()), (2, 2, 3));

        push(&mut queue, "again", 5, now + QUIET * 3);
        assert!(queue.take(now + QUIET * 3).is_some());
    }

    #[test]
    fn a_full_queue_gives_up_its_oldest() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        for number in 0..CAPACITY {
            assert_eq!(push(&mut queue, &number.to_string(), 0, now), Pushed::Added);
        }
        assert!(matches!(push(&mut queue, "newest", 0, now), Pushed::Displaced(oldest) if oldest.entry.message == "0"));
        assert_eq!(queue.count(), CAPACITY);
        assert_eq!(queue.take(now).unwrap().entry.message, "1");
    }
}
