//! The robot link: a runner's own connections to ROS 2 robots, beside its source and never through it.
//!
//! `machine` decides what to send and what is confirmed, with no I/O. `rosbridge` and `dds` are the
//! drivers under it, and `task` joins them.

mod dds;
pub mod driver;
mod endpoint;
pub mod machine;
mod messages;
mod names;
mod rosbridge;
pub mod task;

pub use endpoint::Endpoint;
pub use names::{GivenName, GivenNames, RobotSpec, namespace};

use crate::control::robot_link::RobotLinkInstruction;

/// Each robot has a connection of its own, so that one that hangs holds up no other's stop.
pub const MAX_ROBOTS: usize = 256;
/// Over DDS that connection is a participant, and one machine can find only so many of those.
pub const MAX_DDS_ROBOTS: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct RobotLinkSettings {
    pub names: GivenNames,
    /// The source does not say what it sends. A goal that appears during a step is taken for that step's.
    pub infers_goals: bool,
    /// The certificates to trust for `wss://`, in place of the system's.
    pub ca: Option<std::path::PathBuf>,
}

/// What the link is told: by the rules of control, or by the source.
#[derive(Clone, Debug)]
pub enum RobotLinkInput {
    Instruction(RobotLinkInstruction),
    /// Every robot.
    Robots(Vec<RobotSpec>),
    /// The source is sending this. It replaces what had the same id.
    Began {
        robot_ids: Vec<String>,
        motion: SourceMotion,
    },
    /// The source has had that goal's result, or has sent what ends that velocity.
    Ended {
        id: u64,
    },
}

/// A goal or a velocity of the source's, which outlives the message that started it.
#[derive(Clone, Debug, PartialEq)]
pub struct SourceMotion {
    pub id: u64,
    pub kind: MotionKind,
    pub mission_id: Option<String>,
    pub by_operator: bool,
    /// Its step is uninterruptible, and is still running.
    pub must_finish: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum MotionKind {
    Goal {
        action: String,
    },
    /// Publishing `ending` on `topic` ends it.
    Published {
        topic: String,
        ending: driver::RosMessage,
    },
    /// Whatever a step did, for a source that does not say.
    Inferred,
}
