//! The tokens that a runner has issued to named operators. Each is a file in the runner's folder.

use std::{fs, io, os::unix::fs::DirBuilderExt, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{Home, SafeName, Token, private_file, with_path};
use crate::protocol::{Millis, Role};

const MAX_OPERATORS: usize = 200;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OperatorToken {
    pub operator: String,
    pub role: Role,
    pub issued_at: Millis,
    pub token: Token,
}

impl Home {
    fn operators(&self, runner: &SafeName) -> PathBuf {
        self.runner(runner).join("operators")
    }

    /// Sorted by name. A file that cannot be read gives an error in its place, and admits nobody.
    pub fn operator_tokens(&self, runner: &SafeName) -> Vec<io::Result<OperatorToken>> {
        let entries = fs::read_dir(self.operators(runner)).into_iter().flatten().flatten();
        let mut paths = Vec::from_iter(entries.map(|entry| entry.path()));
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
        paths.sort();
        let read = |path: &PathBuf| {
            let issued = fs::read(path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
            issued.map_err(with_path(path))
        };
        paths.iter().take(MAX_OPERATORS).map(read).collect()
    }

    pub fn issue_token(&self, runner: &SafeName, issued: &OperatorToken) -> io::Result<()> {
        if self.operator_tokens(runner).len() == MAX_OPERATORS {
            let advice = format!("{runner} has tokens for {MAX_OPERATORS} operators: revoke some");
            return Err(io::Error::other(advice));
        }
        let folder = self.operators(runner);
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)
            .map_err(with_path(&folder))?;
        let file = private_file(&folder, &serde_json::to_string(issued)?)?;
        file.as_file().sync_all().map_err(with_path(&folder))?;
        file.persist_noclobber(folder.join(format!("{}.json", issued.operator)))?;
        Ok(())
    }

    pub fn revoke_token(&self, runner: &SafeName, operator: &SafeName) -> io::Result<()> {
        let folder = self.operators(runner);
        fs::remove_file(folder.join(format!("{operator}.json")))?;
        // Without this, a power cut could bring the token back.
        fs::File::open(&folder)?.sync_all()
    }
}
