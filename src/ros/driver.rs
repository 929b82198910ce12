//! What passes between the state machine and the driver of one robot's connection.

pub type GoalId = [u8; 16];

#[derive(Clone, Debug, PartialEq)]
pub enum DriverCommand {
    /// Drop the connection, if there is one, and make a new one. Nothing more is heard of the old.
    Connect,
    Disconnect,
    /// Answer with [`DriverEvent::ProbeAnswered`] once all that came before it has gone out. All that is
    /// heard after the answer is newer than the probe.
    Probe(u64),
    /// Answer with [`DriverEvent::Actions`], if they can be listed.
    ListActions,
    /// A second one changes the period.
    WatchOdometry {
        topic: String,
        period_ms: u64,
    },
    WatchBattery {
        topic: String,
    },
    /// A second one asks for the last status again.
    WatchGoals {
        action: String,
    },
    /// Get ready to publish there at once.
    Advertise {
        topic: String,
    },
    /// Without a goal, every goal of the action.
    Cancel {
        action: String,
        goal: Option<GoalId>,
    },
    /// `stamp_ns` is the robot's time, since a controller drops a stamped velocity that looks old.
    Publish {
        topic: String,
        message: RosMessage,
        stamp_ns: i64,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum RosMessage {
    /// A zero velocity: a `TwistStamped`, a `Twist`, or with `None` whichever the topic takes.
    Zero {
        is_stamped: Option<bool>,
    },
    Text(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum DriverEvent {
    Connected,
    /// The connection failed or ended, for this cause.
    Lost(String),
    ProbeAnswered(u64),
    /// Actions that exist, of any robot.
    Actions(Vec<String>),
    Odometry(Odometry),
    /// As the robot sent it: from 0 to 1, by the standard.
    Battery(f64),
    Goals {
        action: String,
        goals: Vec<(GoalId, GoalStatus)>,
    },
    /// With `is_served` false, the call failed, most often for want of such an action.
    CancelAnswered {
        action: String,
        is_served: bool,
    },
    /// A message could not be read. The connection carries on.
    Unreadable(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Odometry {
    pub stamp_ns: i64,
    pub frame: String,
    pub x: f64,
    pub y: f64,
    pub heading: f64,
    /// The magnitudes of the two velocities.
    pub linear: f64,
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
