//! A site's runner while a client knows it only from its summary.

use super::RunnerView;
use crate::{
    clock::Now,
    link::{Heartbeat, RunnerSummary},
    protocol::{Cursor, Millis},
};

#[derive(Clone, Copy, Debug)]
pub(super) struct SummaryState {
    /// When the runner made it, on the runner's clock.
    pub made_at: Millis,
    /// The runner itself has been heard since. Otherwise there is only the broker's word.
    pub is_confirmed: bool,
}

impl RunnerView {
    pub(super) fn apply_summary(&mut self, summary: RunnerSummary, now: Now) {
        let RunnerSummary { site, session, seq, events, is_partial, is_loading, heartbeat } =
            summary;
        let before = std::mem::take(&mut self.record);
        events.into_iter().for_each(|event| self.record.apply(event, true));
        self.record.index.has_new_lane =
            !self.record.index.lanes.keys().eq(before.index.lanes.keys());
        self.record.log = Default::default();
        self.summary = Some(SummaryState { made_at: session.now, is_confirmed: false });
        self.cursor = Some(Cursor { stream: session.stream.clone(), seq });
        (self.site, self.session, self.outgrows_summary) = (Some(site), Some(session), is_partial);
        (self.has_only_outline, self.more_past, self.syncing) = (is_loading, false, false);
        (self.telemetry, self.consoles) = Default::default();
        match heartbeat {
            Some(heartbeat) => self.confirm(heartbeat),
            // Until the runner is heard, its clock is taken to agree with this one.
            None => self.heartbeat.clock_offset_ms = now.wall_ms - now.mono_ms as Millis,
        }
    }

    pub(super) fn confirm(&mut self, heartbeat: Heartbeat) {
        self.summary.iter_mut().for_each(|summary| summary.is_confirmed = true);
        (self.heartbeat, self.current_mono_ms, self.outage) =
            (heartbeat, heartbeat.heard_mono_ms, None);
    }

    /// True if the record has only what the runner's summary holds.
    pub fn is_summarized(&self) -> bool {
        self.summary.is_some()
    }

    /// True if the record is a summary that the broker kept, and the runner has not been heard since.
    pub fn is_unconfirmed(&self) -> bool {
        self.summary.is_some_and(|summary| !summary.is_confirmed)
    }

    /// True if the record is a summary that was cut short.
    pub fn is_partly_known(&self) -> bool {
        self.is_summarized() && self.outgrows_summary
    }
}
