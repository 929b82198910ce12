//! Sources. A source is the part of a runner that does or observes the work: `attach` supervises an
//! agent, `mcp` and `sim` run missions, `follow` reads another system's records, and `ros` runs
//! nothing. A source decides no policy: it reports to `control` and follows its instructions.
//!
//! To add a source:
//! 1. Add a module here. If it runs missions by calling something, implement
//!    [`engine_source::Driver`] and serve an [`engine_source::EngineSource`], as `mcp` does.
//!    Otherwise use the host's [`Port`](crate::host::Port) directly, as `ros` does: send
//!    `SourceEvent`s and handle `Instruction`s, which `control/source.rs` defines.
//! 2. Give the source a `Profile`, which says which commands it supports.
//! 3. Add its flag in `cli/serve.rs`, which opens a host with that profile and runs the source.

pub mod attach;
pub mod engine_source;
pub mod follow;
pub mod mcp;
pub mod ros;
pub mod sim;
