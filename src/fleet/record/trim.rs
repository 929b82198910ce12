//! Letting old work go, to stay within memory.

use super::{RunnerRecord, Slot, Work, WorkId};

/// Where many runners share the memory, each keeps one line of log for this much of its share.
const BYTES_FOR_LOG_ENTRY: usize = 4 << 10;

/// Running work is kept up to this, far more than any runner of reins's own can have without its bulk.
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
    /// Once work takes more than `limit` bytes, the oldest goes. Then the bulk of running work and of
    /// each robot's last goes, and then that last work. Running work stays, so that it can be stopped.
    pub(in crate::fleet) fn trim(&mut self, limit: usize) {
        self.forgotten_until = self.forgotten_until.max(self.sessions.trim(limit / 3));
        let log_entries = limit / BYTES_FOR_LOG_ENTRY;
        self.log.drain(..self.log.len().saturating_sub(log_entries));
        self.log.shrink_to(2 * log_entries);
        let limit = limit.saturating_sub(self.sessions.bytes);
        if self.work_bytes <= limit.max(self.trim_at_bytes) {
            return;
        }
        while let Some(slot) = self.only_noticed.pop_first() {
            self.evict(Slot::Mission(slot));
        }
        let mut needed = self.index.live.clone();
        needed.extend(self.index.lanes.values().filter_map(|lane| lane.all.last()));
        // Going well below the limit makes this pass rare, and by a random share keeps the passes
        // of many runners from falling in one frame.
        let well_below = limit - fastrand::usize(limit / 16..=limit / 8);
        for slot in
            self.surplus(well_below, self.index.all.iter().filter(|id| !needed.contains(id)))
        {
            self.evict(slot);
        }
        for id in &needed {
            let wanted = self.work_bytes.saturating_sub(well_below);
            if let (Slot::Mission(slot), 1..) = (id.slot, wanted) {
                self.work_bytes -= self.missions.at_mut(slot).map_or(0, |it| it.unload(wanted));
            }
        }
        let running = self.index.live.clone();
        for slot in self.surplus(limit, needed.difference(&running)) {
            self.evict(slot);
        }
        for slot in self.surplus(limit.max(MAX_RUNNING_BYTES), running.iter()) {
            self.evict(slot);
        }
        self.trim_at_bytes =
            if self.work_bytes > limit { self.work_bytes + self.work_bytes / 16 } else { 0 };
    }

    /// The first of `work` that must go for all the rest to fit in `bytes`.
    fn surplus<'a>(&self, bytes: usize, work: impl Iterator<Item = &'a WorkId>) -> Vec<Slot> {
        let mut left = self.work_bytes;
        let going = work.take_while(|&&id| {
            let is_over = left > bytes;
            left -= self.work(id).map_or(0, Work::bytes);
            is_over
        });
        going.map(|id| id.slot).collect()
    }

    fn evict(&mut self, slot: Slot) {
        let gone = match slot {
            Slot::Mission(slot) => self.missions.remove(slot).map(|it| (it.bytes, it.placement())),
            Slot::Call(slot) => self.calls.remove(slot).map(|it| (it.bytes, it.placement())),
        };
        if let Some((bytes, placement)) = gone {
            self.work_bytes -= bytes;
            let ended_at = placement.as_ref().and_then(|gone| Some(gone.period?.1));
            self.forgotten_until = self.forgotten_until.max(ended_at);
            self.index.relocate(slot, placement.as_ref(), None);
        }
    }
}
