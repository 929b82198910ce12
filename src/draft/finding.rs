//! A finding: one error or warning about a mission's text, with its line and column.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub kind: FindingKind,
    pub step_index: Option<usize>,
    /// Lines are counted from 1.
    pub line: usize,
    /// Columns are counted in characters, from 1.
    pub column: usize,
    /// The message quotes the mission, so pass it through [`crate::text::clean`] before showing it.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// The mission would fail, or do something other than what it says.
    Error,
    Warning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    Syntax,
    Limit,
    /// A field of the mission, a step or `retry` that is unknown, missing, repeated or mistyped.
    Field,
    Capability,
    Robot,
    Input,
    DuplicateId,
    /// A template that is malformed, or that names a step which it cannot use.
    Template,
    /// A template that names an output which its step is not known to give.
    Output,
    /// The runner's policy would refuse the step.
    Policy,
}

impl Finding {
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// Makes an error that keeps the text from being read at all, located at the byte `offset`.
    pub(super) fn fatal(text: &str, offset: usize, kind: FindingKind, message: String) -> Self {
        let (line, column) = advance((1, 1), &text[..text.floor_char_boundary(offset)]);
        Self { severity: Severity::Error, kind, step_index: None, line, column, message }
    }
}

/// The line and column reached by reading `text` from `start`.
pub(super) fn advance(start: (usize, usize), text: &str) -> (usize, usize) {
    text.chars().fold(start, |(line, column), character| match character {
        '\n' => (line + 1, 1),
        _ => (line, column + 1),
    })
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = if self.is_error() { "error" } else { "warning" };
        write!(out, "{}:{}: {severity}: {}", self.line, self.column, self.message)
    }
}

impl std::error::Error for Finding {}
