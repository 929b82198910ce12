//! Registers and finds the runners on this machine. A runner holds file locks while it runs, and
//! the system releases them even if it crashes.

use std::{
    fmt,
    fs::{self, File, TryLockError},
    io,
    path::PathBuf,
    str::FromStr,
};

use color_eyre::eyre::{Report, Result, eyre};
use serde::{Deserialize, Serialize};

use super::{Home, LEDGER_FILE, Token, private_file, with_path};
use crate::protocol::rpc::Role;

const MAX_SAME_NAME: usize = 100;
const LISTING_FILE: &str = "listing.json";
/// A marker file, created when a runner starts. It is removed when the runner exits with its robots
/// at rest, or when an operator releases them afterwards.
const MAY_BE_MOVING_FILE: &str = "unsettled";

/// A name that is safe as a file's name, as a word in a shell command, and as a level of a topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SafeName(String);

impl SafeName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// `what` says in an error whose name it is, such as `a runner's name`.
    pub fn read(text: &str, what: &str) -> Result<Self> {
        let allowed = |character: char| character.is_alphanumeric() || "-_.".contains(character);
        if text.starts_with(char::is_alphanumeric) && text.chars().all(allowed) && text.len() <= 80
        {
            Ok(Self(text.into()))
        } else {
            Err(eyre!(
                "{what} starts with a letter or digit, has only those, `-`, `_` and `.`, \
                 and is at most 80 bytes long"
            ))
        }
    }
}

impl FromStr for SafeName {
    type Err = Report;

    fn from_str(text: &str) -> Result<Self> {
        Self::read(text, "a runner's name")
    }
}

impl fmt::Display for SafeName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// The URL and tokens that a running runner publishes in a file for local clients.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listing {
    pub url: String,
    pub control_token: Token,
    pub watch_token: Token,
}

impl Listing {
    pub fn token(self, role: Role) -> Token {
        match role {
            Role::Control => self.control_token,
            Role::Stop | Role::Watch => self.watch_token,
        }
    }
}

/// Reserves a runner's name for this process until it is dropped.
pub struct Claim {
    pub name: SafeName,
    pub folder: PathBuf,
    _name_lock: File,
    listing_lock: Option<File>,
}

impl Claim {
    /// Writes the listing and locks it. Clients test this lock rather than the name's, so that a
    /// test can never make a starting runner think that its name is taken.
    pub fn publish(&mut self, listing: &Listing) -> io::Result<()> {
        let file = private_file(&self.folder, &serde_json::to_string(listing)?)?;
        file.as_file().lock()?;
        File::create(self.folder.join(MAY_BE_MOVING_FILE))?;
        self.listing_lock = Some(file.persist(self.folder.join(LISTING_FILE))?);
        Ok(())
    }

    pub fn mark_at_rest(&self) {
        let _ = fs::remove_file(self.folder.join(MAY_BE_MOVING_FILE));
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.folder.join(LISTING_FILE));
    }
}

impl Home {
    /// Reserves the first free name of `wanted`, `wanted-2`, `wanted-3` and so on.
    pub fn claim(&self, wanted: &SafeName) -> io::Result<Claim> {
        for number in 1..=MAX_SAME_NAME {
            let name = match number {
                1 => wanted.clone(),
                _ => format!("{wanted}-{number}").parse().map_err(io::Error::other)?,
            };
            let folder = self.create_runner(&name)?;
            let path = folder.join("name.lock");
            let lock = File::create(&path).map_err(with_path(&path))?;
            match lock.try_lock() {
                Ok(()) => return Ok(Claim { name, folder, _name_lock: lock, listing_lock: None }),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(with_path(&path)(error)),
            }
        }
        Err(io::Error::other(format!(
            "{MAX_SAME_NAME} runners named {wanted} are running: end some, or use another --name"
        )))
    }

    /// Returns `None` unless that runner is running.
    pub fn listing(&self, name: &SafeName) -> Option<Listing> {
        let file = File::open(self.runner(name).join(LISTING_FILE)).ok()?;
        let running = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        running.then(|| serde_json::from_reader(io::BufReader::new(file)).ok())?
    }

    pub fn running(&self) -> Vec<SafeName> {
        self.known_runners().into_iter().filter(|name| self.listing(name).is_some()).collect()
    }

    /// The folders of `name`, `name-2` and so on, which share the ledger in the first of them.
    pub fn folders_sharing_ledger(&self, name: &SafeName) -> Vec<PathBuf> {
        let is_numbered = |other: &SafeName| {
            let number = other.0.strip_prefix(&name.0).and_then(|rest| rest.strip_prefix('-'));
            number.and_then(|it| it.parse().ok()).is_some_and(|n| (2..=MAX_SAME_NAME).contains(&n))
        };
        // A runner that the user explicitly named `name-2` has its own ledger, and is left out.
        let others = self.known_runners().into_iter().filter(is_numbered);
        let others = others.map(|it| self.runner(&it)).filter(|it| !it.join(LEDGER_FILE).exists());
        std::iter::once(self.runner(name)).chain(others).collect()
    }

    /// The name that `runner` was started with: `dock` for a `dock-2` that shares its ledger.
    pub fn family_of(&self, runner: &SafeName) -> SafeName {
        let stem = runner.0.rsplit_once('-').and_then(|(stem, _)| stem.parse().ok());
        let shares =
            |stem: &SafeName| self.folders_sharing_ledger(stem).contains(&self.runner(runner));
        stem.filter(shares).unwrap_or_else(|| runner.clone())
    }

    /// The runners that have exited and may have left a robot moving.
    pub fn possibly_left_moving(&self) -> Vec<SafeName> {
        let is_marked = |name: &SafeName| {
            self.runner(name).join(MAY_BE_MOVING_FILE).exists() && self.listing(name).is_none()
        };
        self.known_runners().into_iter().filter(is_marked).collect()
    }

    /// Records that an exited runner's robots are at rest or have been checked by an operator.
    pub fn mark_at_rest(&self, name: &SafeName) {
        if self.listing(name).is_none() {
            let _ = fs::remove_file(self.runner(name).join(MAY_BE_MOVING_FILE));
        }
    }

    pub fn require_known(&self, name: &SafeName) -> Result<()> {
        let known = self.known_runners();
        if known.contains(name) {
            return Ok(());
        }
        let known: Vec<&str> = known.iter().map(SafeName::as_str).collect();
        let unknown = format!("no runner named `{name}` has run here");
        Err(match known.as_slice() {
            [] => eyre!("{unknown}: start one with `reins attach -- CMD`"),
            _ => eyre!("{unknown}; these have: {}", known.join(", ")),
        })
    }

    /// The sorted names of all the runners that have ever run on this machine.
    pub fn known_runners(&self) -> Vec<SafeName> {
        let entries = fs::read_dir(self.runners()).into_iter().flatten().flatten();
        let mut names: Vec<SafeName> =
            entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        names.sort();
        names
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_in_use_gets_a_number_and_a_listing_ends_with_its_claim() {
        let folder = tempfile::tempdir().unwrap();
        let (home, dock) = (Home::at(folder.path().into()), "dock".parse().unwrap());
        let mut first = home.claim(&dock).unwrap();
        assert_eq!(home.claim(&dock).unwrap().name.as_str(), "dock-2");

        let (control_token, watch_token) = (Token::random(), Token::random());
        first
            .publish(&Listing { url: "ws://127.0.0.1:1".into(), control_token, watch_token })
            .unwrap();
        assert_eq!(home.listing(&dock).unwrap().url, "ws://127.0.0.1:1");
        drop(first);
        assert!(home.listing(&dock).is_none());
    }

    #[test]
    fn a_name_cannot_leave_its_folder_or_pass_for_a_flag() {
        for bad in ["", "..", "a/b", "-x", "a b"] {
            assert!(bad.parse::<SafeName>().is_err(), "{bad}");
        }
    }
}
