//! The I/O that the console asks its event loop to do.

use super::export::{MissionExport, PictureExport};
use crate::link::{LinkRequest, RunnerName};

#[derive(Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "a key makes a few, and they are not kept")]
pub enum ConsoleEffect {
    Send(RunnerName, LinkRequest),
    /// Open this text in the user's external editor, and pass the result to `App::edited`.
    Edit(String),
    Copy(String),
    Save(MissionExport),
    SavePicture(PictureExport),
    Decode {
        picture_id: String,
        base64: String,
    },
    /// Read this mission file, and pass the result to `App::file_read`.
    Read(std::path::PathBuf),
    Connect(String),
    Disconnect(RunnerName),
    /// Change to the theme of this name. Without a name, list the themes.
    Theme(Option<String>),
    Bell,
    Redraw,
    Suspend,
    Quit,
}
