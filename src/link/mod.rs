//! A client's connections to runners: resume and delivery (no I/O), and dialling.

mod address;
mod address_book;
mod dial;
mod driver;
mod links;
mod outbox;
mod past;
pub mod session;
mod ssh;
mod timing;
mod update;

use std::sync::Arc;

pub use address::Address;
pub use address_book::{AddressBook, RunnerEntry, TokenSource};
pub use dial::not_running;
pub use links::Links;
pub use ssh::proxy;
pub use update::*;

/// What a link is called: a local or configured runner's name, a URL's host and port, or
/// `machine/runner` through ssh.
pub type RunnerName = Arc<str>;

#[cfg(test)]
mod tests;
