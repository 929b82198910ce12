//! A terminal operator console for robot missions.

mod cli;
mod clock;
mod config;
mod console;
mod control;
mod draft;
mod engine;
mod fleet;
mod home;
mod host;
mod lines;
mod link;
mod protocol;
mod recording;
#[expect(dead_code, reason = "only the writer of recordings has a caller")]
mod lines;
mod link;
mod protocol;
#[expect(dead_code, unused_imports, reason = "only its writer has a caller")]
mod recording;
mod replay;
mod runner;
mod signals;
mod socket;
mod sources;
#[expect(dead_code, reason = "only the writer of recordings has a caller")]
mod sqlite;
mod text;
mod tls;

#[cfg(test)]
mod testing;

#[doc(hidden)]
pub use cli::main;
#[doc(hidden)]
pub use console::bench::Replay;
pub use runner::{Aborted, Call, Capability, DispatchError, Dispatcher, Runner};
