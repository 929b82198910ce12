//! What the logic of `attach` asks its I/O to do.

use tokio_util::bytes::Bytes;

use crate::{
    control::source::SourceEvent,
    protocol::{Body, Level, Notice},
    ros::RobotLinkInput,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Peer {
    Agent,
    Server,
    Hook(u64),
    /// The server's end of one connection through the relay.
    Client(u64),
    /// The robot's end of that connection.
    Bridge(u64),
}

#[expect(clippy::large_enum_variant, reason = "each is carried out at once, and none is kept")]
pub enum AttachEffect {
    Event(SourceEvent),
    Link(RobotLinkInput),
    Line(Peer, Bytes),
    /// Closes the connection, once the lines before this have been written.
    Close(Peer),
    Stderr(String),
}

#[derive(Default)]
pub struct AttachEffects(pub Vec<AttachEffect>);

impl AttachEffects {
    pub fn push(&mut self, effect: AttachEffect) {
        self.0.push(effect);
    }

    pub fn event(&mut self, event: impl Into<Option<SourceEvent>>) {
        self.0.extend(event.into().map(AttachEffect::Event));
    }

    pub fn line(&mut self, peer: Peer, line: impl Into<Bytes>) {
        self.push(AttachEffect::Line(peer, line.into()));
    }

    pub fn notice(&mut self, level: Level, message: String) {
        self.event(SourceEvent::Event(Body::Notice(Notice::new(level, message))));
    }

    /// The alert also goes to standard error, for a person who has no console open.
    pub fn alert(&mut self, message: String) {
        self.push(AttachEffect::Stderr(message.clone()));
        self.notice(Level::Alert, message);
    }
}
