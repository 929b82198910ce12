//! The operator's screen. Keys and updates change a `UiState`, views draw it, and `event_loop` does
//! the I/O that it asks for. `docs/architecture.md` gives the order in which these modules import.

mod actions;
mod alerts;
mod app;
pub mod bench;
mod bindings;

mod cache;
mod canvas;
mod commands;
mod copy;
mod cursor;
mod effect;
mod event_loop;
mod export;
mod external_editor;
mod filter;
mod focus;
mod frame;
mod glyph;
mod halt_all;
mod inbox;
mod input;
mod intents;
mod keyboard;
mod keymap;
mod layout;
mod list;
mod loading;
mod lookup;
mod mouse;
mod navigate;
mod overlays;
mod overview;
mod past;
mod paste_guard;
mod permissions;
mod phrase;
mod picture;
mod picture_loading;
mod prelude;
mod request;
mod save;
mod settings;
mod sites;
mod state;
mod targets;
mod telemetry;
mod terminal;
mod theme;
mod timeline;
mod tracker;
mod trails;
mod travel;
mod views;
mod widgets;

pub use bindings::ViewId;
pub use event_loop::{replay, run};
pub use keymap::Keymap;
pub use picture::PictureProtocol;
pub use settings::Settings;
pub use theme::{Theme, ThemeError};

#[cfg(test)]
mod tests;
