//! Simulated robots on a warehouse floor, run by the real engine.

mod agent;
mod assistant;
pub mod demo;
mod scenery;
mod skills;
mod stocktake;
mod world;

use std::sync::Arc;

use agent::TimedMission;
use skills::Simulator;

use super::engine_source::{EngineSource, Motion};
use crate::{
    clock::Now,
    engine::Registry,
    protocol::{Movement, Robot},
};

pub const DEFAULT_FAULT_RATE: f64 = 0.08;

pub struct SimSettings {
    /// The robots' ids. One with the word `arm` is a fixed arm. The first is the default robot.
    pub robots: Vec<String>,
    pub seed: u64,
    /// The fraction of drives and grasps that fail at random.
    pub fault_rate: f64,
    /// The missions that the agent starts. Other robots get random chores, unless `idle` is set.
    pub scheduled: Vec<TimedMission>,
    pub idle: bool,
}

/// Generates the ids `amr-1`, `amr-2`, `arm-1`, `amr-3` and so on.
pub fn robot_names(count: usize) -> Vec<String> {
    let name = |n: usize| match n % 3 {
        0 => format!("arm-{}", n / 3),
        _ => format!("amr-{}", n - n / 3),
    };
    (1..=count).map(name).collect()
}

pub fn source(options: SimSettings) -> EngineSource<Simulator> {
    let mut registry = Registry::default();
    for capability in skills::capabilities() {
        let tool = capability.id.clone();
        registry.add(capability, skills::Skill(tool));
    }
    let world = world::World::new(&options.robots, options.seed, options.fault_rate);
    let robots = options.robots.iter().enumerate().map(|(index, id)| Robot {
        robot_id: id.clone(),
        kind: Some(if world::is_arm(id) { "arm" } else { "amr" }.into()),
        default: index == 0,
        transport: Some("sim".into()),
        movement: Some(Movement::Still),
        telemetry: world.robots.get(id).map(|robot| robot.telemetry(Now::read()).into()),
        ..Robot::default()
    });
    let (robots, motion) = (robots.collect(), Arc::<Motion>::default());
    EngineSource {
        driver: Simulator::new(world, motion.clone()),
        registry,
        robots,
        motion,
        agent: agent::ChoreAgent::new(options).map(|agent| Box::new(agent) as _),
    }
}
