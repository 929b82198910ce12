//! Writes the embedded hook to a private folder, beside the socket that it connects to.

use std::{
    ffi::OsString,
    fs, io,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    time::{Duration, SystemTime},
};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use tempfile::TempDir;
use tokio::net::UnixListener;

macro_rules! embedded {
    ($($name:ident),*) => {
        [$((stringify!($name), include_str!(concat!("../../../../assets/hook/", stringify!($name), ".mjs")))),*]
    };
}

const MODULES: [(&str, &str); 20] = embedded! {
    bypass, calls, channels, endings, fleet, following, gate, goals, leftovers, limits, link,
    mission, motion, preload, replies, resolver, runs, sequence, supervisor, velocities
};

/// Systems delete temporary files that are a few days old, and a gateway runs for months.
const FRESHEN_EVERY: Duration = Duration::from_secs(3_600);

const UNSAFE_IN_URL: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub struct HookFiles {
    folder: TempDir,
}

impl HookFiles {
    pub fn install() -> io::Result<(Self, UnixListener)> {
        Self::write().map_err(|error| {
            let (folder, advice) = (std::env::temp_dir(), "set TMPDIR to a short, writable path");
            let message =
                format!("the hook cannot be put in {}: {error}; {advice}", folder.display());
            io::Error::new(error.kind(), message)
        })
    }

    fn write() -> io::Result<(Self, UnixListener)> {
        let private = fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .prefix("reins-")
            .rand_bytes(12)
            .permissions(private)
            // Node.js finds the socket by its real path, which is longer on macOS and must also fit.
            .tempdir_in(std::env::temp_dir().canonicalize()?)?;
        for (name, source) in MODULES {
            fs::write(folder.path().join(format!("{name}.mjs")), source)?;
        }
        let listener = UnixListener::bind(folder.path().join("socket"))?;
        Ok((Self { folder }, listener))
    }

    /// Touches the files every hour, until the future is dropped.
    pub async fn keep_fresh(&self) {
        loop {
            tokio::time::sleep(FRESHEN_EVERY).await;
            let now = SystemTime::now();
            let times = fs::FileTimes::new().set_accessed(now).set_modified(now);
            for entry in fs::read_dir(self.folder.path()).into_iter().flatten().flatten() {
                let _ = fs::File::open(entry.path()).and_then(|file| file.set_times(times));
            }
        }
    }

    /// The folder's random name, which only reins and the hook know.
    pub fn secret(&self) -> String {
        self.folder.path().file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The user's own options come after the hook, so that what they preload is supervised too.
    pub fn node_options(&self) -> OsString {
        let path = self.folder.path().join("preload.mjs");
        let url_path = percent_encode(path.as_os_str().as_bytes(), UNSAFE_IN_URL);
        let mut options = OsString::from(format!("--import=file://{url_path} "));
        options.push(std::env::var_os("NODE_OPTIONS").unwrap_or_default());
        options
    }
}
