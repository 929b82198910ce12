//! Writes to a Namzu store as Namzu does: a finished file is hard-linked to the next revision's
//! name, and whoever finds that name taken has lost.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use tempfile::NamedTempFile;

use color_eyre::eyre::{Report, eyre};

use super::{Record, Store, Stored, head, revision_file, unknown_schema};
use crate::{
    clock::Now,
    control::objective::{self, ObjectiveChange},
    protocol::{Json, Objective, Refusal, RefusalCode},
};

/// A stop that loses to another writer is applied to the winner's record, this often at most.
const MAX_TRIES: usize = 100;

impl Store {
    /// True if it wrote a revision.
    pub fn change(&self, id: &str, change: &ObjectiveChange) -> Result<bool, Refusal> {
        let failed = |error: io::Error| {
            RefusalCode::Storage.because(format!("{id} could not be written to the store: {error}"))
        };
        let revisions = self.revisions(id);
        for _ in 0..MAX_TRIES {
            let (stored, permissions) = self.current(id)?;
            let next = objective::apply(&stored.objective, change, Now::read().wall_ms)?;
            if stance(&next) == stance(&stored.objective) {
                return Ok(false);
            }
            let text = revised(stored, &next).map_err(failed)?;
            fs::create_dir_all(&revisions).map_err(failed)?;
            let draft = finished_file(&revisions, &text, &permissions).map_err(failed)?;
            match fs::hard_link(draft.path(), revision_file(&revisions, next.revision)) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => continue,
                linked => linked.map_err(failed)?,
            }
            // The link is the commit. Namzu too only tries to bring the copy up to date.
            let _ = fs::File::open(&revisions).and_then(|folder| folder.sync_all());
            let _ = finished_file(&self.folder, &text, &permissions)
                .map(|copy| copy.persist(self.copy(id)));
            return Ok(true);
        }
        Err(RefusalCode::Storage
            .because(format!("another writer kept changing {id}: send it again")))
    }

    /// The record that Namzu would read, if it is one that may be built on.
    fn current(&self, id: &str) -> Result<(Stored, fs::Permissions), Refusal> {
        let damaged = |cause: Report| {
            RefusalCode::Storage.because(format!("{id} was left as it is: {cause:#}"))
        };
        // Read before the revisions: a copy that is ahead of those is then no mere race.
        let copied = Stored::read(&self.copy(id)).map_or(0, |copy| copy.objective.revision);
        let number = head(&self.revisions(id)).map_err(|error| damaged(error.into()))?;
        let path =
            if number == 0 { self.copy(id) } else { revision_file(&self.revisions(id), number) };
        let missing = |_| RefusalCode::NotFound.because(format!("the store has no objective {id}"));
        let permissions = path.metadata().map_err(missing)?.permissions();
        let stored = Stored::read(&path).map_err(damaged)?;
        if let Some(cause) = unknown_schema(&stored.fields) {
            let message = format!("{id} was left as it is: {cause}; upgrade reins");
            return Err(RefusalCode::Unsupported.because(message));
        }
        if stored.objective.id != id || number > 0 && stored.objective.revision != number {
            return Err(damaged(eyre!("{} holds another id or revision", path.display())));
        }
        if stored.objective.revision == 0 {
            return Err(damaged(eyre!("it has no revision number")));
        }
        if copied > stored.objective.revision {
            return Err(damaged(eyre!(
                "its copy is ahead of its revisions, which Namzu refuses too"
            )));
        }
        Ok((stored, permissions))
    }
}

/// What a command can change. A second cancel with another reason changes nothing.
fn stance(objective: &Objective) -> impl PartialEq + use<> {
    let code = objective.blocked_reason.as_ref().map(|block| block.code);
    (objective.phase, code, objective.max_rounds)
}

/// Keeps every other field as it was, known or not.
fn revised(stored: Stored, next: &Objective) -> io::Result<String> {
    let Record(mut fields) = stored.fields;
    fields.insert("revision".into(), Json::of(&next.revision));
    fields.insert("phase".into(), Json::of(&next.phase));
    if next.max_rounds != stored.objective.max_rounds {
        fields.insert("maxRounds".into(), Json::of(&next.max_rounds));
    }
    fields.insert("updatedAt".into(), Json::of(&next.updated_at));
    match &next.blocked_reason {
        Some(block) => fields.insert("blockedReason".into(), Json::of(block)),
        None => fields.shift_remove("blockedReason"),
    };
    Ok(serde_json::to_string_pretty(&fields)? + "\n")
}

/// With the last revision's permissions, since Namzu may run as another user.
fn finished_file(
    folder: &Path,
    text: &str,
    permissions: &fs::Permissions,
) -> io::Result<NamedTempFile> {
    let mut file = tempfile::Builder::new().prefix("reins-").suffix(".tmp").tempfile_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().set_permissions(permissions.clone())?;
    file.as_file().sync_all()?;
    Ok(file)
}
