//! Whom a command goes to, and the words for its outcome and for a robot's state. The console and
//! the headless commands both take these from here. No I/O.

mod aim;
mod halt_all;
mod outcome;
mod recipients;
mod robot_state;

pub use aim::{TargetChoice, TargetNames, UnclearTarget};
pub use halt_all::{HaltAll, HaltProblem};
pub use outcome::{lacks_target, outcome, why_not_allowed};
pub use recipients::{Recipient, recipients, release_all};
pub use robot_state::{RobotCondition, alarm_words, movement_words, robot_state};

#[cfg(test)]
mod tests;
