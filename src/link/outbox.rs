//! Tracks commands that the runner has not answered. A stop is resent until it is answered. A start
//! command is never resent: if its link drops, the client asks the runner what happened.

use hashlink::LinkedHashMap;

use super::{Delivery, Update};
use crate::protocol::{Answer, Command, RefusalCode, limits, rpc};

/// Large enough to halt, one command each, every robot that a client keeps for one runner.
pub const MAX_COMMANDS: usize = 50_000;
/// How long to keep asking about an abandoned stop, which may still sit in a network buffer.
const ASK_ABOUT_ABANDONED_MS: u64 = 60_000;

#[derive(Debug)]
enum State {
    /// A stop that the operator chose not to resend any more.
    Abandoned { since_mono_ms: u64 },
    /// A start command. `unknown` is set if the link dropped before its answer came.
    Started { stream: String, expires_at_uptime_ms: u64, unknown: bool },
}

#[derive(Debug, Default)]
pub struct Outbox {
    /// Unanswered stops by id, each with its frame and when it was last sent, oldest first.
    stops: LinkedHashMap<String, (String, u64)>,
    /// Unanswered commands that are never resent, by id.
    commands: LinkedHashMap<String, State>,
}

fn update(command_id: &str, state: Delivery) -> Update {
    Update::Command { command_id: command_id.into(), state }
}

impl Outbox {
    pub fn is_empty(&self) -> bool {
        self.stops.is_empty() && self.commands.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.stops.len() + self.commands.len() >= MAX_COMMANDS
    }

    /// Returns the frame to send. Its JSON-RPC id is the command id, so any connection can answer.
    pub fn add(&mut self, command: &Command, mono_ms: u64) -> String {
        let id = command.command_id.clone();
        let frame = rpc::request(id.as_str(), command.action.method().name(), command);
        match &command.guard {
            None => drop(self.stops.insert(id, (frame.clone(), mono_ms))),
            Some(guard) => {
                let (stream, expires_at_uptime_ms) =
                    (guard.seen.stream.clone(), guard.expires_at_uptime_ms);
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

    /// Returns the stops that were last sent at least `age_ms` ago, and marks them as sent now.
    pub fn take_stops(&mut self, age_ms: u64, mono_ms: u64) -> Vec<String> {
        let due = self
            .stops
            .iter()
            .take_while(|(_, (_, sent_mono_ms))| *sent_mono_ms + age_ms <= mono_ms);
        let due = Vec::from_iter(due.map(|(id, (frame, _))| (id.clone(), frame.clone())));
        let resend = |(id, frame): (String, String)| {
            tracing::info!(command_id = id, "sending a stop that is still unanswered");
            self.stops.insert(id, (frame.clone(), mono_ms));
            frame
        };
        due.into_iter().map(resend).collect()
    }

    pub fn next_resend_mono_ms(&self) -> Option<u64> {
        self.stops.front().map(|(_, (_, sent_mono_ms))| sent_mono_ms + limits::STOP_RESEND_MS)
    }

    /// Returns the commands to look up in the runner's history. Each has a flag that is true if it
    /// can no longer take effect, so that finding no record proves that it never ran.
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
                // The margin lets a start command that arrived just in time be saved first.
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
