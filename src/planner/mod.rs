//! Whom a command goes to, and the words for its outcome and for a robot's state. The console and
//! the headless commands both take these from here. No I/O.

mod aim;
mod halt_all;
mod outcome;
mod recipients;
mod robot_state;

pub use aim::{Aimed, Names, Question};
pub use halt_all::{Gap, HaltAll};
pub use outcome::{is_no_news, obstacle, outcome};
pub use recipients::{Recipient, recipients, release_all};
pub use robot_state::{Condition, alarm_words, movement_words, robot_state};

#[cfg(test)]
mod tests;
