//! Reads a runner's journal, whether the runner is alive, has exited or was killed.

use std::{io, path::Path};

use super::{Recording, RecordingBuilder, Skipped};
use crate::{
    protocol::{Body, Event, Json, RunnerState, RunnerUpdated},
    sqlite::ReadOnlyDatabase,
};

pub const FILE: &str = crate::home::JOURNAL_FILE;
pub const VERSION: i32 = 1;

/// Passes each event's `seq` and text to `take`, in order.
pub fn scan(database: &ReadOnlyDatabase, mut take: impl FnMut(u64, &str)) -> io::Result<()> {
    let version = database.pragma_query_value(None, "user_version", |row| row.get::<_, i32>(0));
    let version = version.map_err(io::Error::other)?;
    if version > VERSION {
        return Err(io::Error::other(format!(
            "it is a journal of format {version}, and this reins knows up to {VERSION}: upgrade reins"
        )));
    }
    let mut scan = || -> rusqlite::Result<()> {
        let mut select = database.prepare("SELECT seq, json FROM events ORDER BY seq")?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            take(row.get::<_, i64>(0)? as u64, row.get_ref(1)?.as_str().unwrap_or_default());
        }
        Ok(())
    };
    scan().map_err(io::Error::other)
}

pub fn is_journal(database: &Path) -> io::Result<bool> {
    ReadOnlyDatabase::open(database)?.has_columns("events", &["seq", "item", "json"])
}

/// Reads a journal as a recording. The runner is named after the folder, or after a renamed file.
pub fn read(path: &Path) -> io::Result<Recording> {
    let database = ReadOnlyDatabase::open(path)?;
    let whole_path = path.canonicalize()?;
    let named = match path.ends_with(FILE) {
        true => whole_path.parent().and_then(Path::file_name),
        false => path.file_stem(),
    };
    let runner = named.map_or("runner".into(), |name| name.to_string_lossy());
    let (mut builder, mut skipped) = (RecordingBuilder::default(), Skipped::default());
    let (mut added, mut count, mut has_exited) = (Ok(()), 0, false);
    let scanned = scan(&database, |seq, text| match Json::parse(text).map(Event::decode) {
        _ if added.is_err() => {}
        Ok(event) => {
            has_exited = matches!(
                event.body,
                Body::RunnerUpdated(RunnerUpdated { state: RunnerState::Exited, .. })
            );
            (added, count) = (builder.add(&runner, event.into()), count + 1);
        }
        Err(error) => skipped.note(format!("event {seq} was skipped: {error}")),
    });
    added?;
    match scanned {
        Err(error) if count == 0 => return Err(error),
        Err(error) => skipped.note(format!("only its first {count} events can be read: {error}")),
        Ok(()) => {}
    }
    let mut recording = builder.finish()?;
    recording.warnings = skipped.into_warnings();
    if !has_exited {
        recording
            .warnings
            .push(format!("{runner} logged no exit: it was killed, or is still running"));
    }
    Ok(recording)
}
