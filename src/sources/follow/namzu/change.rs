//! Writes to a Namzu store as Namzu does: a complete file is hard-linked to the next revision's
//! name. If that name already exists, another writer got there first.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use color_eyre::eyre::{Report, eyre};
use tempfile::NamedTempFile;

use super::{NamzuStore, Record, Revision, head, is_goal, revision_file, unknown_schema};
use crate::{
    clock::Now,
    control::objective::{self, ObjectiveChange},
    protocol::{Json, Objective, Refusal, RefusalCode},
};

/// If another writer gets there first, the change is retried on its revision, up to this often.
const MAX_TRIES: usize = 100;

impl NamzuStore {
    /// Applies `change` to an objective. Returns true if that wrote a new revision.
    pub fn change(&self, id: &str, change: &ObjectiveChange) -> Result<bool, Refusal> {
        let failed = |error: io::Error| {
            RefusalCode::Storage.because(format!("{id} could not be written to the store: {error}"))
        };
        let revisions = self.revisions(id);
        for _ in 0..MAX_TRIES {
            let (stored, permissions) = self.current(id)?;
            let next = objective::apply(&stored.objective, change, Now::read().wall_ms)?;
            if controlled_fields(&next) == controlled_fields(&stored.objective) {
                return Ok(false);
            }
            let text = revised(stored, &next).map_err(failed)?;
            fs::create_dir_all(&revisions).map_err(failed)?;
            let draft = finished_file(&revisions, &text, &permissions).map_err(failed)?;
            match fs::hard_link(draft.path(), revision_file(&revisions, next.revision)) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => continue,
                linked => linked.map_err(failed)?,
            }
            // The hard link is the commit. As in Namzu, failing to update the copy is not an error.
            let synced = fs::File::open(&revisions).and_then(|folder| folder.sync_all());
            let copied = finished_file(&self.folder, &text, &permissions)
                .and_then(|copy| Ok(copy.persist(self.copy(id))?));
            if let Err(error) = synced.and(copied) {
                tracing::warn!(id, %error, "a revision was written, but not synced or copied");
            }
            return Ok(true);
        }
        Err(RefusalCode::Storage
            .because(format!("another writer kept changing {id}: send it again")))
    }

    /// Reads the objective's current revision, and fails if it is not safe to write the next one.
    fn current(&self, id: &str) -> Result<(Revision, fs::Permissions), Refusal> {
        let damaged = |cause: Report| {
            RefusalCode::Storage.because(format!("{id} was left as it is: {cause:#}"))
        };
        // Read the copy first, or a concurrent write could make it look ahead of the revisions.
        let copied = Revision::read(&self.copy(id)).map_or(0, |copy| copy.objective.revision);
        let number = head(&self.revisions(id)).map_err(|error| damaged(error.into()))?;
        let path =
            if number == 0 { self.copy(id) } else { revision_file(&self.revisions(id), number) };
        let missing = |_| RefusalCode::NotFound.because(format!("the store has no objective {id}"));
        let permissions = path.metadata().map_err(missing)?.permissions();
        let stored = Revision::read(&path).map_err(damaged)?;
        if is_goal(&stored.fields) {
            let message = format!("{id} is a goal of Namzu's CLI, which reins can only watch");
            return Err(RefusalCode::Unsupported.because(message));
        }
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
            let cause = eyre!("its copy is ahead of its revisions, which Namzu refuses too");
            return Err(damaged(cause));
        }
        Ok((stored, permissions))
    }
}

/// The fields that decide whether a command changed anything. A new reason alone does not count.
fn controlled_fields(objective: &Objective) -> impl PartialEq + use<> {
    let code = objective.blocked_reason.as_ref().map(|block| block.code);
    (objective.phase, code, objective.max_rounds)
}

/// Returns the next revision's text. Fields that reins does not change or know are preserved.
fn revised(stored: Revision, next: &Objective) -> io::Result<String> {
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

/// Writes a temporary file with the last revision's permissions, as Namzu may be another user.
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
