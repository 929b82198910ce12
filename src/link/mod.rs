//! A client's connections to runners: resume and delivery (no I/O), and dialling.

mod update;

pub use update::*;
