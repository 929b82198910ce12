//! The robot link: a runner's own connections to ROS 2 robots, which do not depend on its source.
//!
//! `machine` decides what to send and what is confirmed, with no I/O. `rosbridge` and `dds` are the
//! drivers that do the I/O, and `task` connects them to the machine.

mod dds;
pub mod driver;
mod endpoint;
pub mod machine;
mod map;
mod messages;
mod names;
mod rosbridge;
pub mod task;

pub use endpoint::Endpoint;
pub use names::{GivenName, GivenNames, RobotNames, RobotSpec, namespace};
pub use rosbridge::{BridgeSocket, dial_for_large_messages};

use crate::control::robot_link::RobotLinkInstruction;

/// Each robot has its own connection, so that one that hangs cannot delay another robot's stop.
pub const MAX_ROBOTS: usize = 256;
/// Over DDS each connection is a participant, and discovery finds only so many on one machine.
pub const MAX_DDS_ROBOTS: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct RobotLinkSettings {
    pub names: GivenNames,
    /// The source does not report its goals, so a goal that appears during a step is the step's.
    pub infers_goals: bool,
    /// The certificates to trust for `wss://`, in place of the system's.
    pub ca: Option<std::path::PathBuf>,
}

/// An input to the robot link, from `control` or from the source.
#[derive(Clone, Debug)]
pub enum RobotLinkInput {
    /// An instruction from `control`.
    Instruction(RobotLinkInstruction),
    /// The full list of robots, which replaces the previous one.
    Robots(Vec<RobotSpec>),
    /// The source is sending a goal or a velocity. It replaces any motion with the same id.
    Began { robot_ids: Vec<String>, motion: SourceMotion },
    /// The source has received that goal's result, or has sent the message that ends that velocity.
    Ended { id: u64 },
}

/// A goal or velocity that the source has sent, which keeps a robot moving until it is ended.
#[derive(Clone, Debug, PartialEq)]
pub struct SourceMotion {
    pub id: u64,
    pub kind: MotionKind,
    pub mission_id: Option<String>,
    pub by_operator: bool,
    /// An uninterruptible step is still running, so only a halt or a shutdown ends this motion.
    pub must_finish: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum MotionKind {
    /// A goal that was sent to this action.
    Goal { action: String },
    /// A velocity or other command, which ends when `ending` is published on `topic`.
    Published { topic: String, ending: driver::RosMessage },
    /// Whatever a step may have sent, for a source that does not report it.
    Inferred,
}
