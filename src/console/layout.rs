//! What drawing a frame reports back: where things can be clicked, and how far each pane scrolled.

use std::ops::Range;

use ratatui::layout::Rect;

use super::{bindings::ViewId, list::Row};
use crate::{link::RunnerName, protocol::Picture};

/// What a click selects. A row is named by its id, so a click gets the row that was drawn there.
#[derive(Clone, Debug, PartialEq)]
pub enum ClickTarget {
    Tab(ViewId),
    Row(Row),
    Step(usize),
    /// A line of the inspector, by its index.
    Line(usize),
    /// An entry of an agent's story, by its `seq`.
    Entry(u64),
    /// The time-travel bar, which spans the whole recorded history from left to right.
    Scrubber,
}

/// A scroll position is `None` if the frame did not draw that pane.
#[derive(Default)]
pub struct Layout {
    pub clickable: Vec<(Rect, ClickTarget)>,
    /// The first visible row of the view's list.
    pub list_top: Option<usize>,
    /// The first visible line of the inspector.
    pub inspector_top: Option<usize>,
    /// The `seq` of the first visible entry of an agent's story.
    pub story_top: Option<u64>,
    /// How many lines of an entry's details fit on the screen.
    pub detail_rows: Option<usize>,
    pub overlay: OverlayScroll,
    /// The panels whose borders are still to be drawn, and whether each has the focus.
    pub panels: Vec<(Rect, bool)>,
    /// The picture that the frame shows or is waiting for, and the runner that has it.
    pub picture: Option<(RunnerName, Picture)>,
    /// The cells that were left blank for the terminal to draw that picture's pixels in.
    pub pixels: Option<Rect>,
}

#[derive(Clone, Copy, Default)]
pub struct OverlayScroll {
    /// The first visible line of the overlay's text.
    pub text_top: usize,
    /// The first visible row of the overlay's list of choices.
    pub list_top: usize,
}

impl OverlayScroll {
    /// The next frame brings the position back within the text.
    pub fn move_by(&mut self, rows: isize) {
        self.text_top = self.text_top.saturating_add_signed(rows);
    }
}

/// The visible rows of a list that began at row `top`. It scrolls only to keep `cursor` in sight.
pub fn window(top: usize, cursor: Option<usize>, total: usize, height: usize) -> Range<usize> {
    let mut first = top.min(total.saturating_sub(height));
    if let Some(cursor) = cursor {
        first = first.max((cursor + 1).saturating_sub(height)).min(cursor);
    }
    first..total.min(first + height)
}
