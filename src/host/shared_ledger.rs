//! The SQLite file of the ledger, which holds halts and budgets. Runners of one name share it.

use std::{
    io,
    path::{Path, PathBuf},
};

use rusqlite::{Connection, TransactionBehavior, params, types::Type};

use super::{
    database::{self, DatabaseFormat},
    restore,
};
use crate::{
    control::ledger::{Ledger, LedgerRow, LedgerWrite},
    home::LEDGER_FILE,
    protocol::{Event, Json, Millis, ObjectiveUpdated, Refusal, Robot},
};

const FORMAT: DatabaseFormat = DatabaseFormat {
    version: 1,
    synchronous: "FULL",
    holds: "its objectives, but halts and the agent's budget are restored from the journal",
    schema: "
        CREATE TABLE rows (key TEXT PRIMARY KEY, version INTEGER NOT NULL, json TEXT NOT NULL);
        CREATE INDEX by_version ON rows (version);",
};

pub struct SharedLedger {
    connection: Connection,
    path: PathBuf,
    cache: LedgerCache,
}

#[derive(Clone, Default)]
struct LedgerCache {
    ledger: Ledger,
    /// The newest version read. Each write takes the next one, so a reader can fetch only new rows.
    version: i64,
    /// The rows read or written since the last [`SharedLedger::take_changes`].
    changes: Vec<LedgerRow>,
}

impl LedgerCache {
    fn put(&mut self, row: LedgerRow) {
        self.ledger.put(row.clone());
        self.changes.push(row);
    }

    fn pull(&mut self, connection: &Connection) -> rusqlite::Result<()> {
        let mut select = connection
            .prepare_cached("SELECT version, json FROM rows WHERE version > ?1 ORDER BY version")?;
        let mut rows = select.query([self.version])?;
        while let Some(row) = rows.next()? {
            // A row that cannot be read may be a halt, so it is an error and is not skipped.
            let stored = serde_json::from_str(row.get_ref(1)?.as_str()?);
            self.put(stored.map_err(|error| {
                rusqlite::Error::FromSqlConversionFailure(1, Type::Text, error.into())
            })?);
            self.version = row.get(0)?;
        }
        Ok(())
    }
}

impl SharedLedger {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let path = folder.join(LEDGER_FILE);
        let connection = database::open(&path, &FORMAT)?;
        let mut shared = Self { connection, path, cache: LedgerCache::default() };
        // Damage could hide a halt without any error, and the ledger is small enough to check whole.
        let check = "PRAGMA integrity_check(1)";
        let verdict = shared.connection.query_row(check, [], |row| row.get::<_, String>(0));
        if verdict.map_err(|error| shared.explain(error))? != "ok" {
            return Err(FORMAT.damaged(&shared.path, "it fails SQLite's integrity check"));
        }
        shared.pull().map_err(|error| shared.explain(error))?;
        Ok(shared)
    }

    pub fn explain(&self, error: rusqlite::Error) -> io::Error {
        FORMAT.explain(&self.path, error)
    }

    /// Restores from the journals what the ledger lost. Returns true if it restored an objective.
    pub fn restore(
        &mut self,
        robots: &[Robot],
        earlier: &[Event],
        objectives: Vec<ObjectiveUpdated>,
        now: Millis,
    ) -> rusqlite::Result<bool> {
        let LedgerCache { ledger, changes, .. } = &self.cache;
        let halts = restore::halts(ledger, changes, robots, earlier);
        let objectives = restore::objectives(ledger, objectives);
        if !(halts.is_empty() && objectives.is_empty()) {
            tracing::warn!(halts = halts.len(), "restoring lost halts or rounds from the journal");
            let _ = self.write(halts.iter().chain(&objectives), now)?;
        }
        Ok(!objectives.is_empty())
    }

    pub fn pull(&mut self) -> rusqlite::Result<()> {
        self.cache.pull(&self.connection)
    }

    pub fn take_changes(&mut self) -> Vec<LedgerRow> {
        std::mem::take(&mut self.cache.changes)
    }

    /// The rows that `write` would store, given the ledger as it was last read.
    pub fn plan(&self, write: &LedgerWrite, now: Millis) -> Result<Vec<LedgerRow>, Refusal> {
        self.cache.ledger.plan(write, now)
    }

    /// Applies `writes` to the newest rows in one transaction, and returns the last one's outcome.
    pub fn write<'a>(
        &mut self,
        writes: impl Iterator<Item = &'a LedgerWrite>,
        now: Millis,
    ) -> rusqlite::Result<Result<Vec<LedgerRow>, Refusal>> {
        let transaction =
            self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        self.cache.pull(&transaction)?;
        let (mut next, mut outcome) = (self.cache.clone(), Ok(Vec::new()));
        for write in writes {
            outcome = next.ledger.plan(write, now);
            for row in outcome.iter().flatten() {
                next.version += 1;
                let mut insert = transaction
                    .prepare_cached("INSERT OR REPLACE INTO rows VALUES (?1, ?2, ?3)")?;
                insert.execute(params![row.key(), next.version, Json::of(row).text()])?;
                next.put(row.clone());
            }
            if outcome.is_err() {
                next.changes.extend(next.ledger.current_row(write));
            }
        }
        for id in next.ledger.prune() {
            transaction.execute(
                "DELETE FROM rows WHERE key = ?1 AND version < ?2",
                params![LedgerRow::objective_key(&id), next.version],
            )?;
        }
        transaction.commit()?;
        self.cache = next;
        Ok(outcome)
    }
}
