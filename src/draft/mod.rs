//! Works on a mission as text: parses, lints and diffs it, and cuts it down for a rerun. No I/O.

mod diff;
mod finding;
mod lint;
mod node;
mod on_robot;
mod parse;
mod pretty;
mod rerun;
mod suggest;
pub mod template;
mod until;
mod yaml;

pub use diff::{DiffLine, diff};
pub use finding::{Finding, FindingKind, Severity};
pub use lint::{LintContext, lint, policy_warnings};
pub use on_robot::on_robot;
pub use parse::parse;
pub use pretty::pretty;
pub use rerun::{RecordedOutputs, RerunError, find_step, from_step};
pub use suggest::{hint, near_miss};
pub use until::check_until;

/// Each step's outputs object, by step id.
pub type Outputs = std::collections::HashMap<String, serde_json::Value>;
