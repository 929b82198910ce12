//! A client's connections to runners, called links. `session` is the protocol, with no I/O.
//! `driver`, `dial`, `ssh` and `site` carry it, and [`Links`] holds one link for each runner.

mod address;
mod address_book;
mod dial;
mod driver;
mod history;
mod links;
mod outbox;
mod paging;
mod picture;
mod reply;
pub mod session;
pub mod site;
mod sites;
mod ssh;
mod timing;
mod twins;
mod update;

use std::sync::Arc;

pub use crate::home::TokenSource;
pub use address::Address;
pub use address_book::{AddressBook, RunnerEntry};
pub use dial::not_running;
pub use links::Links;
pub use site::MAX_SUBSCRIPTIONS;
pub use ssh::proxy;
pub use twins::original_id;
pub use update::*;

/// A link's name: a local or configured runner's name, `HOST:PORT`, or `machine/runner` over ssh.
pub type RunnerName = Arc<str>;

#[cfg(test)]
mod tests;
