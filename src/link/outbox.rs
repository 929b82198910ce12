//! Commands that have no answer yet: stops are kept for resending, starts only to be asked about.

use hashlink::LinkedHashMap;

use super::{Delivery, Update};
use crate::protocol::{Answer, Command, RefusalCode, limits, rpc};

/// Room to halt, one by one, every robot that a client keeps of a runner.
pub const MAX_COMMANDS: usize = 50_000;
/// An abandoned stop can sit in a dead connection's buffers, but not for ever.
const ASK_ABOUT_ABANDONED_MS: u64 = 60_000;

#[derive(Debug)]
enum State {
    Abandoned {
        since_mono_ms: u64,
    },
    /// `unknown` once the link has dropped under it.
    Started {
        stream: String,
        expires_at_uptime_ms: u64,
        unknown: bool,
    },
}

#[derive(Debug, Default)]
pub struct Outbox {
    /// Each with its frame and when that was last sent. The one that is due first comes first.
    stops: LinkedHashMap<String, (String, u64)>,
    /// Those that are not sent again.
    commands: LinkedHashMap<String, State>,
}

fn update(command_id: &str, state: Delivery) -> Update {
    Update::Command { command_id: command_id.into(), state }
}

impl Outbox {
    pub fn is_full(&self) -> bool {
        self.stops.len() + self.commands.len() >= MAX_COMMANDS
    }

    /// Returns the frame to send. Its JSON-RPC id is the command's, whichever connection it takes.
    pub fn add(&mut self, command: &Command, stream: &str, mono_ms: u64) -> String {
        let id = command.command_id.clone();
        let frame = rpc::request(id.as_str(), command.action.method().name(), command);
        match &command.guard {
            None => drop(self.stops.insert(id, (frame.clone(), mono_ms))),
            Some(guard) => {
                let (stream, expires_at_uptime_ms) = (stream.into(), guard.expires_at_uptime_ms);
                self.commands
                    .insert(id, State::Started { stream, expires_at_uptime_ms, unknown: false });
            }
        }
        frame
    }

    pub fn answer(&mut self, command_id: &str, answer: Answer) -> Option<Update> {
        let was_open =
            self.stops.remove(command_id).is_some() || self.commands.remove(command_id).is_some();
        was_open.then(|| update(command_id, Delivery::Answered(answer)))
    }

    pub fn abandon(&mut self, command_id: &str, mono_ms: u64) -> Option<Update> {
        self.stops.remove(command_id)?;
        self.commands.insert(command_id.into(), State::Abandoned { since_mono_ms: mono_ms });
        Some(update(command_id, Delivery::Unknown))
    }

    pub fn link_dropped(&mut self) -> Vec<Update> {
        let cut_off = self.commands.iter_mut().filter_map(|(id, state)| match state {
            State::Started { unknown: unknown @ false, .. } => {
                *unknown = true;
                Some(update(id, Delivery::Unknown))
            }
            _ => None,
        });
        cut_off.collect()
    }

    /// The stops last sent at least `age_ms` ago, which now count as sent again.
    pub fn take_stops(&mut self, age_ms: u64, mono_ms: u64) -> Vec<String> {
        let due = self
            .stops
            .iter()
            .take_while(|(_, (_, sent_mono_ms))| *sent_mono_ms + age_ms <= mono_ms);
        let due = Vec::from_iter(due.map(|(id, (frame, _))| (id.clone(), frame.clone())));
        let resend = |(id, frame): (String, String)| {
            self.stops.insert(id, (frame.clone(), mono_ms));
            frame
        };
        due.into_iter().map(resend).collect()
    }

    pub fn next_resend_mono_ms(&self) -> Option<u64> {
        self.stops.front().map(|(_, (_, sent_mono_ms))| sent_mono_ms + limits::STOP_RESEND_MS)
    }

    /// The commands to look up in the runner's history, each with whether it is too late for
    /// it to take effect, so that finding nothing is an answer too.
    pub fn unknown(
        &mut self,
        stream_now: &str,
        uptime_ms: u64,
        mono_ms: u64,
    ) -> Vec<(String, bool)> {
        self.commands.retain(|_, state| match state {
            State::Abandoned { since_mono_ms } => mono_ms < *since_mono_ms + ASK_ABOUT_ABANDONED_MS,
            _ => true,
        });
        let unknown = self.commands.iter().filter_map(|(id, state)| match state {
            State::Abandoned { .. } => Some((id.clone(), false)),
            State::Started { stream, expires_at_uptime_ms, unknown: true } => {
                // The margin lets a start that arrived just in time finish its commit.
                let past = uptime_ms > expires_at_uptime_ms + limits::START_LIFETIME_MS;
                Some((id.clone(), past || stream != stream_now))
            }
            _ => None,
        });
        unknown.collect()
    }
}

pub fn never_arrived() -> Answer {
    Err(RefusalCode::Expired.because("the runner has no record of it, and it has expired"))
}
