//! The ROS messages that the robot link reads and writes, as rosbridge's JSON or DDS's CDR. CDR
//! identifies fields by position, so each type has ROS's fields in order, up to the last one used.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer, Serialize, de::Error};

use super::driver::{self, DriverEvent, GoalId, GoalStatus};
use crate::protocol::{FloorMap, limits};

const NANOSECONDS: i64 = 1_000_000_000;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Time {
    sec: i32,
    nanosec: u32,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Header {
    stamp: Time,
    frame_id: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Vector {
    x: f64,
    y: f64,
    z: f64,
}

impl Vector {
    fn length(&self) -> f64 {
        self.x.hypot(self.y).hypot(self.z)
    }
}

/// `geometry_msgs/Twist`. Its default is the zero velocity.
#[derive(Default, Serialize, Deserialize)]
pub struct Twist {
    linear: Vector,
    angular: Vector,
}

#[derive(Serialize)]
pub struct TwistStamped {
    header: Header,
    twist: Twist,
}

impl TwistStamped {
    pub fn zero(stamp_ns: i64) -> Self {
        let (sec, nanosec) = (stamp_ns.div_euclid(NANOSECONDS), stamp_ns.rem_euclid(NANOSECONDS));
        let stamp = Time { sec: sec as i32, nanosec: nanosec as u32 };
        Self { header: Header { stamp, frame_id: String::new() }, twist: Twist::default() }
    }
}

/// `std_msgs/String`.
#[derive(Serialize)]
pub struct StringMessage {
    pub data: String,
}

#[derive(Deserialize)]
struct Quaternion {
    x: f64,
    y: f64,
    z: f64,
    w: f64,
}

impl Quaternion {
    fn heading(&self) -> f64 {
        let Self { x, y, z, w } = self;
        (2.0 * (w * z + x * y)).atan2(1.0 - 2.0 * (y * y + z * z))
    }
}

#[derive(Deserialize)]
struct PoseMessage {
    position: Vector,
    orientation: Quaternion,
}

/// 36 numbers that reins does not use. In CDR they must be read to reach the fields after them.
#[derive(Default)]
struct Covariance;

impl<'de> Deserialize<'de> for Covariance {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match input.is_human_readable() {
            true => serde::de::IgnoredAny::deserialize(input).map(|_| Self),
            false => <[[f64; 6]; 6]>::deserialize(input).map(|_| Self),
        }
    }
}

#[derive(Deserialize)]
struct PoseWithCovariance {
    pose: PoseMessage,
    #[serde(default, rename = "covariance")]
    _covariance: Covariance,
}

#[derive(Deserialize)]
struct TwistWithCovariance {
    twist: Twist,
}

/// `nav_msgs/OdometryMessage`.
#[derive(Deserialize)]
pub struct OdometryMessage {
    #[serde(default)]
    header: Header,
    #[serde(default, rename = "child_frame_id")]
    _child_frame_id: String,
    pose: PoseWithCovariance,
    twist: TwistWithCovariance,
}

impl From<OdometryMessage> for DriverEvent {
    fn from(OdometryMessage { header, pose, twist, .. }: OdometryMessage) -> Self {
        let PoseMessage { position, orientation } = pose.pose;
        Self::Odometry(driver::Odometry {
            stamp_ns: i64::from(header.stamp.sec) * NANOSECONDS + i64::from(header.stamp.nanosec),
            frame: header.frame_id,
            x: position.x,
            y: position.y,
            heading: orientation.heading(),
            linear: twist.twist.linear.length(),
            angular: twist.twist.angular.length(),
        })
    }
}

/// A float that may be NaN, which rosbridge writes as `null`.
#[derive(Default)]
struct Measure(f32);

impl<'de> Deserialize<'de> for Measure {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match input.is_human_readable() {
            true => Option::deserialize(input).map(|it| Self(it.unwrap_or(f32::NAN))),
            false => f32::deserialize(input).map(Self),
        }
    }
}

/// `sensor_msgs/BatteryState`.
#[derive(Deserialize)]
pub struct BatteryState {
    #[serde(default, rename = "header")]
    _header: Header,
    /// Voltage, temperature, current, charge, capacity and design capacity.
    #[serde(default)]
    _others: [Measure; 6],
    percentage: Measure,
}

impl From<BatteryState> for DriverEvent {
    fn from(battery: BatteryState) -> Self {
        Self::Battery(battery.percentage.0.into())
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Uuid {
    #[serde(deserialize_with = "uuid")]
    uuid: GoalId,
}

/// rosbridge writes an array of bytes as Base64.
fn uuid<'de, D: Deserializer<'de>>(input: D) -> Result<GoalId, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum JsonUuid {
        Base64(String),
        Bytes(GoalId),
    }
    if !input.is_human_readable() {
        return GoalId::deserialize(input);
    }
    match JsonUuid::deserialize(input)? {
        JsonUuid::Bytes(id) => Ok(id),
        JsonUuid::Base64(text) => {
            let bytes = BASE64_STANDARD.decode(text).map_err(Error::custom)?;
            bytes.try_into().map_err(|_| Error::custom("a goal's id is not 16 bytes"))
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
struct GoalInfo {
    goal_id: Uuid,
    #[serde(default)]
    stamp: Time,
}

/// The request of `action_msgs/CancelGoal`.
#[derive(Serialize)]
pub struct CancelGoal {
    goal_info: GoalInfo,
}

impl CancelGoal {
    /// A zero id with a zero stamp means every goal of the action.
    pub fn new(goal: Option<GoalId>) -> Self {
        let goal_id = Uuid { uuid: goal.unwrap_or_default() };
        Self { goal_info: GoalInfo { goal_id, stamp: Time::default() } }
    }
}

#[derive(Deserialize)]
struct ListedGoal {
    goal_info: GoalInfo,
    status: i8,
}

/// `action_msgs/GoalStatusArray`.
#[derive(Deserialize)]
pub struct GoalStatusArray {
    status_list: Vec<ListedGoal>,
}

impl GoalStatusArray {
    pub fn into_event(self, action: String) -> DriverEvent {
        let goals = self.status_list.into_iter().map(|goal| {
            let status = match goal.status {
                3 => GoalStatus::Cancelling,
                4 => GoalStatus::Succeeded,
                5 => GoalStatus::Cancelled,
                6 => GoalStatus::Aborted,
                // The goal is accepted, executing or unknown, so it may still be running.
                _ => GoalStatus::Running,
            };
            (goal.goal_info.goal_id.uuid, status)
        });
        DriverEvent::Goals { action, goals: goals.collect() }
    }
}

#[derive(Deserialize)]
struct MapMetaData {
    #[serde(default, rename = "map_load_time")]
    _map_load_time: Time,
    resolution: f32,
    width: u32,
    #[serde(rename = "height")]
    _height: u32,
    origin: PoseMessage,
}

/// `nav_msgs/OccupancyGrid`.
#[derive(Deserialize)]
pub struct OccupancyGrid {
    #[serde(default)]
    header: Header,
    info: MapMetaData,
    data: Vec<i8>,
}

impl OccupancyGrid {
    /// Does nothing for a grid that is unchanged or empty, or whose numbers make no sense.
    pub fn send_to(self, maps: &tokio::sync::watch::Sender<FloorMap>) {
        let MapMetaData { resolution, width, origin, .. } = self.info;
        let mut frame = self.header.frame_id;
        frame.truncate(frame.floor_char_boundary(limits::ID_BYTES));
        let (Vector { x, y, .. }, heading) = (origin.position, origin.orientation.heading());
        let (resolution, width) = (f64::from(resolution), width as usize);
        let map = FloorMap { frame, resolution, x, y, heading, width, runs: Vec::new() };
        if let Some(map) = map.with_cells(&self.data).filter(|map| *map != *maps.borrow()) {
            maps.send_replace(map);
        }
    }
}

/// Picks the map among a robot's occupancy grids. The others are costmaps, which change all the time.
pub fn choose_map<'a>(topics: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    topics.filter(|topic| topic.ends_with("/map")).min_by_key(|topic| (topic.len(), *topic))
}
