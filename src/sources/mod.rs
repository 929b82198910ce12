//! What a host serves.

pub mod attach;
