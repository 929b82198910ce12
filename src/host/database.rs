//! Opens a runner's SQLite files. A file from a newer reins is refused and left unchanged.

use std::{io, path::Path, time::Duration};

use rusqlite::{Connection, config::DbConfig};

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

pub fn open(path: &Path, format: &DatabaseFormat) -> io::Result<Connection> {
    let DatabaseFormat { version: current, schema, synchronous, holds } = format;
    let refusal = |cause| io::Error::other(format!("{}: {cause}", path.display()));
    let failed =
        |error| refusal(format!("{error}; move it aside to start a new one, without {holds}"));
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
    let mut script = format!("PRAGMA journal_mode = WAL; PRAGMA synchronous = {synchronous};");
    if version == 0 {
        script += &format!("BEGIN; {schema} PRAGMA user_version = {current}; COMMIT;");
    }
    connection.execute_batch(&script).map_err(failed)?;
    Ok(connection)
}
