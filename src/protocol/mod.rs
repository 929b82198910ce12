//! The wire types and limits of protocol version 1. No I/O.

mod activity;
mod command;
mod deed;
mod event;
pub mod json;
mod lenient;
pub mod limits;
mod mission;
mod objective;
mod params;
mod robot;
pub mod rpc;

pub use activity::*;
pub use command::*;
pub use deed::*;
pub use event::*;
pub use json::Json;
pub use mission::*;
pub use objective::*;
pub use params::Params;
pub use robot::*;

pub const SUBPROTOCOL: &str = "reins.v1";

/// Milliseconds since the epoch on the runner's clock, which can jump.
pub type Millis = i64;

/// A fresh id such as `mn_4f1c09a2b7d3`: short enough to read aloud, and 48 random bits.
pub fn new_id(prefix: &str) -> String {
    let random = uuid::Uuid::new_v4().simple().to_string();
    format!("{prefix}_{}", &random[..12])
}

#[cfg(test)]
mod tests;
