//! Opens a runner's SQLite files. A file from a newer reins is refused and left unchanged.

use std::{fmt::Display, io, path::Path, time::Duration};

use rusqlite::{
    Connection,
    ErrorCode::{DatabaseCorrupt, NotADatabase, Unknown},
    config::DbConfig,
};

use crate::sqlite::with_suffix;

/// Another runner of the same name locks the ledger only for one small transaction at a time.
const BUSY_TIMEOUT: Duration = Duration::from_secs(1);

pub struct DatabaseFormat {
    pub version: i32,
    pub schema: &'static str,
    /// SQLite's `synchronous` pragma. `NORMAL` survives a crash, and `FULL` also a power cut.
    pub synchronous: &'static str,
    /// What the user loses by moving the file aside, for the error message.
    pub holds: &'static str,
}

impl DatabaseFormat {
    /// Names the file that `error` came from and, if the file is damaged, says what to do.
    pub fn explain(&self, path: &Path, error: rusqlite::Error) -> io::Error {
        // A missing table is `Unknown`, and a value of the wrong kind has no code.
        match error.sqlite_error_code() {
            None | Some(DatabaseCorrupt | NotADatabase | Unknown) => self.damaged(path, error),
            // The disk or another process is at fault, so moving the file aside would mend nothing.
            _ => io::Error::other(format!("{}: {error}", path.display())),
        }
    }

    pub fn damaged(&self, path: &Path, cause: impl Display) -> io::Error {
        let (path, holds) = (path.display(), self.holds);
        io::Error::other(format!(
            "{path} is damaged ({cause}): move it aside, with any -wal and -shm files, and start \
             the runner again. That loses {holds}"
        ))
    }
}

/// SQLite reads the missing end of a page as zeros, so it may not notice such a cut until much
/// later. A write-ahead log may hold that page whole, after a crash.
fn is_cut_short(path: &Path, page_bytes: u32) -> bool {
    let length = |path: &Path| path.metadata().map_or(0, |metadata| metadata.len());
    length(&with_suffix(path, "-wal")) == 0 && !length(path).is_multiple_of(page_bytes.into())
}

pub fn open(path: &Path, format: &DatabaseFormat) -> io::Result<Connection> {
    let DatabaseFormat { version: current, schema, synchronous, .. } = format;
    let refusal = |cause| io::Error::other(format!("{}: {cause}", path.display()));
    let failed = |error| format.explain(path, error);
    // Lock the folder, as SQLite's busy timeout does not apply while a new file is being set up.
    let setup = std::fs::File::open(path.parent().unwrap_or(path))?;
    setup.lock()?;
    let connection = Connection::open(path).map_err(failed)?;
    connection.busy_timeout(BUSY_TIMEOUT).map_err(failed)?;
    let version: i32 =
        connection.pragma_query_value(None, "user_version", |row| row.get(0)).map_err(failed)?;
    if version > *current {
        // Otherwise closing the connection would change the file, by merging its write-ahead log.
        connection
            .set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)
            .map_err(failed)?;
        let cause = format!("it has format {version}, and this reins knows up to {current}");
        return Err(refusal(format!("{cause}: upgrade reins")));
    }
    let page_bytes = connection.pragma_query_value(None, "page_size", |row| row.get(0));
    if version > 0 && is_cut_short(path, page_bytes.map_err(failed)?) {
        return Err(format.damaged(path, "it is cut short"));
    }
    let mut script = format!("PRAGMA journal_mode = WAL; PRAGMA synchronous = {synchronous};");
    if version == 0 {
        script += &format!("BEGIN; {schema} PRAGMA user_version = {current}; COMMIT;");
    }
    connection.execute_batch(&script).map_err(failed)?;
    Ok(connection)
}
