//! Drops a runner's old work, so that a client stays within its memory limit.

use super::{RunnerRecord, Work, WorkId, WorkSlot};

/// A runner keeps one log entry for each this many bytes of its share of the memory.
const BYTES_FOR_LOG_ENTRY: usize = 4 << 10;
/// The same for the short records of failed missions.
const BYTES_FOR_FAILURE: usize = 16 << 10;
const MIN_FAILURES: usize = 40;
const MAX_FAILURES: usize = 2_000;

/// Even running work is dropped past this size. No runner of reins's own comes near it.
const MAX_RUNNING_BYTES: usize = 256 << 20;

impl Work<'_> {
    fn bytes(self) -> usize {
        match self {
            Self::Mission(mission) => mission.bytes,
            Self::Call(call) => call.bytes,
        }
    }
}

impl RunnerRecord {
    /// Frees memory if work takes more than `limit` bytes. It drops, in order: the oldest finished
    /// work, the large inputs and outputs of what remains, and each robot's last work. Running work
    /// is kept, so that it can still be stopped.
    pub(in crate::fleet) fn trim(&mut self, limit: usize) {
        self.forgotten_until = self.forgotten_until.max(self.sessions.trim(limit / 3));
        self.log.keep_newest(limit / BYTES_FOR_LOG_ENTRY);
        self.failures.trim((limit / BYTES_FOR_FAILURE).clamp(MIN_FAILURES, MAX_FAILURES));
        let limit = limit.saturating_sub(self.sessions.bytes);
        if self.work_bytes <= limit.max(self.trim_at_bytes) {
            return;
        }
        while let Some(slot) = self.notice_only.pop_first() {
            self.evict(WorkSlot::Mission(slot));
        }
        let mut needed = self.index.live.clone();
        needed.extend(self.index.lanes.values().filter_map(|lane| lane.all.last()));
        // Dropping to well below the limit makes this slow pass rare. The amount is random, so that
        // many runners do not all need it in the same frame.
        let well_below = limit - fastrand::usize(limit / 16..=limit / 8);
        for slot in
            self.to_evict(well_below, self.index.all.iter().filter(|id| !needed.contains(id)))
        {
            self.evict(slot);
        }
        for id in &needed {
            let wanted = self.work_bytes.saturating_sub(well_below);
            if let (WorkSlot::Mission(slot), 1..) = (id.slot, wanted) {
                self.work_bytes -= self.missions.at_mut(slot).map_or(0, |it| it.unload(wanted));
            }
        }
        let running = self.index.live.clone();
        for slot in self.to_evict(limit, needed.difference(&running)) {
            self.evict(slot);
        }
        for slot in self.to_evict(limit.max(MAX_RUNNING_BYTES), running.iter()) {
            self.evict(slot);
        }
        self.trim_at_bytes =
            if self.work_bytes > limit { self.work_bytes + self.work_bytes / 16 } else { 0 };
    }

    /// Picks items from the start of `work` until dropping them would leave at most `bytes` in use.
    fn to_evict<'a>(&self, bytes: usize, work: impl Iterator<Item = &'a WorkId>) -> Vec<WorkSlot> {
        let mut left = self.work_bytes;
        let evicted = work.take_while(|&&id| {
            let is_over = left > bytes;
            left -= self.work(id).map_or(0, Work::bytes);
            is_over
        });
        evicted.map(|id| id.slot).collect()
    }

    fn evict(&mut self, slot: WorkSlot) {
        let gone = match slot {
            WorkSlot::Mission(slot) => {
                self.missions.remove(slot).map(|it| (it.bytes, it.placement()))
            }
            WorkSlot::Call(slot) => self.calls.remove(slot).map(|it| (it.bytes, it.placement())),
        };
        if let Some((bytes, placement)) = gone {
            self.work_bytes -= bytes;
            let ended_at = placement.as_ref().and_then(|gone| Some(gone.period?.1));
            self.forgotten_until = self.forgotten_until.max(ended_at);
            self.index.relocate(slot, placement.as_ref(), None);
        }
    }
}
