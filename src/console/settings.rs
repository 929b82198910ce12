//! What the command line and the configuration file choose about the console.

use super::{bindings::ViewId, keymap::Keymap, picture::PictureProtocol, theme::Theme};

#[derive(Clone, Debug)]
pub struct Settings {
    /// The name under which runners record this console's commands.
    pub operator: String,
    /// Ring the terminal's bell when something new needs attention.
    pub bell: bool,
    /// Tips for a newcomer, which the footer shows one at a time.
    pub tips: &'static [&'static str],
    pub view: ViewId,
    pub theme: Theme,
    /// The configuration's folder, whose `themes/` holds the user's own themes.
    pub folder: std::path::PathBuf,
    pub keys: Keymap,
    /// Send the terminal nothing but ASCII.
    pub ascii: bool,
    /// Limit the output to what a 9,600 baud link carries comfortably.
    pub low_bandwidth: bool,
    pub no_mouse: bool,
    /// How the terminal draws real pixels, if it can.
    pub pictures: Option<PictureProtocol>,
    pub has_true_colour: bool,
}
