//! Model robots that are slow, ignore commands or refuse cancels, and that other clients drive too.

use super::Simulation;
use crate::ros::driver::{DriverCommand, DriverEvent, GoalId, GoalStatus, Odometry};

#[derive(Default)]
pub struct ModelRobot {
    goals: Vec<ModelGoal>,
    has_velocity: bool,
    /// The robot ignores every command until this time.
    deaf_until: u64,
    /// The robot sends no odometry until this time.
    blind_until: u64,
    /// When the robot's current movement began.
    pub moving_since: Option<u64>,
    pub last_still: u64,
    /// Counts the changes of its action's status. There is no status before the first.
    pub status_changes: u64,
}

struct ModelGoal {
    id: GoalId,
    /// The source's id for the goal, if the source sent it.
    sender: Option<u64>,
    /// A cancel is lost until the goal has been accepted.
    accepted_at: u64,
    is_accepted: bool,
    ends_at: u64,
    /// How long the goal takes to obey a cancel. With `None` it refuses to.
    stops_in: Option<u64>,
    is_cancelling: bool,
}

pub fn action(robot_id: &str) -> String {
    format!("/{robot_id}/navigate_to_pose")
}

impl ModelRobot {
    pub fn send_goal(&mut self, sender: Option<u64>, world: &mut Simulation) {
        let rng = &mut world.rng;
        let accepted_at = world.time + rng.choice([0, 0, 0, 500, 2_000]).unwrap();
        self.goals.push(ModelGoal {
            id: rng.u128(1..).to_be_bytes(),
            sender,
            accepted_at,
            is_accepted: false,
            ends_at: accepted_at + rng.u64(200..9_000),
            stops_in: rng.choice([Some(0), Some(0), Some(0), Some(3_000), None]).unwrap(),
            is_cancelling: false,
        });
    }

    /// Returns the source's ids of the goals that have ended.
    pub fn turn(&mut self, world: &mut Simulation) -> Vec<u64> {
        if world.fault_occurs(25_000) {
            self.send_goal(None, world);
        }
        self.has_velocity |= world.fault_occurs(25_000);
        for until in [&mut self.deaf_until, &mut self.blind_until] {
            if world.fault_occurs(30_000) {
                *until = world.time + world.rng.u64(..7_000);
            }
        }
        for goal in
            self.goals.iter_mut().filter(|it| !it.is_accepted && it.accepted_at <= world.time)
        {
            goal.is_accepted = true;
            self.status_changes += 1;
        }
        let ended = Vec::from_iter(self.goals.extract_if(.., |goal| goal.ends_at <= world.time));
        self.status_changes += ended.len() as u64;
        self.note_movement(world.time);
        ended.into_iter().filter_map(|goal| goal.sender).collect()
    }

    fn note_movement(&mut self, time: u64) {
        if self.has_velocity || self.goals.iter().any(|goal| goal.is_accepted) {
            self.moving_since.get_or_insert(time);
        } else {
            (self.moving_since, self.last_still) = (None, time);
        }
    }

    pub fn obey(&mut self, robot_id: &str, command: &DriverCommand, time: u64) {
        match command {
            _ if time < self.deaf_until => {}
            DriverCommand::Publish { topic, .. } => {
                assert_eq!(*topic, format!("/{robot_id}/cmd_vel"));
                self.has_velocity = false;
                self.note_movement(time);
            }
            DriverCommand::Cancel { action: name, goal: id } if *name == action(robot_id) => {
                let meant =
                    |goal: &&mut ModelGoal| goal.is_accepted && id.is_none_or(|id| id == goal.id);
                for goal in self.goals.iter_mut().filter(meant).filter(|goal| !goal.is_cancelling) {
                    let Some(stops_in) = goal.stops_in else { continue };
                    (goal.is_cancelling, goal.ends_at) = (true, goal.ends_at.min(time + stops_in));
                    self.status_changes += 1;
                }
            }
            _ => {}
        }
    }

    pub fn odometry(&self, time: u64) -> Option<DriverEvent> {
        // A goal that is being cancelled does not drive the robot, although it is still active.
        let drives =
            self.has_velocity || self.goals.iter().any(|it| it.is_accepted && !it.is_cancelling);
        let linear = if drives { 0.5 } else { 0.0 };
        (time >= self.blind_until)
            .then(|| DriverEvent::Odometry(Odometry { linear, ..Odometry::default() }))
    }

    pub fn status(&self, robot_id: &str) -> DriverEvent {
        let status = |goal: &ModelGoal| {
            if goal.is_cancelling { GoalStatus::Cancelling } else { GoalStatus::Running }
        };
        let goals =
            self.goals.iter().filter(|goal| goal.is_accepted).map(|goal| (goal.id, status(goal)));
        DriverEvent::Goals { action: action(robot_id), goals: goals.collect() }
    }
}
