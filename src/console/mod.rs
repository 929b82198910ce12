//! The screen. [`app::App`] turns keys and updates into state and effects, views only read it,
//! and `session` carries out the effects: only what it calls does I/O.

mod alerts;
mod app;
pub mod bench;
mod bulk;
mod canvas;
mod consent;
mod control;
mod copy;
mod derived;
mod editing;
mod glyph;
mod halt_all;
mod keyboard;
mod keymap;
mod keys;
mod list;
mod mouse;
mod navigate;
mod orders;
mod overlays;
mod reading;
mod report;
mod session;
mod targets;
mod telemetry;
mod terminal;
mod theme;
mod timeline;
mod travel;
mod views;

pub use keymap::{Keymap, View};
pub use session::{replay, run};
pub use theme::{Theme, ThemeError};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Who commands are journalled as.
    pub operator: String,
    /// Ring when something new needs attention.
    pub bell: bool,
    /// Lines for a newcomer, shown in turn above the keys.
    pub tips: &'static [&'static str],
    /// The view to open on.
    pub view: View,
    pub theme: Theme,
    /// The configuration's folder, in which other themes are looked for.
    pub folder: std::path::PathBuf,
    pub keys: Keymap,
    /// Send the terminal nothing but ASCII.
    pub ascii: bool,
    /// Send it no more than a 9,600 baud line carries with room to spare.
    pub low_bandwidth: bool,
    pub no_mouse: bool,
}

#[cfg(test)]
mod tests;
