//! Makes a connection out of messages that a broker may drop, delay or repeat. Each end numbers what
//! it sends. A repeat is ignored, and a gap ends the channel as a reset ends a TCP connection.

use super::Frame;
use crate::protocol::Json;

/// A runner sends this many messages ahead of the client, as a broker gives no back pressure.
const WINDOW: u64 = 8;

#[derive(Debug)]
pub struct Channel {
    pub id: u64,
    own: String,
    /// The `from` of the other end. Another one means that the runner has opened the channel anew.
    peer: Option<String>,
    sent: u64,
    received: u64,
    /// The other end's last `received`, and the last that it was told.
    acknowledged: u64,
    told: u64,
}

#[derive(Debug, PartialEq)]
pub enum Arrival {
    Message(Json),
    Nothing,
    Closed(String),
}

impl Channel {
    pub fn new(id: u64, own: String) -> Self {
        Self { id, own, peer: None, sent: 0, received: 0, acknowledged: 0, told: 0 }
    }

    pub fn has_room(&self) -> bool {
        self.sent < self.acknowledged.saturating_add(WINDOW)
    }

    pub fn owes_acknowledgement(&self) -> bool {
        self.received >= self.told + WINDOW / 2
    }

    /// Without a message, the frame is an acknowledgement.
    pub fn frame(&mut self, message: Option<&str>) -> Frame {
        let message = message.and_then(|text| Json::parse(text).ok());
        (self.sent, self.told) = (self.sent + u64::from(message.is_some()), self.received);
        let Self { id: channel, sent, received, .. } = *self;
        Frame { from: self.own.clone(), channel, sent, received, message, closed: None }
    }

    pub fn close(mut self, cause: &str) -> Frame {
        Frame { closed: Some(cause.into()), ..self.frame(None) }
    }

    pub fn accept(&mut self, frame: Frame) -> Arrival {
        let Frame { from, sent, received, message, closed, .. } = frame;
        let is_same_peer = *self.peer.get_or_insert_with(|| from.clone()) == from;
        self.acknowledged = self.acknowledged.max(received.min(self.sent));
        match (closed, message) {
            (Some(cause), _) => Arrival::Closed(cause),
            _ if is_same_peer && sent <= self.received => Arrival::Nothing,
            (_, Some(message)) if is_same_peer && sent == self.received + 1 => {
                self.received = sent;
                Arrival::Message(message)
            }
            _ => Arrival::Closed("the broker lost a message".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn copy(frame: &Frame) -> Frame {
        Json::of(frame).read().unwrap()
    }

    #[test]
    fn a_repeat_is_ignored_and_a_gap_or_a_new_peer_closes_the_channel() {
        let (mut runner, mut client) = (Channel::new(1, "r".into()), Channel::new(1, "c".into()));
        let [first, _lost, third] = ["1", "2", "3"].map(|text| runner.frame(Some(text)));
        assert_eq!(client.accept(copy(&first)), Arrival::Message(Json::of(&1)));
        assert_eq!(client.accept(copy(&first)), Arrival::Nothing);
        assert!(matches!(client.accept(third), Arrival::Closed(_)));
        assert!(matches!(client.accept(runner.frame(None)), Arrival::Closed(_)));
        assert!(matches!(client.accept(Frame { from: "new".into(), ..first }), Arrival::Closed(_)));
    }

    #[test]
    fn a_runner_waits_for_the_client() {
        let (mut runner, mut client) = (Channel::new(1, "r".into()), Channel::new(1, "c".into()));
        runner.accept(Frame { received: 1_000, ..client.frame(None) });
        while runner.has_room() {
            client.accept(runner.frame(Some("{}")));
        }
        assert!(client.received == WINDOW && client.owes_acknowledgement());
        runner.accept(client.frame(None));
        assert!(runner.has_room() && !client.owes_acknowledgement());
    }
}
