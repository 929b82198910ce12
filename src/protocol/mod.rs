//! The wire types and limits of protocol version 1. No I/O.

mod abridge;
mod activity;
mod agent_activity;
mod answer;
mod approval;
mod command;
mod decode;
mod event;
mod floor_map;
mod inbox;
pub mod json;
pub mod lenient;
pub mod limits;
mod mission;
mod movement;
mod objective;
mod operator;
mod params;
mod picture;
mod robot;
pub mod rpc;

pub use activity::*;
pub use agent_activity::*;
pub use answer::*;
pub use approval::*;
pub use command::*;
pub use event::*;
pub use floor_map::*;
pub use inbox::*;
pub use json::Json;
pub use mission::*;
pub use movement::*;
pub use objective::*;
pub use operator::*;
pub use params::Params;
pub use picture::*;
pub use robot::*;

pub const SUBPROTOCOL: &str = "reins.v1";

/// Milliseconds since the epoch on the runner's clock, which can jump.
pub type Millis = i64;

/// A string for short ids that are stored in great numbers. Up to 23 bytes need no allocation.
pub type Name = smol_str::SmolStr;

/// Makes an id such as `mn_4f1c09a2b7d3`. It has 48 random bits, yet is short enough to read aloud.
pub fn new_id(prefix: &str) -> String {
    // Tests use the seeded generator, because ids affect ordering and each run must be repeatable.
    let random = if cfg!(test) { fastrand::u128(..) } else { uuid::Uuid::new_v4().as_u128() };
    format!("{prefix}_{:012x}", random >> 80)
}

#[cfg(test)]
mod schema;
#[cfg(test)]
mod tests;
