//! `reins serve --follow`: serves another system's log as a runner, while that log grows.

use std::{
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{Failure, file, hosting, input::unreadable, serve::announce};
use crate::{
    control::source::Profile,
    signals,
    sources::follow::{self, Follower, Kind},
};

#[derive(clap::Args)]
pub struct FollowOptions {
    /// Let operators pause, resume and cancel the objectives of a Namzu store
    #[arg(long)]
    control: bool,
}

impl FollowOptions {
    /// Fails if `--control` was given for anything but a Namzu store. `kind` is `None` for one of
    /// reins's own files, and for a log that is still empty.
    pub fn profile(&self, path: &Path, kind: Option<Kind>) -> Result<Profile, Failure> {
        if self.control && kind != Some(Kind::Namzu) {
            let label = file::label(path);
            return Err(Failure::Usage(format!(
                "--control is only for a Namzu objective store, and {label} is not one: leave it out"
            )));
        }
        Ok(follow::profile(self.control))
    }
}

pub async fn serve(
    path: PathBuf,
    options: FollowOptions,
    hosting: hosting::HostingFlags,
) -> Result<(), Failure> {
    let termination = signals::termination()?;
    let unreadable = |error| unreadable(&path, error);
    let follower = Follower::open(&path, &file::label(&path)).map_err(unreadable)?;
    let profile = options.profile(&path, follower.kind())?;
    let (host, port) = hosting.open(&default_name(&path, &follower)?, profile, None).await?;
    announce(&host);
    follower.serve(host, port, termination).await.map_err(unreadable)
}

/// Derives the runner's name from the path. Journals are kept by runner name, so each path needs a
/// name of its own that stays the same across restarts.
fn default_name(path: &Path, follower: &Follower) -> io::Result<String> {
    if path == "-" {
        return Ok("stdin".into());
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    // The hash is written out because the standard library's may change between Rust releases.
    let fold = |hash: u16, byte: &u8| hash.wrapping_mul(31).wrapping_add(u16::from(*byte));
    Ok(format!("{}-{:04x}", follower.name(), path.as_os_str().as_bytes().iter().fold(0, fold)))
}
