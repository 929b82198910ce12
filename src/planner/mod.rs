//! Decides which runners a command goes to, and describes its outcome and a robot's state in words.
//! The console and the headless commands share this, so that they behave alike. No I/O.

mod halt_all;
mod outcome;
mod recipients;
mod robot_state;
mod site;
mod standing;
mod targets;

pub use halt_all::{HaltAll, HaltProblem};
pub use outcome::{lacks_target, outcome, why_not_allowed};
pub use recipients::{Recipient, recipients, release_all};
pub use robot_state::{RobotCondition, alarm_words, movement_words, robot_state};
pub use site::{SiteCount, count_sites, release_sites};
pub use standing::{Standing, failures_in_a_row};
pub use targets::{TargetChoice, TargetNames, UnclearTarget};

#[cfg(test)]
mod tests;
