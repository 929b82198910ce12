//! Opens a runner's SQLite files, and keeps one from a newer version untouched.

use std::{io, path::Path, time::Duration};

use rusqlite::{Connection, config::DbConfig};

/// Another runner of the same name holds the ledger only for one small transaction.
const BUSY_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Format {
    pub version: i32,
    pub schema: &'static str,
    /// `NORMAL` survives the death of the process; `FULL` also that of the machine.
    pub synchronous: &'static str,
    /// What is lost with the file.
    pub holds: &'static str,
}

pub fn open(path: &Path, format: &Format) -> io::Result<Connection> {
    let Format { version: current, schema, synchronous, holds } = format;
    let refusal = |cause| io::Error::other(format!("{}: {cause}", path.display()));
    let failed =
        |error| refusal(format!("{error}; move it aside to start a new one, without {holds}"));
    // SQLite does not wait for a rival while it sets a new file up.
    let setup = std::fs::File::open(path.parent().unwrap_or(path))?;
    setup.lock()?;
    let connection = Connection::open(path).map_err(failed)?;
    connection.busy_timeout(BUSY_TIMEOUT).map_err(failed)?;
    let version: i32 =
        connection.pragma_query_value(None, "user_version", |row| row.get(0)).map_err(failed)?;
    if version > *current {
        // Closing would otherwise move its write-ahead log into it.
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
