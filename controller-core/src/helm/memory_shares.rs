//! Shares the memory among the programs that are alive: which may start, and which must end. Pure.
//!
//! Nobody knows beforehand what a chart takes. So a program starts with a share, and may grow while there is room.
//! When the room runs out, one that is still rendering is ended, and starts again once it can have more.

use std::collections::BTreeMap;

use super::memory_limits::MemoryLimits;

/// What a large chart takes, in Helm and in the agent.
const SHARE: u64 = 128 << 20;
/// What a small chart takes. With this much, a program may start beside others that only wait.
const SMALL_SHARE: u64 = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProgramStage {
    /// It can be ended, and nothing is lost.
    Rendering,
    /// It has rendered, and waits for the agent.
    Paused,
    Writing,
}

/// Why a program must end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shortage {
    /// It is over the limit for one program.
    TooLarge,
    /// It had come to this size, and may fit once others have ended.
    Crowded(u64),
    /// The container is about to be killed.
    Exhausted,
}

#[derive(Debug)]
struct Program {
    stage: ProgramStage,
    size: u64,
    share: u64,
    /// It waits, or has been at its stage for long. It then counts by its size, and not by its share.
    is_settled: bool,
}

impl Program {
    fn reserved(&self) -> u64 {
        // One that waits for a hook has yet to write its objects or its record.
        if self.is_settled { self.size + self.size / 2 } else { self.size.max(self.share) }
    }
}

#[derive(Debug)]
pub struct MemoryShares {
    limits: MemoryLimits,
    /// The size of the agent itself.
    pub agent: u64,
    alive: BTreeMap<u64, Program>,
    /// Those that wait to start, oldest first, with the size at which each was ended before.
    queue: BTreeMap<u64, Option<u64>>,
}

/// How many programs fit with a whole share each.
pub fn places(limits: &MemoryLimits) -> usize {
    usize::try_from(limits.together / SHARE).unwrap_or(usize::MAX).max(1)
}

impl MemoryShares {
    pub fn new(limits: MemoryLimits) -> Self {
        Self { limits, agent: 0, alive: BTreeMap::new(), queue: BTreeMap::new() }
    }

    /// What is left of the container beside the agent. The kernel and the programs' code need some too.
    fn left_by_agent(&self) -> u64 {
        self.limits.container.map_or(u64::MAX, |all| (all - all / 16).saturating_sub(self.agent))
    }

    fn room(&self) -> u64 {
        self.limits.together.min(self.left_by_agent())
    }

    fn room_beside(&self, counts: impl Fn(&Program) -> bool) -> u64 {
        self.room().saturating_sub(self.alive.values().filter(|each| counts(each)).map(Program::reserved).sum())
    }

    /// Queues the program. If it may start now, returns the size that it should try to stay below.
    pub fn admit(&mut self, id: u64, stage: ProgramStage, outgrown: Option<u64>) -> Option<u64> {
        self.queue.insert(id, outgrown);
        let least = |outgrown: Option<u64>| outgrown.map_or(SMALL_SHARE, |size| size + size / 4);
        let (free, free_soon) = (self.room_beside(|_| true), self.room_beside(|each| each.is_settled));
        let fits_soon = |outgrown| least(outgrown) <= free_soon || !self.alive.values().any(|each| each.is_settled);
        // A large one that has to wait for the end of a hook lets smaller ones pass.
        let is_next = !self.queue.range(..id).any(|(_, earlier)| fits_soon(*earlier));
        let share = if outgrown.is_some() { self.limits.each } else { SHARE };
        let fits = free >= share || (fits_soon(outgrown) && self.alive.values().all(|each| each.is_settled));
        (is_next && fits).then(|| self.enter(id, stage, share))
    }

    /// Counts a program without asking whether it fits.
    pub fn enter(&mut self, id: u64, stage: ProgramStage, share: u64) -> u64 {
        let unused = self.room().saturating_sub(self.used()).max(SMALL_SHARE);
        self.queue.remove(&id);
        self.alive.insert(id, Program { stage, size: 0, share, is_settled: false });
        share.max(SHARE).max(self.limits.together / 4).min(unused).min(self.limits.each)
    }

    pub fn leave(&mut self, id: u64) {
        self.queue.remove(&id);
        self.alive.remove(&id);
    }

    pub fn advance(&mut self, id: u64, stage: ProgramStage) {
        self.alive.entry(id).and_modify(|program| (program.stage, program.is_settled) = (stage, false));
    }

    pub fn is_wanted(&self) -> bool {
        !self.queue.is_empty()
    }

    /// Whether even a program of unknown size has to wait.
    pub fn is_full(&self) -> bool {
        self.queue.values().any(Option::is_none)
    }

    fn used(&self) -> u64 {
        self.alive.values().map(|each| each.size).sum()
    }

    /// Takes a measurement, and says why the program must end, if it must.
    pub fn measure(&mut self, id: u64, size: u64, is_settled: bool) -> Option<Shortage> {
        let program = self.alive.get_mut(&id)?;
        (program.size, program.is_settled) = (size, is_settled);
        let stage = program.stage;
        let largest = |stage| {
            let peers = self.alive.iter().filter(|(_, each)| each.stage == stage);
            peers.max_by_key(|(_, each)| each.size).map(|(id, _)| *id)
        };
        let is_exhausted = self.used() > self.left_by_agent();
        match stage {
            ProgramStage::Rendering if size > self.limits.each => Some(Shortage::TooLarge),
            ProgramStage::Rendering if self.alive.len() == 1 => is_exhausted.then_some(Shortage::Exhausted),
            ProgramStage::Rendering => {
                (self.used() > self.room() && largest(stage) == Some(id)).then_some(Shortage::Crowded(size))
            }
            ProgramStage::Paused => None,
            // It leaves an unfinished revision, but so would the kernel.
            ProgramStage::Writing => {
                let is_last_resort = largest(ProgramStage::Rendering).is_none() && largest(stage) == Some(id);
                (is_exhausted && is_last_resort).then_some(Shortage::Exhausted)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::ProgramStage::{Rendering, Writing};
    use super::*;

    fn under(mib: u64) -> MemoryShares {
        MemoryShares { agent: 20 << 20, ..MemoryShares::new(MemoryLimits::new(Some(mib << 20), None)) }
    }

    fn starts(shares: &mut MemoryShares, id: u64) -> bool {
        shares.admit(id, Rendering, None).is_some()
    }

    #[test]
    fn the_limit_says_how_many_start_at_once_and_one_always_does() {
        for (mib, count) in [(16, 1), (128, 1), (256, 1), (512, 3), (1024, 6)] {
            let mut shares = under(mib);
            assert_eq!((0..10).filter(|id| starts(&mut shares, *id)).count(), count, "{mib}");
            assert_eq!(places(&shares.limits), count);
            shares.leave(0);
            assert!(!starts(&mut shares, 9) && starts(&mut shares, count as u64), "the oldest is next");
        }
    }

    #[test]
    fn programs_that_wait_count_by_their_size() {
        let mut shares = under(256);
        let mut starts_and_waits = |id| {
            let has_started = starts(&mut shares, id);
            shares.advance(id, Writing);
            has_started && shares.measure(id, 20 << 20, true).is_none()
        };
        assert_eq!((0..10).filter(|id| starts_and_waits(*id)).count(), 6);
        assert!(shares.is_full());
    }

    #[test]
    fn the_largest_render_makes_way_and_is_refused_only_for_its_own_size() {
        let mut shares = under(512);
        assert!(starts(&mut shares, 1) && starts(&mut shares, 2));
        assert_eq!(shares.measure(1, 300 << 20, false), None);
        assert_eq!(shares.measure(2, 100 << 20, false), None);
        assert_eq!(shares.measure(1, 300 << 20, false), Some(Shortage::Crowded(300 << 20)));
        shares.leave(1);
        assert!(shares.admit(1, Rendering, Some(300 << 20)).is_none() && !starts(&mut shares, 3));
        shares.leave(2);
        assert!(shares.admit(1, Rendering, Some(300 << 20)).is_some() && !starts(&mut shares, 3));
        assert_eq!(shares.measure(1, 385 << 20, false), Some(Shortage::TooLarge));
    }

    #[test]
    fn small_charts_pass_a_large_one_that_waits_for_the_end_of_a_hook() {
        let mut shares = under(256);
        shares.enter(1, Writing, SHARE);
        shares.measure(1, 40 << 20, true);
        assert!(shares.admit(2, Rendering, Some(150 << 20)).is_none() && !shares.is_full());
        assert!(starts(&mut shares, 3));
        shares.leave(1);
        assert!(!starts(&mut shares, 4));
        shares.leave(3);
        assert!(!starts(&mut shares, 4) && shares.admit(2, Rendering, Some(150 << 20)).is_some());
    }

    #[test]
    fn a_program_that_writes_is_ended_only_to_save_the_container() {
        let mut shares = under(256);
        shares.enter(1, Writing, SHARE);
        assert_eq!(shares.measure(1, 210 << 20, false), None);
        shares.enter(2, Rendering, SHARE);
        assert_eq!(shares.measure(1, 230 << 20, false), None);
        shares.leave(2);
        assert_eq!(shares.measure(1, 230 << 20, false), Some(Shortage::Exhausted));
    }
}
