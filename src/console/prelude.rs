//! The names that nearly every view, overlay and key handler needs. It holds nothing that comes
//! after `state` in the order of imports.

pub use crossterm::event::{KeyCode, KeyEvent};
pub use ratatui::layout::Rect;

pub(super) use super::{
    bindings::{UiAction, ViewId, ViewInfo},
    canvas::{Canvas, take_bottom, take_left, take_top},
    effect::ConsoleEffect,
    glyph::{self, SEPARATOR},
    layout::{self, ClickTarget, OverlayScroll},
    list::{MissionKey, Row},
    lookup::{MissionRef, SessionRef},
    phrase::{Phrase, phrase, plain, quiet, strong},
    state::{UiState, View},
    targets::Targets,
    theme::Tone,
};
pub(super) use crate::{
    clock::Now,
    fleet::{LogLine, MissionRun, ObjectiveView, RobotView, RunnerView, words},
    link::{LinkRequest, RunnerName},
    protocol::{Action, Level, Method, Millis},
};
