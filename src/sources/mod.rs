//! What a host serves.

pub mod attach;
pub mod driven;
pub mod mcp;
pub mod sim;
