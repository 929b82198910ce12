//! A robot's work on the time axis, and the labels of that axis.

use super::bars::{Brush, Strip};
use crate::{
    console::{prelude::*, timeline::Axis},
    fleet::{Health, Work},
};

const CELLS_BETWEEN_TICKS: usize = 20;
/// A narrower axis has its labels half as far apart, so that it still shows its scale.
const NARROW_CELLS: usize = 30;

/// The time labels above the lanes. Each label ends at the cell whose time it gives.
pub fn ruler(ui: &UiState, axis: Axis) -> Phrase {
    let is_panned = ui.timeline.is_panned() || ui.past.is_some();
    let apart = CELLS_BETWEEN_TICKS / if axis.cells < NARROW_CELLS && !is_panned { 2 } else { 1 };
    let label = |ticks: usize| {
        let back_ms = (ticks * apart) as Millis * axis.cell_ms;
        let end = axis.window().end.min(ui.now.mono_ms as Millis);
        let wall_ms = ui.now.wall_ms - ui.now.mono_ms as Millis + end - back_ms;
        match (is_panned, ticks) {
            (true, 0) => phrase(Tone::Warning, format!("PAST {}", ui.time(wall_ms, "%T"))),
            (true, _) => quiet(ui.time(wall_ms, "%T")),
            (false, 0) => quiet("now"),
            (false, _) => quiet(format!("-{}", words::age(back_ms as u64))),
        }
    };
    let mut ruler = Phrase::default();
    for ticks in (0..=axis.cells / apart).rev() {
        let (label, end) = (label(ticks), axis.cells - ticks * apart);
        if let Some(gap) = end.checked_sub(ui.width_of(&ruler) + ui.width_of(&label)) {
            ruler = ruler.gap(gap).then(label);
        }
    }
    ruler
}

pub fn lane(ui: &UiState, robot: &RobotView, axis: Axis) -> Phrase {
    let mut strip = Strip::new(axis.cells, ui);
    let is_summed = ui.timeline.is_summed();
    if is_summed {
        paint_shares(ui, &mut strip, robot, axis);
    }
    for (runner, work) in (!is_summed).then(|| robot.during(axis.window())).into_iter().flatten() {
        let (axis, until) =
            (axis.shifted(runner.heartbeat.clock_offset_ms), runner.known_until(ui.now));
        match work {
            Work::Mission(mission) => {
                let mission = runner.as_shown(mission);
                for step in mission.begun_steps().filter(|step| step.robot() == robot.id) {
                    let brush =
                        Brush { axis, until, label: &step.name(), is_call: step.is_delegated() };
                    step.spans().into_iter().for_each(|span| strip.paint(span, &brush));
                }
            }
            Work::Call(call) => {
                let label = call.tool.trim_start_matches("ros2_");
                let brush = Brush { axis, until, label, is_call: true };
                call.span().into_iter().for_each(|span| strip.paint(span, &brush));
            }
        }
    }
    let runner = robot.runner();
    let axis = axis.shifted(runner.heartbeat.clock_offset_ms);
    if let Some(since) = robot.left_moving_since() {
        let (first, last) = (axis.cell_of(since) + 1, axis.cell_of(runner.known_until(ui.now)));
        strip.fill(first, last, (Tone::Warning, glyph::CALL));
    }
    let tallied =
        || Some(ui.tally.complete_from(&runner.name)? + runner.clock(ui.now) - ui.now.wall_ms);
    if let Some(from) = if is_summed { tallied() } else { runner.known_from() } {
        strip.shade(0, axis.cell_of(from) - 1);
    }
    if runner.health(ui.now) == Health::Live {
        return strip.phrase();
    }
    strip.shade(axis.cell_of(runner.known_until(ui.now)) + 1, axis.cell_of(runner.clock(ui.now)));
    strip.phrase().in_tone(Tone::Quiet)
}

/// The same cells on this machine's wall clock, which the tally uses.
pub fn on_wall_clock(ui: &UiState, axis: Axis) -> Axis {
    axis.shifted(ui.now.wall_ms - ui.now.mono_ms as Millis)
}

/// Fills each cell to the share of its steps that failed. A cell with no failure gets a dot.
fn paint_shares(ui: &UiState, strip: &mut Strip, robot: &RobotView, axis: Axis) {
    let (axis, mut cells) = (on_wall_clock(ui, axis), vec![(0, 0); axis.cells]);
    for step in ui.tally.steps_of(robot.id, axis.start).take_while(|step| step.at <= ui.now.wall_ms)
    {
        let Some((failed, all)) = cells.get_mut(axis.cell_of(step.at) as usize) else { break };
        (*failed, *all) = (*failed + usize::from(step.has_failed()), *all + 1);
    }
    for (cell, (failed, all)) in (0..).zip(cells).filter(|(_, (_, all))| *all > 0) {
        let paint = match failed {
            0 => (Tone::Quiet, glyph::WAITING),
            _ => (
                if failed * 4 >= all { Tone::Alert } else { Tone::Warning },
                words::bar(failed, all),
            ),
        };
        strip.fill(cell, cell, paint);
    }
}
