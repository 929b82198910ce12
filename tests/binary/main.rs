//! reins as a user meets it: the real binary, in processes of its own.

#![cfg(test)]

mod access;
mod console;
mod demo;
mod headless;
mod library;
mod mcp;
mod objectives;
mod sim;
mod ssh;
mod support;
