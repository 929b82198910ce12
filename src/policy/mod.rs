//! A policy: the limits that a runner enforces, as its policy file gives them. No I/O.
//!
//! The runner judges each dispatch with [`Policy::judge`], and the lint judges a plan's steps in the
//! same way. What a limit cannot judge, it refuses.

mod judge;
mod measured;
mod names;
mod numbers;
mod places;
mod reading;
mod rule;
mod summary;
mod zone;

pub use judge::{Dispatch, ToolKind};
pub use measured::Breach;
use numbers::{Count, Percent, Positive, Seconds};
pub use places::destination;
pub use reading::{is_all_zero, is_zero_velocity, sets_velocity};
use rule::{Decision, Rule};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
pub use zone::Point;
use zone::Zone;

use crate::text;

/// MCP clients built on the TypeScript SDK give up on a call after 60 seconds.
const APPROVAL_TIMEOUT_MS: u64 = 50_000;
const OVERSPEED_FACTOR: f64 = 2.0;
const ALERT_TIMEOUT_MS: u64 = 10_000;
const ALERT_RUNS_PER_MINUTE: usize = 6;
/// The most rules, and the most zones of each kind.
const MAX_ENTRIES: usize = 1_000;
/// Consoles ping once a second, so a shorter silence would not show that they have gone.
const LEAST_CONSOLE_SILENCE_MS: u64 = 2_000;

/// The default policy limits nothing.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// Nothing is refused, held or halted, and the runner reports what would have been.
    pub dry_run: bool,
    max_speed: Option<Positive>,
    max_angular_speed: Option<Positive>,
    overspeed_factor: Option<Positive>,
    max_velocity_seconds: Option<Seconds>,
    min_battery: Option<Percent>,
    require_pose: bool,
    /// What happens to an acting dispatch that no rule decides.
    default: Decision,
    approval_timeout_seconds: Option<Seconds>,
    halt_after_same_failure: Option<Count>,
    halt_over_calls_per_minute: Option<Count>,
    hold_without_console_seconds: Option<Seconds>,
    pub cancel_abandoned_calls: bool,
    #[serde(skip_serializing)]
    on_alert: Option<CommandLine>,
    on_alert_timeout_seconds: Option<Seconds>,
    on_alert_runs_per_minute: Option<Count>,
    keep_out: Vec<Zone>,
    keep_in: Vec<Zone>,
    rule: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
struct CommandLine(String, Vec<String>);

impl TryFrom<toml::Value> for CommandLine {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        match value.try_into::<Vec<String>>().unwrap_or_default().split_first() {
            Some((program, rest)) if !program.is_empty() => Ok(Self(program.clone(), rest.into())),
            _ => Err(r#"give a list such as ["program", "argument"]: no shell reads it"#),
        }
    }
}

/// The program that is run for an alert, with its limits.
pub struct AlertProgram<'a> {
    pub program: &'a str,
    pub arguments: &'a [String],
    pub timeout_ms: u64,
    pub runs_per_minute: usize,
}

/// A mistake in a policy file. It prints as `LINE: MESSAGE`, to follow the file's name and a colon.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{line}: {message}")]
pub struct PolicyError {
    pub line: usize,
    pub message: String,
}

impl Policy {
    pub fn parse(text: &str) -> Result<Self, PolicyError> {
        let policy: Self = toml::from_str(text).map_err(|error| explain(text, &error))?;
        let at_key = |key: &str, message: &str| {
            let line = text.lines().position(|line| line.trim_start().starts_with(key));
            Err(PolicyError { line: line.unwrap_or(0) + 1, message: message.into() })
        };
        // An editor may empty the file as it saves, and that must not lift every limit.
        if text.parse::<toml::Table>().is_ok_and(|table| table.is_empty()) {
            return at_key("", "it sets nothing; for no limits at all, write default = \"allow\"");
        }
        if policy.keep_out.len().max(policy.keep_in.len()).max(policy.rule.len()) > MAX_ENTRIES {
            return at_key("[[", "it is over the limit of 1000 rules, or 1000 zones of one kind");
        }
        if let Some((offset, mistake)) = rule::find_mistake(&policy.rule, text) {
            return Err(PolicyError { line: text::line_at(text, offset), message: mistake.into() });
        }
        if policy.overspeed_factor() < 1.0 {
            return at_key("overspeed_factor", "`overspeed_factor` must be 1 or more");
        }
        if policy.console_silence_ms().is_some_and(|ms| ms < LEAST_CONSOLE_SILENCE_MS) {
            let key = "hold_without_console_seconds";
            return at_key(key, &format!("`{key}` must be 2 or more"));
        }
        Ok(policy)
    }

    pub fn max_speed(&self) -> Option<f64> {
        self.max_speed.map(f64::from)
    }

    pub fn max_angular_speed(&self) -> Option<f64> {
        self.max_angular_speed.map(f64::from)
    }

    fn overspeed_factor(&self) -> f64 {
        self.overspeed_factor.map_or(OVERSPEED_FACTOR, f64::from)
    }

    pub fn max_velocity_ms(&self) -> Option<u64> {
        self.max_velocity_seconds.map(Seconds::ms)
    }

    pub fn approval_timeout_ms(&self) -> u64 {
        self.approval_timeout_seconds.map_or(APPROVAL_TIMEOUT_MS, Seconds::ms)
    }

    pub fn max_same_failures(&self) -> Option<usize> {
        self.halt_after_same_failure.map(usize::from)
    }

    pub fn max_calls_per_minute(&self) -> Option<usize> {
        self.halt_over_calls_per_minute.map(usize::from)
    }

    /// How long no console may be connected before new work is held.
    pub fn console_silence_ms(&self) -> Option<u64> {
        self.hold_without_console_seconds.map(Seconds::ms)
    }

    pub fn alert_program(&self) -> Option<AlertProgram<'_>> {
        let CommandLine(program, arguments) = self.on_alert.as_ref()?;
        let timeout_ms = self.on_alert_timeout_seconds.map_or(ALERT_TIMEOUT_MS, Seconds::ms);
        let runs_per_minute =
            self.on_alert_runs_per_minute.map_or(ALERT_RUNS_PER_MINUTE, usize::from);
        Some(AlertProgram { program, arguments, timeout_ms, runs_per_minute })
    }

    pub fn has_zones(&self) -> bool {
        !self.keep_out.is_empty() || !self.keep_in.is_empty()
    }

    /// Whether a rule may refuse a call that only reads.
    pub fn judges_reads(&self) -> bool {
        self.rule.iter().any(Rule::may_refuse_by_name)
    }

    /// Whether anything besides its speed could keep a direct call of this tool from setting a
    /// velocity.
    pub fn judges_more_than_speed(&self, tool: &str) -> bool {
        self.default != Decision::Allow
            || self.min_battery.is_some()
            || self.require_pose
            || self.hold_without_console_seconds.is_some()
            || self.rule.iter().any(|rule| rule.may_hold_or_refuse(tool))
    }
}

/// Adds the likely cause, where the TOML parser's own message would not lead to it.
fn explain(text: &str, error: &toml::de::Error) -> PolicyError {
    let line = text::line_at(text, error.span().unwrap_or_default().start);
    let written = text.lines().nth(line - 1).unwrap_or_default().trim_ascii();
    let message = error.message().trim().replace("unknown field", "unknown key");
    let is_a_setting = || toml::from_str::<Policy>(written).is_ok() && written.contains('=');
    let hint = if message.starts_with("unknown key") && is_a_setting() {
        "; that setting goes above the first [[table]]"
    } else if ["[rule]", "[keep_out]", "[keep_in]"].contains(&written) {
        "; write its name in double brackets"
    } else if written.contains(|letter: char| letter.is_whitespace() && !letter.is_ascii()) {
        "; the line has a no-break or other special space: type it again"
    } else {
        ""
    };
    PolicyError { line, message: message + hint }
}

#[cfg(test)]
mod tests;
