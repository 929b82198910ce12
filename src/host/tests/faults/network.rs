//! Connections that keep their order, as TCP does, and fail in every other way.

use std::collections::{BTreeMap, VecDeque};

use super::{Simulation, broker::ModelBroker};

#[derive(Default)]
pub struct Network {
    pub wires: BTreeMap<u64, ModelConnection>,
    pub is_runner_up: bool,
    /// Only some seeds have a site.
    pub broker: Option<ModelBroker>,
    last_id: u64,
}

pub struct ModelConnection {
    pub up: OneWay<String>,
    pub down: OneWay<String>,
    pub is_accepted: bool,
    /// The console has closed its end. What it had already sent may still arrive.
    pub is_abandoned: bool,
    /// The connection was reset, and both ends know it.
    pub is_reset: bool,
}

pub struct OneWay<T> {
    frames: VecDeque<(u64, T)>,
    delay_ms: u64,
    stalled_until: u64,
    /// Nothing arrives any more, and neither end knows it.
    is_dead: bool,
}

impl<T> OneWay<T> {
    pub fn new(delay_ms: u64) -> Self {
        Self { frames: VecDeque::new(), delay_ms, stalled_until: 0, is_dead: false }
    }

    pub fn has_room(&self) -> bool {
        self.frames.len() < 16
    }

    pub fn send(&mut self, frame: T, time: u64) {
        self.frames.push_back((time + self.delay_ms, frame));
    }

    pub fn flows(&self, time: u64) -> bool {
        !self.is_dead && time >= self.stalled_until
    }

    pub fn receive(&mut self, time: u64) -> Option<T> {
        let flows = self.flows(time);
        self.frames.pop_front_if(|(due, _)| flows && *due <= time).map(|(_, frame)| frame)
    }

    pub fn misbehave(&mut self, world: &mut Simulation) {
        self.is_dead |= world.fault_occurs(70_000);
        if world.fault_occurs(20_000) {
            self.stalled_until = world.time + world.rng.u64(..12_000);
        }
    }

    pub fn is_spent(&self) -> bool {
        self.is_dead || self.frames.is_empty()
    }
}

impl Network {
    pub fn dial(&mut self, world: &mut Simulation) -> Option<u64> {
        if !self.is_runner_up || world.is_stormy() && world.rng.u8(..4) == 0 {
            return None;
        }
        let delay_ms = world.rng.choice([0, 0, 20, 150, 600]).unwrap();
        let (up, down) = (OneWay::new(delay_ms), OneWay::new(delay_ms));
        self.last_id += 1;
        let wire =
            ModelConnection { up, down, is_accepted: false, is_abandoned: false, is_reset: false };
        self.wires.insert(self.last_id, wire);
        Some(self.last_id)
    }

    pub fn misbehave(&mut self, world: &mut Simulation) {
        self.broker.iter_mut().for_each(|broker| broker.turn(world));
        for wire in self.wires.values_mut() {
            wire.is_reset |= world.fault_occurs(12_000);
            wire.up.misbehave(world);
            wire.down.misbehave(world);
        }
    }

    /// A process that is killed resets its connections. A machine that loses power tells nobody.
    pub fn lose_runner(&mut self, silently: bool) {
        self.is_runner_up = false;
        for wire in self.wires.values_mut() {
            (wire.up.is_dead, wire.is_accepted) = (true, true);
            wire.is_reset |= !silently;
        }
    }

    /// True if no command can still be on its way.
    pub fn is_empty(&self, time: u64) -> bool {
        self.wires.values().all(|wire| wire.up.is_dead || time >= wire.up.stalled_until)
            && self.broker.as_ref().is_none_or(|broker| broker.is_empty(time))
    }
}
