//! What a host serves.

pub mod attach;
pub mod engine_source;
pub mod follow;
pub mod mcp;
pub mod ros;
pub mod sim;
