//! What simulated robots can do. Each step's length and outputs follow from its inputs.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use color_eyre::eyre::{OptionExt, Result, WrapErr, bail, eyre};
use serde::Deserialize;
use serde_json::{Value, json};

use super::world::{
    CRUISING_M_PER_S, DOCK, FLOOR, PERCENT_PER_METRE, Point, SimRobot, Trip, VELOCITY_NAME,
    Velocity, World, is_arm, within_walls,
};
use crate::{
    clock::Now,
    control::source::StopScope,
    engine::{CapabilityBinding, JsonObject, StepCall, StepFault, ToolReply},
    policy::{Policy, ToolKind},
    protocol::{Capability, Telemetry},
    sources::engine_source::{Driver, Motion},
};

const REACH_M: f64 = 1.5;
const MAX_SPEED: f64 = 100.0;
const CHARGE_PERCENT_PER_S: f64 = 8.0;

pub fn capabilities() -> Vec<Capability> {
    serde_json::from_str(include_str!("capabilities.json")).unwrap_or_default()
}

pub struct Skill(pub String);

impl CapabilityBinding for Skill {
    fn tool(&self) -> &str {
        &self.0
    }

    fn kind(&self, inputs: &JsonObject) -> ToolKind {
        let is_zero = |name| number(inputs, name, Some(0.0)).ok() == Some(0.0);
        match self.0.as_str() {
            "drive_base" if is_zero("linear_x") && is_zero("angular_z") => ToolKind::Stops,
            "find_object" | "wait" => ToolKind::Reads,
            _ => ToolKind::Acts,
        }
    }

    fn velocity(&self, capability: &str) -> Option<String> {
        (capability == "drive_base").then(|| VELOCITY_NAME.into())
    }
}

/// Reads an input and checks its type, since a template can produce any type despite the lint.
fn input<'a, T: Deserialize<'a>>(args: &'a JsonObject, name: &str, or: Option<T>) -> Result<T> {
    match args.get(name).filter(|value| !value.is_null()) {
        Some(value) => T::deserialize(value).wrap_err_with(|| format!("`{name}`")),
        None => or.ok_or_else(|| eyre!("`{name}` is missing")),
    }
}

fn number(args: &JsonObject, name: &str, or: Option<f64>) -> Result<f64> {
    input(args, name, or)
}

fn rounded(number: f64) -> f64 {
    (number * 100.0).round() / 100.0
}

async fn sleep(seconds: f64) -> Result<()> {
    let span = Duration::try_from_secs_f64(seconds);
    tokio::time::sleep(span.map_err(|_| eyre!("{seconds} seconds is not a span of time"))?).await;
    Ok(())
}

pub struct Simulator {
    world: Mutex<World>,
    motion: Arc<Motion>,
}

#[derive(Clone, Copy)]
struct RobotHandle<'a> {
    simulator: &'a Simulator,
    id: &'a str,
}

/// A goal in progress. Dropping it ends the goal, and a driving robot stops where it is.
struct GoalGuard<'a>(RobotHandle<'a>);

impl Drop for GoalGuard<'_> {
    fn drop(&mut self) {
        let _ = self.0.with(|robot| (robot.goal, robot.trip) = (None, None));
    }
}

impl Simulator {
    pub fn new(world: World, motion: Arc<Motion>) -> Self {
        Self { world: Mutex::new(world), motion }
    }

    fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Driver for Simulator {
    fn floor_map(&self) -> Option<crate::protocol::FloorMap> {
        super::scenery::floor_map()
    }

    async fn dispatch(&self, call: &StepCall, id: &str) -> Result<ToolReply, StepFault> {
        let (robot, args) = (RobotHandle { simulator: self, id }, &call.args);
        let outputs = match call.tool.as_str() {
            "navigate_to" | "drive_base" | "charge"
                if is_arm(id) && call.kind != ToolKind::Stops =>
            {
                Err(eyre!("{id} is fixed to its bench"))
            }
            "navigate_to" => robot.navigate(args).await,
            "drive_base" => robot.drive(args, &call.mission_id),
            "find_object" => robot.find(args).await,
            "pick_object" => robot.pick(args).await,
            "place_object" => robot.place().await,
            "charge" => robot.charge().await,
            _ => robot.wait(args).await,
        };
        let text = outputs.map_err(|error| StepFault::Failed(format!("{error:#}")))?.to_string();
        Ok(ToolReply { text, ..ToolReply::default() })
    }

    /// A real robot's own top speed would be set to suit the policy, too.
    fn follow_policy(&self, policy: &Policy) {
        let limit = policy.max_speed().filter(|_| !policy.dry_run);
        self.world().cruising_speed = limit.map_or(CRUISING_M_PER_S, |it| it.min(CRUISING_M_PER_S));
    }

    fn telemetry(&self) -> Option<Vec<(String, Telemetry)>> {
        let (mut world, now) = (self.world(), Now::read());
        let each = world.robots.iter_mut().map(|(id, robot)| {
            robot.advance(now.mono_ms);
            (id.clone(), robot.telemetry(now))
        });
        Some(each.collect())
    }

    /// A goal ends when its call is aborted, so only a velocity needs to be stopped here.
    async fn stop(&self, id: &str, scope: &StopScope) -> Result<String> {
        let is_covered = |velocity: &mut Velocity| match scope {
            StopScope::Missions(ids) => ids.contains(&velocity.mission_id),
            StopScope::DirectCalls => false,
            _ => true,
        };
        let zeroed =
            RobotHandle { simulator: self, id }.with(|robot| robot.velocity.take_if(is_covered))?;
        let sent = zeroed.is_some() || *scope == StopScope::Halt;
        Ok(if sent { "zero sent to cmd_vel" } else { "nothing to cancel or zero" }.into())
    }
}

impl<'a> RobotHandle<'a> {
    fn with<T>(self, act: impl FnOnce(&mut SimRobot) -> T) -> Result<T> {
        let mut world = self.simulator.world();
        let robot = world.robots.get_mut(self.id);
        let robot = robot.ok_or_else(|| eyre!("there is no robot `{}`", self.id))?;
        let now = Now::read();
        robot.advance(now.mono_ms);
        let outcome = act(robot);
        self.simulator.motion.sense(self.id, robot.motion_names(), robot.telemetry(now));
        Ok(outcome)
    }

    fn begin(self, name: &str) -> Result<GoalGuard<'a>> {
        self.with(|robot| match &robot.goal {
            Some(other) => Err(eyre!("{} is busy with {other}", self.id)),
            None => Ok(robot.goal.replace(name.into())),
        })??;
        Ok(GoalGuard(self))
    }

    fn state(self) -> Result<Value> {
        self.with(|robot| {
            json!({"x": rounded(robot.at.x), "y": rounded(robot.at.y), "battery": robot.battery.round()})
        })
    }

    async fn navigate(self, args: &JsonObject) -> Result<Value> {
        let to = Point { x: number(args, "x", None)?, y: number(args, "y", None)? };
        let speed = number(args, "speed", Some(self.simulator.world().cruising_speed))?;
        if to != within_walls(to) {
            bail!("({}, {}) is off the floor of {} by {} m", to.x, to.y, FLOOR.x, FLOOR.y);
        }
        if !(0.01..=MAX_SPEED).contains(&speed) {
            bail!("`speed` must be from 0.01 to {MAX_SPEED} m/s");
        }
        let goal = self.begin("navigate_to")?;
        let (from, battery, blocked) = self.with(|robot| {
            robot.velocity = None;
            (robot.at, robot.battery, robot.is_unlucky())
        })?;
        // The robot refuses a trip that would leave too little charge to return to the dock.
        if to != DOCK && battery < (from.distance(to) + to.distance(DOCK)) * PERCENT_PER_METRE {
            bail!("battery at {battery:.0}%: charge at the dock (0, 0) first");
        }
        let end = if blocked { from.towards(to, 0.5) } else { to };
        let seconds = from.distance(end) / speed;
        self.with(|robot| {
            robot.trip = Some(Trip { to: end, speed, since_ms: Now::read().mono_ms })
        })?;
        sleep(seconds).await?;
        self.with(|robot| robot.move_to(end))?;
        drop(goal);
        if end == to { self.state() } else { Err(eyre!("path blocked")) }
    }

    fn drive(self, args: &JsonObject, mission_id: &str) -> Result<Value> {
        let speed = |name| number(args, name, Some(0.0)).map(|n| n.clamp(-MAX_SPEED, MAX_SPEED));
        let (linear, angular) = (speed("linear_x")?, speed("angular_z")?);
        let (since_ms, mission_id) = (Now::read().mono_ms, mission_id.into());
        let moves = linear != 0.0 || angular != 0.0;
        let velocity = moves.then_some(Velocity { linear, angular, since_ms, mission_id });
        self.with(|robot| robot.velocity = velocity)?;
        self.state()
    }

    async fn find(self, args: &JsonObject) -> Result<Value> {
        let target: &str = input(args, "target", None)?;
        let _goal = self.begin("find_object")?;
        let from = self.with(|robot| robot.at)?;
        let found = self.simulator.world().nearest(target, from);
        sleep(found.map_or(2.5, |at| 0.8 + at.distance(from) / 8.0)).await?;
        Ok(match found {
            Some(at) => json!({"found": true, "x": rounded(at.x), "y": rounded(at.y)}),
            None => json!({"found": false}),
        })
    }

    async fn pick(self, args: &JsonObject) -> Result<Value> {
        let object: &str = input(args, "object", None)?;
        let gentle = match input(args, "grip", Some("firm"))? {
            grip @ ("firm" | "gentle") => grip == "gentle",
            other => return Err(eyre!("`grip` is firm or gentle, not {other}")),
        };
        let _goal = self.begin("pick_object")?;
        sleep(if gentle { 2.0 } else { 1.0 }).await?;
        let from = self.with(|robot| robot.at)?;
        let nearest = self.simulator.world().nearest(object, from);
        let at = nearest.filter(|at| at.distance(from) <= REACH_M);
        let at = at.ok_or_else(|| eyre!("no {object} within reach"))?;
        if object == "glass" && !gentle {
            bail!("the glass slipped: it needs \"grip\": \"gentle\"");
        }
        self.with(|robot| {
            robot.has_slipped = !robot.has_slipped && (object == "can" || robot.is_unlucky());
            if robot.has_slipped {
                bail!("gripper slipped");
            }
            robot.stow(object);
            Ok(())
        })??;
        self.simulator.world().take(object, at);
        Ok(json!({"held": object}))
    }

    async fn place(self) -> Result<Value> {
        let _goal = self.begin("place_object")?;
        sleep(0.8).await?;
        let (object, at) = self.with(|robot| (robot.carrying.pop_back(), robot.at))?;
        let object = object.ok_or_eyre("it is carrying nothing")?;
        self.simulator.world().put(object.clone(), at);
        Ok(json!({"object": object, "x": rounded(at.x), "y": rounded(at.y)}))
    }

    async fn charge(self) -> Result<Value> {
        let (at, battery) = self.with(|robot| (robot.at, robot.battery))?;
        if at.distance(DOCK) > REACH_M {
            bail!("not at the dock (0, 0)");
        }
        sleep((100.0 - battery) / CHARGE_PERCENT_PER_S).await?;
        self.with(|robot| robot.battery = 100.0)?;
        self.state()
    }

    async fn wait(self, args: &JsonObject) -> Result<Value> {
        sleep(number(args, "seconds", None)?).await?;
        self.state()
    }
}
