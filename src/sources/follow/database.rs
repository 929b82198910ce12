//! Reads new events from motebit's SQLite database.

use std::{io, path::Path};

use rusqlite::{OptionalExtension, types::ValueRef};
use serde_json::Value;

use super::{
    PollOutcome,
    intake::{Intake, ReadPass},
    record::Record,
    tail::FileStamp,
    unknown_kind,
};
use crate::{protocol::Json, sqlite::ReadOnlyDatabase};

const COLUMNS: [&str; 6] =
    ["event_id", "motebit_id", "event_type", "payload", "version_clock", "timestamp"];
/// Rows are read in small pages, so that motebit's checkpoints never wait for this runner.
const PAGE_ROWS: usize = 500;

pub struct Database {
    pub pass: ReadPass,
    identity: (u64, u64),
    /// The last row read, with its `event_id`, since SQLite reuses the row ids of deleted rows.
    last: Option<(i64, Json)>,
}

fn json(value: ValueRef) -> Json {
    Json::of(&match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
    })
}

impl Database {
    pub fn open(path: &Path, label: &str) -> io::Result<Self> {
        let identity = FileStamp::from(path.metadata()?).identity;
        let database = ReadOnlyDatabase::open(path)?;
        if !database.has_columns("events", &COLUMNS)? {
            // The table may still appear, from a write-ahead log, so this error is not permanent.
            let cause = match database.has_columns("events", &["seq", "json"])? {
                true => "it is a runner's journal: give its path to `reins open`".into(),
                false => {
                    unknown_kind("it is a database without motebit's table `events`").to_string()
                }
            };
            return Err(io::Error::other(cause));
        }
        Ok(Self { pass: ReadPass::new(label, "row"), identity, last: None })
    }

    /// Each poll opens a new connection, so that motebit can remove its write-ahead log at exit.
    pub fn poll(&mut self, path: &Path, intake: &mut Intake) -> io::Result<PollOutcome> {
        if FileStamp::from(path.metadata()?).identity != self.identity {
            return Ok(PollOutcome::Replaced(Some("was replaced")));
        }
        let database = ReadOnlyDatabase::open(path)?;
        loop {
            let rows = match self.next_page(&database) {
                Ok(Some(rows)) => rows,
                Ok(None) => return Ok(PollOutcome::Replaced(Some("lost rows"))),
                Err(error)
                    if error.sqlite_error_code() == Some(rusqlite::ErrorCode::NotADatabase) =>
                {
                    return Ok(PollOutcome::Replaced(Some("was rewritten")));
                }
                Err(error) => return Err(io::Error::other(error)),
            };
            let is_last = rows.len() < PAGE_ROWS;
            for (number, record) in rows {
                self.last = record.0.get("event_id").map(|id| (number, id.clone()));
                intake.take(&mut self.pass, number.unsigned_abs(), record.event());
            }
            if is_last {
                intake.caught_up(&mut self.pass);
                return Ok(PollOutcome::Current);
            }
        }
    }

    /// Reads the next rows. Returns `None` if the last row read has been deleted or changed.
    fn next_page(
        &self,
        database: &ReadOnlyDatabase,
    ) -> rusqlite::Result<Option<Vec<(i64, Record)>>> {
        let snapshot = database.unchecked_transaction()?;
        if let Some((number, id)) = &self.last {
            let select = "SELECT event_id FROM events WHERE rowid = ?1";
            let now = snapshot.query_row(select, [number], |row| row.get_ref(0).map(json));
            if now.optional()?.as_ref() != Some(id) {
                return Ok(None);
            }
        }
        // Read only plan events' payloads. The others hold a person's conversations and memories.
        let columns =
            COLUMNS.join(", ").replace("payload", "iif(event_type LIKE 'plan%', payload, NULL)");
        let mut select = snapshot.prepare(&format!(
            "SELECT {columns}, rowid FROM events WHERE rowid > ?1 ORDER BY rowid LIMIT {PAGE_ROWS}"
        ))?;
        let after = self.last.as_ref().map_or(i64::MIN, |(number, _)| *number);
        let rows = select.query_map([after], |row| {
            let field = |(index, name): (usize, &str)| Ok((name.into(), json(row.get_ref(index)?)));
            let fields: rusqlite::Result<_> = COLUMNS.into_iter().enumerate().map(field).collect();
            Ok((row.get(COLUMNS.len())?, Record(fields?)))
        })?;
        rows.collect::<Result<_, _>>().map(Some)
    }
}
