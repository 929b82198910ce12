//! `reins serve --follow`.

use std::{
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{Failure, file, hosting, records::unreadable, serve::announce};
use crate::{
    control::source::Profile,
    signals,
    sources::follow::{self, Follower, Kind},
};

#[derive(clap::Args)]
#[group(id = "FollowOptions")]
pub struct Options {
    /// Let operators pause, resume and cancel the objectives of a Namzu store
    #[arg(long)]
    control: bool,
}

impl Options {
    /// `kind` is `None` for what is no other system's, or is empty so far.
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
    options: Options,
    hosting: hosting::Arguments,
) -> Result<(), Failure> {
    let termination = signals::termination()?;
    let unreadable = |error| unreadable(&path, error);
    let follower = Follower::open(&path, &file::label(&path)).map_err(unreadable)?;
    let profile = options.profile(&path, follower.kind())?;
    let (host, port) = hosting.open(&default_name(&path, &follower)?, profile).await?;
    announce(&host);
    follower.serve(host, port, termination).await.map_err(unreadable)
}

/// A name has one journal, so each path gets a name of its own, and the same at every start.
fn default_name(path: &Path, follower: &Follower) -> io::Result<String> {
    if path == "-" {
        return Ok("stdin".into());
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    // The standard library's hashers may change from one release to the next.
    let fold = |hash: u16, byte: &u8| hash.wrapping_mul(31).wrapping_add(u16::from(*byte));
    Ok(format!("{}-{:04x}", follower.name(), path.as_os_str().as_bytes().iter().fold(0, fold)))
}
