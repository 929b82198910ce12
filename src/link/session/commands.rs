//! Sends a session's commands, takes their answers, and asks after those whose outcome is unknown.

use serde_json::Value;

use super::{ClientSession, OpenRequest, SessionOutput};
use crate::{
    link::{Delivery, OutgoingCommand, Update, outbox},
    protocol::{
        Body, Command, Event, StartGuard, limits,
        rpc::{HistoryPage, HistoryQuery, Message},
    },
};

const MAX_INQUIRIES_A_SECOND: usize = 8;

impl ClientSession {
    /// Asks the runner's history about commands whose outcome is unknown.
    pub(super) fn inquire(&mut self, now: u64) {
        let (Some(cursor), Some(uptime_ms)) = (&self.cursor, self.timing.least_uptime_ms(now))
        else {
            return;
        };
        let unknown = self.outbox.unknown(&cursor.stream, uptime_ms, now);
        for (command_id, too_late) in unknown.into_iter().take(MAX_INQUIRIES_A_SECOND) {
            let query = HistoryQuery { id: Some(command_id.clone()), ..HistoryQuery::default() };
            let kind = OpenRequest::Inquiry { command_id, too_late };
            self.send_request(kind, "history", &query, now);
        }
    }

    pub(super) fn command(&mut self, outgoing: OutgoingCommand, now: u64) {
        let OutgoingCommand { command_id, by, reason, action, seen } = outgoing;
        let is_stop = action.method().is_stop();
        let fresh = now < self.heard_ms + limits::STALE_AFTER_MS;
        let expiry = self.timing.expiry(now).filter(|_| fresh && !is_stop);
        let guard = seen
            .zip(expiry)
            .map(|(seen, expires_at_uptime_ms)| StartGuard { seen, expires_at_uptime_ms });
        if self.outbox.is_full() {
            return self.emit(Update::Command { command_id, state: Delivery::Overflowed });
        }
        if !is_stop && guard.is_none() {
            return self.emit(Update::Command { command_id, state: Delivery::NotSent });
        }
        let (method, target) = (action.method().name(), action.target().map(|it| it.id));
        tracing::info!(command_id, method, target, queued = !self.is_open(), "sending a command");
        let frame = self
            .outbox
            .add(&Command { guard, ..Command::new(command_id, by, reason, action) }, now);
        if self.is_open() {
            self.outputs.push(SessionOutput::Send(frame));
        }
    }

    pub(super) fn answer(&mut self, mut message: Message) {
        let Some(Value::String(command_id)) = message.id.take() else { return };
        let update = self.outbox.answer(&command_id, message.into_answer());
        self.outputs.extend(update.map(SessionOutput::Update));
    }

    pub(super) fn on_inquiry_reply(&mut self, command_id: &str, page: HistoryPage, too_late: bool) {
        let logged = page.events.into_iter().find_map(|json| match Event::decode(json).body {
            Body::CommandLogged(logged) if logged.command_id == command_id => Some(logged),
            _ => None,
        });
        let answer = match logged {
            Some(logged) => logged.answer(),
            None => too_late.then(outbox::never_arrived),
        };
        let update = answer.and_then(|answer| self.outbox.answer(command_id, answer));
        self.outputs.extend(update.map(SessionOutput::Update));
    }
}
