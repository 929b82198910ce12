//! The zoom and the pan of the timeline on which each robot's work is drawn.

use std::ops::Range;

use crate::{clock::Now, protocol::Millis};

/// How many milliseconds one cell covers at each zoom level.
const ZOOMS: [Millis; 12] =
    [50, 100, 250, 500, 1_000, 3_000, 6_000, 15_000, 60_000, 180_000, 720_000, 1_800_000];
/// From this zoom on, a cell holds too many steps to draw them, and shows how many failed.
const SUMMED_FROM_MS: Millis = 15_000;
const DEFAULT_ZOOM: usize = 3;
const PAN_CELLS: Millis = 20;

pub struct Timeline {
    zoom: usize,
    /// The time at the right edge, on the monotonic clock. With `None`, the edge is the present.
    pinned_end: Option<Millis>,
}

/// A row of cells that each cover the same length of time.
#[derive(Clone, Copy)]
pub struct Axis {
    pub start: Millis,
    pub cell_ms: Millis,
    pub cells: usize,
}

impl Default for Timeline {
    fn default() -> Self {
        Self { zoom: DEFAULT_ZOOM, pinned_end: None }
    }
}

impl Timeline {
    pub fn cell_ms(&self) -> Millis {
        ZOOMS[self.zoom]
    }

    pub fn is_summed(&self) -> bool {
        self.cell_ms() >= SUMMED_FROM_MS
    }

    pub fn zoom_out(&mut self, levels: isize) {
        self.zoom = self.zoom.saturating_add_signed(levels).min(ZOOMS.len() - 1);
    }

    pub fn pan(&mut self, direction: Millis, now: Now) {
        let present = now.mono_ms as Millis;
        let end = self.pinned_end.unwrap_or(present) + direction * PAN_CELLS * self.cell_ms();
        self.pinned_end = (end < present).then_some(end);
    }

    pub fn snap_back(&mut self) {
        self.pinned_end = None;
    }

    pub fn is_panned(&self) -> bool {
        self.pinned_end.is_some()
    }

    /// The visible axis, on the monotonic clock. It moves by whole cells, so bars keep their shape.
    pub fn axis(&self, cells: usize, now: Now) -> Axis {
        let cell_ms = self.cell_ms();
        let last = self.pinned_end.unwrap_or(now.mono_ms as Millis).div_euclid(cell_ms);
        Axis { start: (last + 1 - cells as Millis) * cell_ms, cell_ms, cells }
    }
}

impl Axis {
    pub fn window(self) -> Range<Millis> {
        self.start..self.start + self.cell_ms * self.cells as Millis
    }

    /// The same cells on a clock that is `offset_ms` ahead.
    pub fn shifted(self, offset_ms: Millis) -> Self {
        Self { start: self.start + offset_ms, ..self }
    }

    /// The cell that holds a time. It is negative or past the last cell for a time off the axis.
    pub fn cell_of(self, at: Millis) -> i64 {
        at.saturating_sub(self.start).div_euclid(self.cell_ms)
    }
}
