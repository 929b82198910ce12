//! Decides when to dial one robot's connection, when to probe it, and when to replace it.

use std::collections::VecDeque;

use crate::{
    protocol::RobotLink,
    ros::{Endpoint, driver::DriverCommand},
};

const PROBE_EVERY_MS: u64 = 500;
/// After a connection has lasted this long, the redial delay starts again from its minimum.
const STEADY_MS: u64 = 5_000;
const FIRST_REDIAL_MS: u64 = 50;
const MAX_REDIAL_MS: u64 = 2_000;
const MAX_URGENT_REDIAL_MS: u64 = 400;
/// Bounds the unanswered probes, since repeated stops can probe faster than answers come.
const MAX_PROBES: usize = 64;

/// The timeouts for one kind of transport.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timeouts {
    dial_ms: u64,
    /// How long to wait for a probe's answer during a stop. At other times the wait is twice this.
    probe_ms: u64,
    /// How long to wait for a cancel's answer.
    pub cancel_ms: u64,
    /// How long to wait for an action's status, which a server that has had no goal does not send.
    pub status_ms: u64,
}

impl Timeouts {
    pub fn of(endpoint: &Endpoint) -> Self {
        match endpoint {
            Endpoint::Rosbridge(_) => {
                Self { dial_ms: 2_000, probe_ms: 1_000, cancel_ms: 1_500, status_ms: 700 }
            }
            Endpoint::Dds { .. } => {
                Self { dial_ms: 15_000, probe_ms: 1_500, cancel_ms: 4_000, status_ms: 4_500 }
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum DialStage {
    Waiting { since_ms: u64 },
    Dialling { since_ms: u64 },
    Open { since_ms: u64 },
}

impl Default for DialStage {
    fn default() -> Self {
        Self::Waiting { since_ms: 0 }
    }
}

#[derive(Debug, Default)]
pub struct ConnectionMonitor {
    timeouts: Timeouts,
    stage: DialStage,
    /// The number of each unanswered probe, and when it was sent.
    probes: VecDeque<(u64, u64)>,
    last_probe: u64,
    next_probe_ms: u64,
    round_trip_ms: u64,
    /// The robot sent every message that arrives from here on after this time, despite any queues.
    pub heard_since_ms: u64,
    failures: u32,
    /// Timeouts since the last answer. The first two double the time limits, for slow networks.
    timed_out: u32,
    /// Why the connection last failed. It is cleared when a probe is answered.
    pub fault: Option<String>,
    has_answered: bool,
}

impl ConnectionMonitor {
    pub fn new(timeouts: Timeouts) -> Self {
        Self { timeouts, ..Self::default() }
    }

    pub fn open_since_ms(&self) -> Option<u64> {
        match self.stage {
            DialStage::Open { since_ms } => Some(since_ms),
            _ => None,
        }
    }

    pub fn is_open(&self) -> bool {
        self.open_since_ms().is_some()
    }

    pub fn state(&self) -> Option<RobotLink> {
        match self.fault {
            Some(_) => Some(RobotLink::Down),
            None => self.has_answered.then_some(RobotLink::Up),
        }
    }

    pub fn opened(&mut self, now: u64) {
        if let DialStage::Dialling { since_ms } = self.stage {
            (self.stage, self.heard_since_ms) = (DialStage::Open { since_ms: now }, since_ms);
            self.next_probe_ms = now;
        }
    }

    pub fn lost(&mut self, cause: String, now: u64) {
        let was_steady = self.open_since_ms().is_some_and(|since| now >= since + STEADY_MS);
        self.failures = if was_steady { 1 } else { self.failures.saturating_add(1) };
        (self.stage, self.fault) = (DialStage::Waiting { since_ms: now }, Some(cause));
        self.probes.clear();
    }

    /// Starts a new connection at once, replacing the current one.
    pub fn redial(&mut self, now: u64) -> DriverCommand {
        self.stage = DialStage::Dialling { since_ms: now };
        self.probes.clear();
        DriverCommand::Connect
    }

    /// Starts a probe. Returns its number, and the command that sends it.
    pub fn probe(&mut self, now: u64) -> (u64, DriverCommand) {
        self.last_probe += 1;
        if self.probes.len() < MAX_PROBES {
            self.probes.push_back((self.last_probe, now));
        }
        self.next_probe_ms = now + PROBE_EVERY_MS;
        (self.last_probe, DriverCommand::Probe(self.last_probe))
    }

    /// Handles a probe's answer, which also counts for every earlier probe.
    pub fn answered(&mut self, number: u64, now: u64) {
        while let Some((_, sent_ms)) = self.probes.pop_front_if(|(probe, _)| *probe <= number) {
            (self.heard_since_ms, self.round_trip_ms) = (sent_ms, now - sent_ms);
            (self.fault, self.timed_out, self.has_answered) = (None, 0, true);
        }
    }

    /// When the connection times out or, if it is waiting, when it is dialled again.
    fn expiry_ms(&self, is_urgent: bool) -> Option<u64> {
        let stretched = |ms: u64| ms.max(4 * self.round_trip_ms) << self.timed_out.min(2);
        match self.stage {
            DialStage::Waiting { since_ms } => {
                let longest = if is_urgent { MAX_URGENT_REDIAL_MS } else { MAX_REDIAL_MS };
                let delay = self.failures.checked_sub(1).map_or(0, |n| FIRST_REDIAL_MS << n.min(8));
                Some(since_ms + delay.min(longest))
            }
            DialStage::Dialling { since_ms } => Some(since_ms + stretched(self.timeouts.dial_ms)),
            DialStage::Open { .. } => {
                let time_limit = self.timeouts.probe_ms * if is_urgent { 1 } else { 2 };
                self.probes.front().map(|(_, sent_ms)| sent_ms + stretched(time_limit))
            }
        }
    }

    pub fn deadline_ms(&self, is_urgent: bool) -> u64 {
        let probe = self.is_open().then_some(self.next_probe_ms);
        self.expiry_ms(is_urgent).into_iter().chain(probe).min().unwrap_or(u64::MAX)
    }

    /// Dials if the wait is over or the connection timed out. `is_urgent` is true during a stop.
    pub fn dial(&mut self, is_urgent: bool, now: u64) -> Option<DriverCommand> {
        self.expiry_ms(is_urgent).filter(|expiry| *expiry <= now)?;
        let silence = match self.stage {
            DialStage::Waiting { .. } => None,
            DialStage::Dialling { .. } => Some("no answer: check the address and the network"),
            DialStage::Open { .. } => Some("it stopped answering"),
        };
        if let Some(cause) = silence {
            self.timed_out += 1;
            self.fault = Some(cause.into());
        }
        Some(self.redial(now))
    }

    pub fn probe_if_due(&mut self, now: u64) -> Option<DriverCommand> {
        (self.is_open() && self.next_probe_ms <= now).then(|| self.probe(now).1)
    }
}
