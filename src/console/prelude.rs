//! The names that nearly every view, overlay and key handler needs. It holds nothing that comes
//! after `state` in the order of imports.

pub use ratatui::layout::Rect;

pub(super) use super::{
    bindings::{UiAction, ViewId, ViewInfo},
    canvas::{Canvas, take_bottom, take_left, take_top},
    effect::ConsoleEffect,
    glyph::{self, SEPARATOR},
    layout::{self, ClickTarget, OverlayScroll},
    list::{MissionKey, Row},
    lookup::{MissionRef, SessionRef},
    phrase::{Phrase, phrase},
    state::{UiState, View},
    targets::Targets,
    theme::Tone,
};
