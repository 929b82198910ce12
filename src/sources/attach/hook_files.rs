//! Lays the embedded hook out in a private folder, with the socket that it calls back on.

use std::{
    ffi::OsString,
    fs, io,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use tempfile::TempDir;
use tokio::net::UnixListener;

macro_rules! embedded {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../assets/hook/", $name)))),*] };
}

const FILES: [(&str, &str); 12] = embedded![
    "channels.mjs",
    "fleet.mjs",
    "gate.mjs",
    "goals.mjs",
    "link.mjs",
    "mission.mjs",
    "motion.mjs",
    "preload.mjs",
    "resolver.mjs",
    "sequence.mjs",
    "supervisor.mjs",
    "velocities.mjs"
];

const UNSAFE_IN_URL: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub struct HookFiles {
    folder: TempDir,
}

impl HookFiles {
    pub fn install() -> io::Result<(Self, UnixListener)> {
        Self::lay_out().map_err(|error| {
            let message = format!(
                "the hook cannot be put in {}: {error}; set TMPDIR to a short, writable path",
                std::env::temp_dir().display()
            );
            io::Error::new(error.kind(), message)
        })
    }

    fn lay_out() -> io::Result<(Self, UnixListener)> {
        let private = fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .prefix("reins-")
            .rand_bytes(12)
            .permissions(private)
            .tempdir()?;
        for (name, source) in FILES {
            fs::write(folder.path().join(name), source)?;
        }
        let listener = UnixListener::bind(folder.path().join("socket"))?;
        Ok((Self { folder }, listener))
    }

    /// A word that only reins and the hook know: the folder's name.
    pub fn secret(&self) -> String {
        self.folder.path().file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The user's own options, after the hook so that what they preload is supervised too.
    pub fn node_options(&self) -> OsString {
        let path = self.folder.path().join("preload.mjs");
        let mut options = OsString::from(format!(
            "--import=file://{} ",
            percent_encode(path.as_os_str().as_bytes(), UNSAFE_IN_URL)
        ));
        options.push(std::env::var_os("NODE_OPTIONS").unwrap_or_default());
        options
    }
}
