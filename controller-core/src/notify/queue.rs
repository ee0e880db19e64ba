//! What waits to be sent. It is bounded, and merges repeats.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use crate::lifecycle::journal::Reason;

const CAPACITY: usize = 1000;
/// The same thing is told at most once in this time.
const QUIET: Duration = Duration::from_mins(5);

#[derive(Clone, Debug, PartialEq)]
pub struct Occurrence {
    pub bundle: Arc<str>,
    pub reason: Reason,
    pub message: String,
}

/// A fact, and how often it has come up since it was last told.
#[derive(Debug)]
pub struct Notification {
    pub fact: Occurrence,
    pub count: u32,
    pub first: Timestamp,
    pub last: Timestamp,
}

#[derive(Debug, PartialEq)]
pub enum Pushed {
    Added,
    Merged,
    /// Added, at the cost of the oldest.
    Displaced,
}

#[derive(Default)]
pub struct Queue {
    /// Each with the time from which it may be sent.
    waiting: VecDeque<(Notification, Instant)>,
    /// Each with the time until which it is not told again, oldest first.
    told: VecDeque<(Occurrence, Instant)>,
}

impl Queue {
    pub fn push(&mut self, fact: Occurrence, wall: Timestamp, now: Instant) -> Pushed {
        if let Some((same, _)) = self.waiting.iter_mut().find(|(notice, _)| notice.fact == fact) {
            (same.count, same.last) = (same.count.saturating_add(1), wall);
            return Pushed::Merged;
        }
        let due = self.told.iter().rfind(|(told, _)| *told == fact).map_or(now, |(_, until)| *until);
        let displaced = if self.waiting.len() < CAPACITY { None } else { self.waiting.pop_front() };
        self.waiting.push_back((Notification { fact, count: 1, first: wall, last: wall }, due));
        if displaced.is_some() { Pushed::Displaced } else { Pushed::Added }
    }

    /// The oldest that is due.
    pub fn take(&mut self, now: Instant) -> Option<Notification> {
        let index = self.waiting.iter().position(|(_, due)| *due <= now)?;
        let (notice, _) = self.waiting.remove(index)?;
        while self.told.len() >= CAPACITY || self.told.front().is_some_and(|(_, until)| *until <= now) {
            self.told.pop_front();
        }
        self.told.push_back((notice.fact.clone(), now + QUIET));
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
    use super::*;

    fn push(queue: &mut Queue, message: &str, second: i64, now: Instant) -> Pushed {
        let fact = Occurrence { bundle: "shop".into(), reason: Reason::DriftCorrected, message: message.into() };
        queue.push(fact, Timestamp::from_second(second).unwrap(), now)
    }

    #[test]
    fn repeats_are_told_as_one_after_a_quiet_time_and_hold_up_nothing_else() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        push(&mut queue, "again", 1, now);
        assert_eq!(queue.take(now).unwrap().count, 1);

        assert_eq!(push(&mut queue, "again", 2, now), Pushed::Added);
        assert_eq!(push(&mut queue, "again", 3, now), Pushed::Merged);
        push(&mut queue, "news", 4, now);
        assert_eq!(queue.take(now).unwrap().fact.message, "news");
        assert!(queue.take(now).is_none());

        assert_eq!(queue.next_due(), Some(now + QUIET));
        let merged = queue.take(now + QUIET).unwrap();
        assert_eq!((merged.count, merged.first.as_second(), merged.last.as_second()), (2, 2, 3));

        push(&mut queue, "again", 5, now + QUIET * 3);
        assert!(queue.take(now + QUIET * 3).is_some());
    }

    #[test]
    fn a_full_queue_gives_up_its_oldest() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        for number in 0..CAPACITY {
            assert_eq!(push(&mut queue, &number.to_string(), 0, now), Pushed::Added);
        }
        assert_eq!(push(&mut queue, "newest", 0, now), Pushed::Displaced);
        assert_eq!(queue.count(), CAPACITY);
        assert_eq!(queue.take(now).unwrap().fact.message, "1");
    }
}
