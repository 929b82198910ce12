//! The commands and events between the state machine and the driver of one robot's connection.

pub type GoalId = [u8; 16];

#[derive(Clone, Debug, PartialEq)]
pub enum DriverCommand {
    /// Open a new connection. Any old one is closed, and no more events come from it.
    Connect,
    /// Close the connection for good.
    Disconnect,
    /// Answer with [`DriverEvent::ProbeAnswered`] once all earlier commands have gone out. Every
    /// event after that answer must have been sent by the robot after the probe.
    Probe(u64),
    /// Answer with [`DriverEvent::Actions`], if the transport can list actions.
    ListActions,
    /// Subscribe to odometry. Sending this again changes the period.
    WatchOdometry { topic: String, period_ms: u64 },
    /// Subscribe to the battery's state.
    WatchBattery { topic: String },
    /// Subscribe to an action's status. Sending this again asks for the latest status again.
    WatchGoals { action: String },
    /// Prepare a publisher, so that a later stop on this topic goes out without delay.
    Advertise { topic: String },
    /// Cancel one goal or, if `goal` is `None`, every goal of the action.
    Cancel { action: String, goal: Option<GoalId> },
    /// `stamp_ns` is on the robot's clock, as a controller drops a stamped velocity that looks old.
    Publish { topic: String, message: RosMessage, stamp_ns: i64 },
}

#[derive(Clone, Debug, PartialEq)]
pub enum RosMessage {
    /// A zero `TwistStamped` or `Twist`. With `None`, the driver uses the type that the topic has.
    Zero { is_stamped: Option<bool> },
    /// A `std_msgs/String`.
    Text(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum DriverEvent {
    /// The connection is open.
    Connected,
    /// The connection failed or ended, for the reason given.
    Lost(String),
    /// The answer to the [`DriverCommand::Probe`] with this number.
    ProbeAnswered(u64),
    /// The names of all actions that the connection can see, including other robots'.
    Actions(Vec<String>),
    /// A reading from the robot's odometry topic.
    Odometry(Odometry),
    /// The battery's charge as the robot sent it, which the standard says is from 0 to 1.
    Battery(f64),
    /// An action's status: every goal that its server lists.
    Goals { action: String, goals: Vec<(GoalId, GoalStatus)> },
    /// If `is_served` is false the cancel call failed, usually because there is no such action.
    CancelAnswered { action: String, is_served: bool },
    /// The robot has an occupancy grid on this topic.
    MapFound(String),
    /// A message could not be read. The connection stays open.
    Unreadable(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Odometry {
    pub stamp_ns: i64,
    pub frame: String,
    pub x: f64,
    pub y: f64,
    pub heading: f64,
    /// The magnitude of the linear velocity, in m/s.
    pub linear: f64,
    /// The magnitude of the angular velocity, in rad/s.
    pub angular: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GoalStatus {
    Running,
    Cancelling,
    Succeeded,
    Cancelled,
    Aborted,
}

impl GoalStatus {
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::Cancelling)
    }
}
