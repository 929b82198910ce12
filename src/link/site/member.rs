//! What a client knows of one runner of a site from its summaries, its heartbeats and its will.

use super::{line::Line, outlet::Outlet};
use crate::{
    link::{
        Heartbeat, Outage, OutageKind, RunnerName, RunnerSummary, SyncDetail, Update,
        timing::PingSample,
    },
    protocol::Millis,
    site::{self, HEARTBEAT_EVERY_MS, SILENT_AFTER_MS, Summary},
};

/// Smaller differences between a runner's two clocks are only rounding.
const LEAST_SLEEP_MS: Millis = 100;

pub struct Member {
    pub name: RunnerName,
    /// `ACCOUNT/NAME`.
    pub runner: String,
    pub line: Option<Box<Line>>,
    pub stream: String,
    /// The `seq` of the summary that the owner has, or `None` if it needs a new one.
    seq: Option<u64>,
    connection: String,
    /// The runner's clocks in its newest message, and when that arrived.
    pub sample: PingSample,
    /// The local time at which the runner started, by its quickest message. It shows a late one up.
    started_ms: Option<Millis>,
    /// When the runner was last known to be there, or else when the wait for it began.
    heard_ms: u64,
    asked_ms: Option<u64>,
    state: State,
}

#[derive(PartialEq)]
enum State {
    Unconfirmed,
    Live,
    Lost(OutageKind),
}

impl Member {
    pub fn new(name: RunnerName, runner: String, now: u64) -> Self {
        let (line, stream, seq, connection, started_ms, asked_ms) = Default::default();
        let sample = PingSample { sent_mono_ms: now, received_mono_ms: now, now: 0, uptime_ms: 0 };
        let state = State::Unconfirmed;
        Self {
            name,
            runner,
            line,
            stream,
            seq,
            connection,
            sample,
            started_ms,
            heard_ms: now,
            asked_ms,
            state,
        }
    }

    pub fn is_live(&self) -> bool {
        self.state == State::Live
    }

    /// The broker has said that the runner is not there.
    pub fn is_gone(&self) -> bool {
        matches!(self.state, State::Lost(OutageKind::Offline | OutageKind::Exited))
    }

    /// Whether the owner is told of this runner through its summaries.
    pub fn is_summarized(&self, outlet: &Outlet) -> bool {
        outlet.client.detail != SyncDetail::Whole
            && !self.line.as_ref().is_some_and(|line| line.is_leading)
    }

    /// Returns `None` for a message that a newer one has overtaken, or that is too late to prove anything.
    fn hear(&mut self, wall: Millis, uptime_ms: u64, now: u64) -> Option<Heartbeat> {
        if uptime_ms < self.sample.uptime_ms {
            return None;
        }
        // A runner's uptime stands still while its machine sleeps, and its wall clock goes on.
        let slept_ms = wall.saturating_sub(self.sample.now);
        let slept_ms = slept_ms.saturating_sub_unsigned(uptime_ms - self.sample.uptime_ms);
        let slept_ms = if slept_ms >= LEAST_SLEEP_MS { slept_ms } else { 0 };
        self.sample = PingSample { sent_mono_ms: now, received_mono_ms: now, now: wall, uptime_ms };
        // Each message may move the estimate a millisecond later, for clocks that drift apart.
        let started_ms = (now as Millis).saturating_sub_unsigned(uptime_ms);
        let best_ms = self
            .started_ms
            .map_or(started_ms, |best| started_ms.min((best + 1).saturating_add(slept_ms)));
        self.started_ms = Some(best_ms);
        let late_ms = started_ms.abs_diff(best_ms);
        let heard_mono_ms = now.saturating_sub(late_ms);
        let clock_offset_ms = wall.saturating_sub_unsigned(heard_mono_ms);
        (late_ms < SILENT_AFTER_MS).then(|| {
            self.heard_ms = heard_mono_ms;
            Heartbeat { heard_mono_ms, clock_offset_ms, ..Heartbeat::default() }
        })
    }

    pub fn summarized(
        &mut self,
        summary: Summary,
        is_retained: bool,
        outlet: &mut Outlet,
        now: u64,
    ) {
        let (session, seq) = (&summary.introduction, summary.seq);
        if session.stream != self.stream {
            (self.stream, self.seq, self.started_ms) = (session.stream.clone(), None, None);
            self.sample.uptime_ms = 0;
        } else if self.seq.is_some_and(|held| seq < held) {
            return;
        }
        self.connection.clone_from(&summary.connection);
        let heartbeat =
            (!is_retained).then(|| self.hear(session.now, session.uptime_ms, now)).flatten();
        if heartbeat.is_some() {
            self.state = State::Live;
        } else if self.seq == Some(seq) {
            return;
        }
        self.seq = Some(seq);
        if self.is_summarized(outlet) {
            let (site, role) = (outlet.client.site.clone(), outlet.role.unwrap_or_default());
            let is_loading = self.line.as_ref().is_some_and(|line| line.is_subscribed);
            let summary =
                RunnerSummary { is_loading, ..RunnerSummary::new(site, summary, role, heartbeat) };
            outlet.emit(&self.name, Update::Summary(summary.into()));
        }
    }

    pub fn beat(&mut self, beat: &site::Heartbeat, outlet: &mut Outlet, now: u64) {
        if beat.stream != self.stream || self.seq != Some(beat.seq) {
            return self.ask_for_summary(outlet, now);
        }
        let Some(heartbeat) = self.hear(beat.now, beat.uptime_ms, now) else { return };
        let was_live = std::mem::replace(&mut self.state, State::Live) == State::Live;
        if self.is_summarized(outlet) {
            let update = if was_live { Update::Heartbeat } else { Update::Confirmed };
            outlet.emit(&self.name, update(heartbeat));
        }
    }

    fn ask_for_summary(&mut self, outlet: &mut Outlet, now: u64) {
        if self.asked_ms.is_none_or(|asked| now >= asked + HEARTBEAT_EVERY_MS / 2) {
            self.asked_ms = Some(now);
            outlet.publish(&format!("to/{}/call", self.runner), &());
        }
    }

    /// Gets a summary for an owner whose picture of the runner has come from elsewhere.
    pub fn reload(&mut self, outlet: &mut Outlet, now: u64) {
        (self.seq, self.asked_ms) = (None, None);
        self.ask_for_summary(outlet, now);
    }

    /// The will of an earlier connection says nothing of the present one.
    pub fn will(&mut self, connection: &str, outlet: &mut Outlet, now: u64) {
        if connection == self.connection && !self.is_gone() {
            let cause = "it is offline, and the broker has only its last summary";
            self.lose(OutageKind::Offline.because(cause), outlet, now);
        }
    }

    pub fn lose(&mut self, outage: Outage, outlet: &mut Outlet, now: u64) {
        self.state = State::Lost(outage.kind);
        if !self.line.as_ref().is_some_and(|line| line.is_leading) {
            outlet.emit(&self.name, Update::Down(outage.clone()));
        }
        self.line.iter_mut().for_each(|line| line.lose(outage.clone(), outlet, now));
    }

    /// Starts the wait for the runner anew, on a new connection to the broker.
    pub fn await_news(&mut self, now: u64) {
        (self.state, self.heard_ms) = (State::Unconfirmed, now);
    }

    pub fn check_silence(&mut self, outlet: &mut Outlet, now: u64) {
        let cause = match self.state {
            _ if now < self.heard_ms + SILENT_AFTER_MS => return,
            State::Lost(_) => return,
            State::Unconfirmed => "it has not confirmed the summary that the broker kept",
            State::Live => "its heartbeats have stopped",
        };
        // The channel stays open: it may be only the heartbeats that are lost.
        self.state = State::Lost(OutageKind::Unreachable);
        if !self.line.as_ref().is_some_and(|line| line.is_leading) {
            outlet.emit(&self.name, Update::Down(OutageKind::Unreachable.because(cause)));
        }
    }
}
