//! An MQTT broker with a sound ACL and nothing else that is sound. It drops, delays, reorders and
//! repeats messages, retains some that it should not, and restarts with nothing kept.

use std::collections::BTreeMap;

use super::{Simulation, network::OneWay};
use crate::site::{Packet, Publish};

#[derive(Default)]
pub struct ModelBroker {
    connections: BTreeMap<u64, BrokerConnection>,
    retained: BTreeMap<String, Publish>,
    /// Messages that will be passed on late, or again, each with the time for that.
    held: Vec<(u64, Publish)>,
    down_until: u64,
    last_id: u64,
}

struct BrokerConnection {
    up: OneWay<Packet>,
    down: OneWay<Publish>,
    filters: Vec<String>,
    will: Option<Publish>,
    /// When it last worked both ways, which the real client learns from its pings.
    answered_at: u64,
}

impl ModelBroker {
    pub fn connect(&mut self, will: Option<Publish>, world: &mut Simulation) -> Option<u64> {
        if world.time < self.down_until || world.is_stormy() && world.rng.u8(..4) == 0 {
            return None;
        }
        let delay_ms = world.rng.choice([0, 0, 20, 150]).unwrap();
        let (up, down, answered_at) = (OneWay::new(delay_ms), OneWay::new(delay_ms), world.time);
        self.last_id += 1;
        self.connections.insert(
            self.last_id,
            BrokerConnection { up, down, filters: Vec::new(), will, answered_at },
        );
        Some(self.last_id)
    }

    pub fn send(&mut self, id: Option<u64>, packet: Packet, time: u64) {
        if let Some(connection) = id.and_then(|id| self.connections.get_mut(&id)) {
            connection.up.send(packet, time);
        }
    }

    /// Returns `None` once the connection has ended.
    pub fn receive(&mut self, id: u64, time: u64) -> Option<Vec<Publish>> {
        let connection = self.connections.get_mut(&id)?;
        Some(std::iter::from_fn(|| connection.down.receive(time)).collect())
    }

    /// The will can come after its runner is back, as it does when a link was half open.
    pub fn disconnect(&mut self, id: u64, world: &mut Simulation) {
        let will = self.connections.remove(&id).and_then(|connection| connection.will);
        self.held
            .extend(will.map(|will| (world.time + world.rng.choice([0, 15_000]).unwrap(), will)));
    }

    pub fn is_empty(&self, time: u64) -> bool {
        self.held.is_empty() && self.connections.values().all(|it| it.up.flows(time))
    }

    pub fn turn(&mut self, world: &mut Simulation) {
        if world.fault_occurs(40_000) {
            let down_until = world.time + world.rng.u64(..3_000);
            *self = Self { down_until, last_id: self.last_id, ..Self::default() };
            world.witness.count("broker restart");
        }
        let (mut published, mut ended) = (Vec::new(), Vec::new());
        for (&id, connection) in &mut self.connections {
            connection.up.misbehave(world);
            connection.down.misbehave(world);
            if connection.up.flows(world.time) && connection.down.flows(world.time) {
                connection.answered_at = world.time;
            }
            if world.fault_occurs(30_000) || world.time > connection.answered_at + 10_000 {
                ended.push(id);
            }
            while let Some(packet) = connection.up.receive(world.time) {
                match packet {
                    Packet::Publish(message) => published.push(message),
                    Packet::Subscribe(subscribe) => {
                        let filter = &subscribe.filters[0].path;
                        let kept =
                            self.retained.values().filter(|it| rumqttc::matches(&it.topic, filter));
                        kept.for_each(|message| connection.down.send(message.clone(), world.time));
                        connection.filters.push(filter.clone());
                    }
                    other => panic!("{other:?}"),
                }
            }
        }
        ended.into_iter().for_each(|id| self.disconnect(id, world));
        published.retain(|message| !message.topic.contains("/operator/probe"));
        for (_, message) in Vec::from_iter(self.held.extract_if(.., |(due, _)| *due <= world.time))
        {
            self.pass_on(message, world.time);
        }
        for mut message in published {
            let later = world.time + world.rng.u64(..8_000);
            match if world.is_stormy() { world.rng.u8(..100) } else { u8::MAX } {
                0 => {
                    world.witness.count("message dropped");
                    continue;
                }
                1 => {
                    self.held.push((later, message));
                    continue;
                }
                2..5 => self.held.push((later, message.clone())),
                5..8 => message.retain = true,
                _ => {}
            }
            self.pass_on(message, world.time);
        }
    }

    fn pass_on(&mut self, message: Publish, time: u64) {
        for connection in self.connections.values_mut() {
            if connection.filters.iter().any(|filter| rumqttc::matches(&message.topic, filter)) {
                connection.down.send(Publish { retain: false, ..message.clone() }, time);
            }
        }
        if message.retain {
            self.retained.insert(message.topic.clone(), message);
        }
    }
}
