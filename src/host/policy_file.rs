//! Reads a runner's policy file, and reads it again when it changes.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use color_eyre::eyre::{Report, Result, eyre};

use super::shared_hub::SharedHub;
use crate::{
    control::{ControlInput, enforcement::PolicyInput},
    policy::Policy,
    text,
};

/// The file is polled, because editors replace it in many ways that a watch would have to follow.
const POLL_EVERY: Duration = Duration::from_millis(300);

#[derive(Clone)]
pub struct PolicyFile {
    path: PathBuf,
    text: String,
    policy: Arc<Policy>,
}

impl PolicyFile {
    pub fn open(path: &Path) -> Result<Self> {
        Self::parse(path, text::read_small_file(path)?)
    }

    fn parse(path: &Path, text: String) -> Result<Self> {
        let policy = Policy::parse(&text).map_err(|error| eyre!("{}:{error}", path.display()))?;
        Ok(Self { path: std::path::absolute(path)?, text, policy: policy.into() })
    }

    pub(super) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub(super) fn loaded(&self) -> ControlInput {
        let (file, policy) = (self.path.display().to_string(), self.policy.clone());
        ControlInput::Policy(PolicyInput::Loaded { file, policy })
    }

    /// A change is taken only once two polls agree on it, so that half a saved file is never used.
    pub(super) async fn follow(self, shared_hub: Arc<SharedHub>) {
        let mut taken: Result<String, String> = Ok(self.text.clone());
        let mut previous = taken.clone();
        loop {
            tokio::time::sleep(POLL_EVERY).await;
            let path = self.path.clone();
            let reading = tokio::task::spawn_blocking(move || text::read_small_file(&path));
            let Ok(read) = reading.await else { return };
            let read = read.map_err(|error| error.to_string());
            if std::mem::replace(&mut previous, read.clone()) != read || read == taken {
                continue;
            }
            taken.clone_from(&read);
            // The folder would push the mistake off a narrow screen.
            let folder = format!("{}/", self.folder().display());
            let brief = |error: Report| error.to_string().replacen(&folder, "", 1);
            let parse = |text| Self::parse(&self.path, text).map_err(brief);
            let changed = read.and_then(parse);
            tracing::info!(is_valid = changed.is_ok(), "the policy file has changed");
            shared_hub.handle(match changed {
                Ok(file) => file.loaded(),
                Err(cause) => ControlInput::Policy(PolicyInput::Broken(cause)),
            });
        }
    }
}
