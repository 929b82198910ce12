//! When things happened, as the screen says it.

use crate::{console::prelude::*, fleet::RunnerView, protocol::Millis};

/// The width of a time of day.
const CLOCK_CELLS: usize = 8;

/// One of a runner's times on this machine's clock, to show. The difference between two clocks is
/// an estimate that wavers, so only its whole seconds count: else the last digit would flicker.
pub fn local(ui: &UiState, runner: &RunnerView, at: Millis) -> Millis {
    let skew_ms = runner.wall_time(at, ui.now) - at;
    at + (skew_ms + 500).div_euclid(1_000) * 1_000
}

fn is_in_this(ui: &UiState, period: &str, wall_ms: Millis) -> bool {
    ui.time(wall_ms, period) == ui.time(ui.now.wall_ms, period)
}

/// For a column: `14:02:11` today, `Sep 21 14:02` this year, else `2025-09-21`.
pub fn brief(ui: &UiState, wall_ms: Millis) -> String {
    let format = match (is_in_this(ui, "%F", wall_ms), is_in_this(ui, "%Y", wall_ms)) {
        (true, _) => "%T",
        (_, true) => "%b %d %R",
        _ => "%F",
    };
    ui.time(wall_ms, format)
}

/// The width of a column of these times, each as [`brief`] puts it.
pub fn column_width(ui: &UiState, times: impl IntoIterator<Item = Millis>) -> usize {
    times.into_iter().map(|wall_ms| brief(ui, wall_ms).len()).fold(CLOCK_CELLS, usize::max)
}

/// To the second, and with its date unless that is today's.
pub fn exact(ui: &UiState, runner: &RunnerView, at: Millis) -> String {
    let wall_ms = local(ui, runner, at);
    ui.time(wall_ms, if is_in_this(ui, "%F", wall_ms) { "%T" } else { "%F %T" })
}
