//! Keeps a robot's latest odometry and battery readings, and decides whether it is moving.

use std::f64::consts::{PI, TAU};

use crate::{
    clock::Now,
    protocol::{Battery, Movement, Pose, Speed, Telemetry, limits, rounded},
    ros::driver::Odometry,
};

/// Odometry that may be older than this is ignored. The limit allows for odometry at 1 Hz.
pub const MAX_READING_AGE_MS: u64 = 2_000;
/// A linear velocity below this, in m/s, counts as noise.
const STILL_LINEAR: f64 = 0.01;
/// An angular velocity below this, in rad/s, counts as noise.
const STILL_ANGULAR: f64 = 0.02;
/// Some odometry always reports zero velocity, so a pose change this large also counts as movement.
const STILL_METRES: f64 = 0.02;
const STILL_RADIANS: f64 = 0.03;
/// The robot counts as moving for this long after such a pose change.
const POSE_MOVES_FOR_MS: u64 = 1_000;
const REPORT_EVERY_MS: u64 = 200;

#[derive(Debug)]
struct LastOdometry {
    stamp_ns: i64,
    received_ms: u64,
    /// The robot sent the reading no earlier than this.
    earliest_ms: u64,
    is_moving: bool,
}

#[derive(Debug, Default)]
pub struct Sensors {
    reading: Option<LastOdometry>,
    /// The pose from which changes are measured while the velocity is zero, and when it arrived.
    anchor: Option<(Odometry, u64)>,
    drifted_ms: Option<u64>,
    /// When the last reading that showed movement arrived.
    pub moved_ms: Option<u64>,
    /// When the current unbroken series of still readings began.
    still_since_ms: Option<u64>,
    telemetry: Telemetry,
    /// When the telemetry is next due to be reported, if it has changed.
    report_ms: Option<u64>,
    reported_ms: u64,
}

impl Sensors {
    /// Records a reading. Returns false if it has numbers that are not finite.
    pub fn odometry(&mut self, odometry: Odometry, earliest_ms: u64, now: Now) -> bool {
        let Odometry { stamp_ns, x, y, heading, linear, angular, .. } = odometry;
        if ![x, y, heading, linear, angular].iter().all(|number| rounded(*number).is_finite()) {
            (self.reading, self.still_since_ms) = (None, None);
            return false;
        }
        let frame = &odometry.frame[..odometry.frame.floor_char_boundary(limits::ID_BYTES)];
        let (frame, at) = ((!frame.is_empty()).then(|| frame.into()), now.wall_ms);
        let pose = Pose { x: rounded(x), y: rounded(y), heading: rounded(heading), frame, at };
        let speed = Speed { linear: rounded(linear), angular: rounded(angular), at };
        (self.telemetry.pose, self.telemetry.speed) = (Some(pose), Some(speed));

        let (before, now) = (self.movement(now.mono_ms), now.mono_ms);
        let has_velocity = linear >= STILL_LINEAR || angular >= STILL_ANGULAR;
        self.follow_pose((!has_velocity).then_some(odometry), now);
        let is_moving =
            has_velocity || self.drifted_ms.is_some_and(|at| now < at + POSE_MOVES_FOR_MS);
        self.reading = Some(LastOdometry { stamp_ns, received_ms: now, earliest_ms, is_moving });
        let is_change = self.movement(now) != before;
        self.moved_ms = is_moving.then_some(now).or(self.moved_ms);
        let run = self.still_since_ms.filter(|_| !is_change).or(Some(now));
        self.still_since_ms = run.filter(|_| !is_moving);
        self.report_ms = Some(if is_change { now } else { self.reported_ms + REPORT_EVERY_MS });
        true
    }

    /// Detects movement from the pose. `at_rest` is the new reading if its velocity is zero.
    fn follow_pose(&mut self, at_rest: Option<Odometry>, now: u64) {
        let Some(new) = at_rest else { return self.anchor = None };
        let Some((old, since_ms)) = &self.anchor else { return self.anchor = Some((new, now)) };
        let turn = (new.heading - old.heading + PI).rem_euclid(TAU) - PI;
        let has_moved =
            (new.x - old.x).hypot(new.y - old.y) >= STILL_METRES || turn.abs() >= STILL_RADIANS;
        self.drifted_ms = has_moved.then_some(now).or(self.drifted_ms);
        // The anchor is renewed regularly, so that slow drift never adds up to movement.
        if has_moved || now >= since_ms + POSE_MOVES_FOR_MS {
            self.anchor = Some((new, now));
        }
    }

    pub fn battery(&mut self, charge: f64, now: Now) {
        // The standard says 0 to 1, but many drivers send a percentage.
        let percent = if charge <= 1.0 { charge * 100.0 } else { charge };
        if (0.0..=100.0).contains(&percent) {
            let percent = (percent * 10.0).round() / 10.0;
            self.telemetry.battery = Some(Battery { percent, at: now.wall_ms });
            self.report_ms.get_or_insert(self.reported_ms + REPORT_EVERY_MS);
        }
    }

    /// Whether the robot is moving, judged by odometry alone.
    pub fn movement(&self, now: u64) -> Movement {
        match self.reading.as_ref().filter(|_| self.expiry_ms().is_some_and(|expiry| now < expiry))
        {
            Some(LastOdometry { is_moving: true, .. }) => Movement::Moving,
            Some(_) => Movement::Still,
            None => Movement::Unknown,
        }
    }

    /// When the last reading becomes too old to trust.
    pub fn expiry_ms(&self) -> Option<u64> {
        self.reading.as_ref().map(|reading| reading.earliest_ms + MAX_READING_AGE_MS)
    }

    pub fn received_ms(&self) -> Option<u64> {
        self.reading.as_ref().map(|reading| reading.received_ms)
    }

    /// How long the robot had been still at its last reading, ignoring time before `from_ms`.
    pub fn still_for_ms(&self, from_ms: u64, now: u64) -> Option<u64> {
        let since = self.still_since_ms.filter(|_| self.movement(now) == Movement::Still)?;
        self.received_ms()?.checked_sub(since.max(from_ms))
    }

    /// Estimates the robot's clock, which may be far from this machine's, as in a simulation.
    pub fn robot_time_ns(&self, now: Now) -> i64 {
        match self.reading.as_ref().filter(|reading| reading.stamp_ns > 0) {
            Some(reading) => {
                reading.stamp_ns + (now.mono_ms - reading.received_ms) as i64 * 1_000_000
            }
            None => now.wall_ms.saturating_mul(1_000_000),
        }
    }

    pub fn report_due_ms(&self) -> Option<u64> {
        self.report_ms
    }

    pub fn take_report(&mut self, now: u64) -> Option<Telemetry> {
        self.report_ms.take_if(|due| *due <= now)?;
        self.reported_ms = now;
        Some(self.telemetry.clone())
    }
}
