//! A terminal operator console for robot missions.

mod cli;
mod clock;
mod config;
mod console;
mod control;
mod doctor;
mod draft;
mod engine;
mod fleet;
mod home;
mod host;
mod interchange;
mod lines;
mod link;
mod log;
mod mcp_http;
mod mcp_reply;
mod outline;
mod planner;
mod policy;
mod protocol;
mod recording;
mod replay;
mod report;
mod ros;
mod runner;
mod signals;
mod site;
mod socket;
mod sources;
mod sqlite;
mod text;
mod tls;

#[cfg(test)]
mod import_order_tests;
#[cfg(test)]
mod testing;

#[doc(hidden)]
pub use cli::main;
#[doc(hidden)]
pub use console::bench::Bench;
#[doc(hidden)]
pub use control::bench::AdmissionBench;
pub use runner::{Aborted, Call, Capability, DispatchError, Dispatcher, Runner};
