//! What the command line and the configuration file choose about the console.

use super::{bindings::ViewId, keymap::Keymap, theme::Theme};

#[derive(Clone, Debug)]
pub struct Settings {
    /// Who commands are journalled as.
    pub operator: String,
    /// Ring when something new needs attention.
    pub bell: bool,
    /// Lines for a newcomer, shown in turn above the keys.
    pub tips: &'static [&'static str],
    /// The view to open on.
    pub view: ViewId,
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
