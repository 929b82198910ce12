//! Formats the times of events for the screen.

use crate::console::prelude::*;

const CLOCK_CELLS: usize = 8;

/// Converts a runner's time to this machine's clock. The offset between the clocks is an estimate
/// that varies, so it is rounded to whole seconds to keep the last digit from flickering.
pub fn local(ui: &UiState, runner: &RunnerView, at: Millis) -> Millis {
    let skew_ms = runner.wall_time(at, ui.now) - at;
    at + (skew_ms + 500).div_euclid(1_000) * 1_000
}

fn is_in_this(ui: &UiState, period: &str, wall_ms: Millis) -> bool {
    ui.time(wall_ms, period) == ui.time(ui.now.wall_ms, period)
}

/// Formats a time as `14:02:11` if it is today, `Sep 21 14:02` if this year, or else `2025-09-21`.
pub fn brief(ui: &UiState, wall_ms: Millis) -> String {
    let format = match (is_in_this(ui, "%F", wall_ms), is_in_this(ui, "%Y", wall_ms)) {
        (true, _) => "%T",
        (_, true) => "%b %d %R",
        _ => "%F",
    };
    ui.time(wall_ms, format)
}

/// The width of a column that holds these times in the format of [`brief`].
pub fn column_width(ui: &UiState, times: impl IntoIterator<Item = Millis>) -> usize {
    times.into_iter().map(|wall_ms| brief(ui, wall_ms).len()).fold(CLOCK_CELLS, usize::max)
}

/// Formats a runner's time to the second, with its date unless that is today.
pub fn exact(ui: &UiState, runner: &RunnerView, at: Millis) -> String {
    let wall_ms = local(ui, runner, at);
    ui.time(wall_ms, if is_in_this(ui, "%F", wall_ms) { "%T" } else { "%F %T" })
}
