//! reins as a user meets it: the real binary, in processes of its own.

#![cfg(test)]

mod access;
mod activity;
mod bulk;
mod confirmation;
mod console;
mod console_terminal;
mod crashes;
mod demo;
mod disks;
mod doctor;
mod doctor_fix;
mod follow;
mod halt_all;
mod handshake;
mod headless;
mod keyboard;
mod library;
mod log;
mod mcap;
mod mcp;
mod mcp_replies;
mod objectives;
mod operators;
mod policy;
mod recordings;
mod reference;
mod shift;
mod sim;
mod site;
mod site_access;
mod site_faults;
mod spoiled;
mod ssh;
mod support;
