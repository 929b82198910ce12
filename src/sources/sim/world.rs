//! The simulated warehouse floor, the objects on it, and the state of each robot.

use std::collections::{HashMap, VecDeque};

use fastrand::Rng;

pub use crate::policy::Point;
use crate::{
    clock::Now,
    protocol::{Battery, Pose, Speed, Telemetry, rounded},
};

/// The far corner of the floor, in metres from the dock at (0, 0).
pub const FLOOR: Point = Point { x: 12.0, y: 8.0 };
pub const DOCK: Point = Point { x: 0.0, y: 0.0 };
pub const BENCH: Point = Point { x: 2.0, y: 5.0 };
pub const SHELF: Point = Point { x: 4.0, y: 1.0 };
pub const RACK: Point = Point { x: 9.0, y: 6.0 };
/// The objects that never run out, and where they are.
const STOCK: [(&str, Point); 7] = [
    ("box", SHELF),
    ("glass", SHELF),
    ("can", SHELF),
    ("bottle", RACK),
    ("box", BENCH),
    ("glass", BENCH),
    ("can", BENCH),
];
/// Beyond these limits, the oldest object on the floor or on a robot disappears.
const MAX_LOOSE: usize = 256;
const MAX_CARRIED: usize = 8;
pub const PERCENT_PER_METRE: f64 = 0.4;
pub const CRUISING_M_PER_S: f64 = 1.5;
pub const VELOCITY_NAME: &str = "cmd_vel";

pub fn within_walls(place: Point) -> Point {
    Point { x: place.x.clamp(0.0, FLOOR.x), y: place.y.clamp(0.0, FLOOR.y) }
}

pub fn is_arm(robot_id: &str) -> bool {
    robot_id.split(|c: char| !c.is_alphabetic()).any(|word| word == "arm")
}

pub struct Velocity {
    pub linear: f64,
    pub angular: f64,
    pub since_ms: u64,
    pub mission_id: String,
}

/// A drive in a straight line.
#[derive(Clone, Copy)]
pub struct Trip {
    pub to: Point,
    pub speed: f64,
    pub since_ms: u64,
}

pub struct SimRobot {
    pub at: Point,
    heading: f64,
    pub battery: f64,
    pub carrying: VecDeque<String>,
    /// The goal that the robot is working on. It accepts only one at a time.
    pub goal: Option<String>,
    pub velocity: Option<Velocity>,
    pub trip: Option<Trip>,
    /// The last grasp slipped, so the next one will succeed.
    pub has_slipped: bool,
    /// Each robot has its own generator, so that its faults do not depend on other robots.
    rng: Rng,
    fault_rate: f64,
}

impl SimRobot {
    pub fn is_unlucky(&mut self) -> bool {
        self.rng.f64() < self.fault_rate
    }

    pub fn move_to(&mut self, point: Point) {
        self.battery = (self.battery - self.at.distance(point) * PERCENT_PER_METRE).max(0.0);
        self.at = point;
    }

    /// Moves the robot as far as its trip or its velocity has taken it by `now_ms`.
    pub fn advance(&mut self, now_ms: u64) {
        if let Some(Trip { to, speed, since_ms }) = self.trip.filter(|trip| trip.to != self.at) {
            let metres = speed * now_ms.saturating_sub(since_ms) as f64 / 1_000.0;
            self.heading = (to.y - self.at.y).atan2(to.x - self.at.x);
            self.trip = Some(Trip { to, speed, since_ms: now_ms });
            self.move_to(self.at.towards(to, (metres / self.at.distance(to)).min(1.0)));
        }
        let Some(velocity) = &mut self.velocity else { return };
        let since_ms = std::mem::replace(&mut velocity.since_ms, now_ms);
        let seconds = now_ms.saturating_sub(since_ms) as f64 / 1_000.0;
        let half_turn = velocity.angular * seconds / 2.0;
        // The robot drove along an arc, so it moves by that arc's chord.
        let bend = if half_turn == 0.0 { 1.0 } else { half_turn.sin() / half_turn };
        let chord = velocity.linear * seconds * bend;
        let (sin, cos) = (self.heading + half_turn).sin_cos();
        self.heading += 2.0 * half_turn;
        let end = Point { x: self.at.x + chord * cos, y: self.at.y + chord * sin };
        self.move_to(within_walls(end));
    }

    pub fn telemetry(&self, Now { wall_ms: at, .. }: Now) -> Telemetry {
        let velocity = self.velocity.as_ref().map(|it| (it.linear.abs(), it.angular.abs()));
        let (linear, angular) =
            self.trip.map(|trip| (trip.speed, 0.0)).or(velocity).unwrap_or_default();
        let (x, y) = (rounded(self.at.x), rounded(self.at.y));
        let heading = rounded(self.heading.sin().atan2(self.heading.cos()));
        Telemetry {
            pose: Some(Pose { x, y, heading, frame: None, at }),
            speed: Some(Speed { linear: rounded(linear), angular: rounded(angular), at }),
            battery: Some(Battery { percent: self.battery.round(), at }),
        }
    }

    pub fn motion_names(&self) -> Vec<String> {
        self.goal
            .iter()
            .cloned()
            .chain(self.velocity.as_ref().map(|_| VELOCITY_NAME.into()))
            .collect()
    }

    pub fn stow(&mut self, object: &str) {
        if self.carrying.len() == MAX_CARRIED {
            self.carrying.pop_front();
        }
        self.carrying.push_back(object.into());
    }
}

pub struct World {
    pub robots: HashMap<String, SimRobot>,
    /// The speed of a drive that names none.
    pub cruising_speed: f64,
    /// The objects that robots have put down.
    loose: VecDeque<(String, Point)>,
}

impl World {
    pub fn new(robot_ids: &[String], seed: u64, fault_rate: f64) -> Self {
        let mut seeds = Rng::with_seed(seed);
        let robots = robot_ids.iter().map(|id| {
            let robot = SimRobot {
                at: if is_arm(id) { BENCH } else { DOCK },
                heading: 0.0,
                battery: f64::from(seeds.u8(70..=100)),
                carrying: VecDeque::new(),
                goal: None,
                velocity: None,
                trip: None,
                has_slipped: false,
                rng: seeds.fork(),
                fault_rate,
            };
            (id.clone(), robot)
        });
        Self { robots: robots.collect(), cruising_speed: CRUISING_M_PER_S, loose: VecDeque::new() }
    }

    pub fn nearest(&self, object: &str, from: Point) -> Option<Point> {
        let loose = self.loose.iter().map(|(name, at)| (name.as_str(), *at));
        let places = loose.chain(STOCK).filter(|&(name, _)| name == object).map(|(_, at)| at);
        places.min_by(|a, b| a.distance(from).total_cmp(&b.distance(from)))
    }

    pub fn take(&mut self, object: &str, at: Point) {
        let place = self.loose.iter().position(|(name, lies)| name == object && *lies == at);
        place.and_then(|place| self.loose.remove(place));
    }

    pub fn put(&mut self, object: String, at: Point) {
        if self.loose.len() == MAX_LOOSE {
            self.loose.pop_front();
        }
        self.loose.push_back((object, at));
    }
}
