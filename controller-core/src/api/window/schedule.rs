//! When one window is open.

use std::ops::{Range, RangeInclusive};

use k8s_openapi::jiff::civil::{Date, DateTime, Time, Weekday};
use k8s_openapi::jiff::tz::{AmbiguousOffset, TimeZone};
use k8s_openapi::jiff::{Timestamp, ToSpan};

/// How many days ahead an opening is looked for.
const HORIZON: usize = 3660;

#[derive(Clone, Debug)]
pub(super) struct Window {
    /// The days on which it opens.
    pub days: Vec<Weekday>,
    pub start: Time,
    /// On the next day, unless it is later than `start`.
    pub end: Time,
    pub zone: TimeZone,
    pub except: Vec<RangeInclusive<Date>>,
}

impl Window {
    /// The start of the opening that is under way, or else of the next one.
    pub fn next_open(&self, now: Timestamp) -> Option<Timestamp> {
        let yesterday = self.zone.to_datetime(now).date().yesterday().ok()?;
        let mut openings = yesterday.series(1.day()).take(HORIZON).filter_map(|day| self.opening_on(day));
        openings.find(|opening| now < opening.end).map(|opening| opening.start)
    }

    pub fn local_time(&self, time: Timestamp) -> String {
        let local = self.zone.to_datetime(time).strftime("%a %Y-%m-%d at %H:%M");
        format!("{local} {}", self.zone.iana_name().unwrap_or_default())
    }

    fn opening_on(&self, day: Date) -> Option<Range<Timestamp>> {
        if !self.days.contains(&day.weekday()) || self.is_excepted(day) {
            return None;
        }
        let last_day = if self.end > self.start { day } else { day.tomorrow().ok()? };
        // A freeze begins at midnight, also in the middle of a night.
        let end = if self.is_excepted(last_day) { Time::midnight() } else { self.end };
        let (start, end) = (day.to_datetime(self.start), last_day.to_datetime(end));
        let (opens, closes) = (self.first_reached(start)?, self.first_reached(end)?);
        // Summer time may skip all of a short window, which must not cost the site its night.
        let closes = if closes > opens { closes } else { opens.checked_add(end.duration_since(start)).ok()? };
        Some(opens..closes)
    }

    fn is_excepted(&self, day: Date) -> bool {
        self.except.iter().any(|days| days.contains(&day))
    }

    /// When the local clock first shows this time, or jumps over it.
    fn first_reached(&self, local: DateTime) -> Option<Timestamp> {
        let candidates = self.zone.to_ambiguous_timestamp(local);
        let earlier = candidates.earlier().ok()?;
        if matches!(candidates.offset(), AmbiguousOffset::Gap { .. }) {
            self.zone.following(earlier).next().map(|jump| jump.timestamp())
        } else {
            Some(earlier)
        }
    }
}
