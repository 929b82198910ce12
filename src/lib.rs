//! A terminal operator console for robot missions.

mod cli;
mod clock;
mod control;
mod draft;
mod fleet;
mod home;
mod link;
mod protocol;
mod socket;
mod text;

#[cfg(test)]
mod testing;

#[doc(hidden)]
pub use cli::main;
