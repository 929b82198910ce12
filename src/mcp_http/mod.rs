//! MCP's Streamable HTTP transport, made to look like its stdio transport: a stream with one JSON-RPC
//! message on each line. [`connect`] reaches a server at a URL, and [`listen`] gives agents a URL.
//!
//! MCP has two generations. Up to 2025-11-25 a client opens a *session* with `initialize`. From
//! 2026-07-28 it is *stateless*: each request names its version, and hanging up cancels a request.

mod client;
mod headers;
mod listener;
mod message;
mod url;

pub use client::connect;
pub use listener::listen;
pub use message::{NOT_DELIVERED, OUTCOME_UNKNOWN};
pub use url::{ServerUrl, server_url};

const PIPE_BYTES: usize = 64 << 10;

fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

#[cfg(test)]
mod testing;
