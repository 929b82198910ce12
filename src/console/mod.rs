//! The screen. [`app::App`] turns keys and updates into state and effects, views only read it,
//! and `session` alone does I/O.

mod alerts;
mod app;
mod canvas;
mod control;
mod glyph;
mod keymap;
mod list;
mod navigate;
mod orders;
mod overlays;
mod session;
mod targets;
mod terminal;
mod theme;
mod timeline;
mod views;

pub use session::run;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Who commands are journalled as.
    pub operator: String,
    /// Ring when something new needs attention.
    pub bell: bool,
    /// Lines for a newcomer, shown in turn above the keys.
    pub tips: &'static [&'static str],
}

#[cfg(test)]
mod tests;
