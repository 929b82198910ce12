//! The channels that a site's clients have open to this runner. Each is a client of the hub.

use hashlink::LinkedHashMap;
use serde::Deserialize;

use crate::{
    clock::Now,
    home::SafeName,
    host::hub::{self, Hub},
    protocol::{Access, Cursor, Json, Method, Role, limits, new_id, rpc},
    site::{Arrival, Channel, Frame, SIDE_CHANNEL},
};

/// For each role, and as many side channels again. The one that was heard longest ago makes room.
const MAX_CHANNELS: usize = 64;
/// The listener counts its clients from 1, and never gets this far.
const FIRST_CLIENT: u64 = 1 << 62;

pub struct Caller {
    /// The name in the topic, which the reply's topic repeats.
    pub operator: SafeName,
    pub access: Access,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    /// `OPERATOR/CLIENT`.
    recipient: String,
    role: Role,
    channel: u64,
}

struct Served {
    client: u64,
    channel: Channel,
    heard_ms: u64,
}

#[derive(Default)]
pub struct Channels {
    /// The one that was heard longest ago comes first.
    open: LinkedHashMap<Key, Served>,
    opened: u64,
    frames: Vec<(String, Frame)>,
}

fn is_stop(message: &Json) -> bool {
    let method = message.read().ok().and_then(|it: rpc::Message| Method::named(&it.method?));
    method.is_some_and(Method::is_stop)
}

/// A broker can repeat a start command after a restart. To refuse it would deny that it ran before.
fn is_for_another_run(message: &Json, hub: &Hub) -> bool {
    #[derive(Deserialize)]
    struct Start {
        params: Params,
    }
    #[derive(Deserialize)]
    struct Params {
        seen: Cursor,
    }
    let stream = &hub.control().identity().stream;
    message.read().is_ok_and(|it: Start| it.params.seen.stream != *stream) && !is_stop(message)
}

impl Channels {
    /// Each frame comes with its `OPERATOR/CLIENT`.
    pub fn take_frames(&mut self) -> Vec<(String, Frame)> {
        std::mem::take(&mut self.frames)
    }

    pub fn receive(&mut self, caller: Caller, frame: Frame, hub: &mut Hub, now: Now) {
        // The id becomes a level of a topic, where a wildcard would get this runner disconnected.
        let Ok(from) = frame.from.parse::<SafeName>() else { return };
        let recipient = format!("{}/{from}", caller.operator);
        let key = Key { recipient, role: caller.access.role, channel: frame.channel };
        let is_side = key.channel == SIDE_CHANNEL;
        let mut served = match self.open.remove(&key) {
            Some(served) => served,
            None if frame.closed.is_some() => return,
            None => self.open_for(&key, caller.access, hub),
        };
        served.heard_ms = now.mono_ms;
        let is_closing = frame.closed.is_some();
        let arrival = match is_side {
            true => frame.message.filter(is_stop).map_or(Arrival::Nothing, Arrival::Message),
            false => served.channel.accept(frame),
        };
        match arrival {
            Arrival::Closed(_) if is_closing => return hub.disconnect(served.client),
            Arrival::Closed(cause) => return self.close(key, served, hub, &cause),
            Arrival::Message(message) if is_for_another_run(&message, hub) => {
                return self.close(key, served, hub, "the runner has restarted");
            }
            Arrival::Message(message) => hub.receive(served.client, message.text(), now),
            Arrival::Nothing => {}
        }
        self.open.insert(key, served);
    }

    fn open_for(&mut self, key: &Key, access: Access, hub: &mut Hub) -> Served {
        let is_side = |key: &Key| key.channel == SIDE_CHANNEL;
        let alike =
            || self.open.keys().filter(|it| it.role == key.role && is_side(it) == is_side(key));
        let oldest = alike().next().filter(|_| alike().count() >= MAX_CHANNELS).cloned();
        if let Some((key, served)) = oldest.and_then(|key| self.open.remove_entry(&key)) {
            self.close(key, served, hub, "it has too many clients");
        }
        self.opened += 1;
        let client = FIRST_CLIENT + self.opened;
        tracing::debug!(client, recipient = key.recipient, role = ?key.role, "channel opened");
        hub.connect(client, access);
        Served { client, channel: Channel::new(key.channel, new_id("end")), heard_ms: 0 }
    }

    fn close(&mut self, key: Key, served: Served, hub: &mut Hub, cause: &str) {
        hub.disconnect(served.client);
        if key.channel != SIDE_CHANNEL {
            self.frames.push((key.recipient, served.channel.close(cause)));
        }
    }

    pub fn close_all(&mut self, hub: &mut Hub, cause: &str) {
        while let Some((key, served)) = self.open.pop_front() {
            self.close(key, served, hub, cause);
        }
    }

    /// Takes from the hub what each channel has room for, and closes the channels that have ended.
    pub fn poll(&mut self, hub: &mut Hub, now: Now) {
        let mut ended = Vec::new();
        for (key, Served { client, channel, heard_ms }) in &mut self.open {
            while key.channel == SIDE_CHANNEL || channel.has_room() {
                match hub.next_frame(*client) {
                    Some(hub::Frame::Text(text)) => {
                        self.frames.push((key.recipient.clone(), channel.frame(Some(&text))))
                    }
                    Some(hub::Frame::TooSlow) => {
                        ended.push((key.clone(), "this client is too slow"));
                        break;
                    }
                    None => break,
                }
            }
            if now.mono_ms > *heard_ms + limits::REDIAL_AFTER_MS {
                ended.push((key.clone(), "it heard nothing from this client"));
            }
        }
        for (key, cause) in ended {
            if let Some(served) = self.open.remove(&key) {
                self.close(key, served, hub, cause);
            }
        }
    }
}
