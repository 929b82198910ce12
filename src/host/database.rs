//! Opens a runner's SQLite files, and keeps one from a newer version untouched.

use std::{io, path::Path, time::Duration};

use rusqlite::Connection;

/// Another runner of the same name holds the ledger only for one small transaction.
const BUSY_PATIENCE: Duration = Duration::from_secs(1);

pub struct Format {
    pub version: i32,
    pub schema: &'static str,
    /// `NORMAL` survives the death of the process; `FULL` also that of the machine.
    pub synchronous: &'static str,
}

pub fn open(path: &Path, format: &Format) -> io::Result<Connection> {
    let failed = |error| {
        io::Error::other(format!("{}: {error}; move it aside to start a new one", path.display()))
    };
    // SQLite does not wait for a rival while it sets a new file up.
    let setup = std::fs::File::open(path.parent().unwrap_or(path))?;
    setup.lock()?;
    let connection = Connection::open(path).map_err(failed)?;
    connection.busy_timeout(BUSY_PATIENCE).map_err(failed)?;
    let version = check_version(&connection, path, format)?;
    let Format { version: current, schema, synchronous } = format;
    let mut script = format!("PRAGMA journal_mode = WAL; PRAGMA synchronous = {synchronous};");
    if version == 0 {
        script += &format!("BEGIN; {schema} PRAGMA user_version = {current}; COMMIT;");
    }
    connection.execute_batch(&script).map_err(failed)?;
    Ok(connection)
}

/// 0 for a new file.
fn check_version(connection: &Connection, path: &Path, format: &Format) -> io::Result<i32> {
    let version = connection.pragma_query_value(None, "user_version", |row| row.get(0));
    let cause = match version {
        Ok(version) if version <= format.version => return Ok(version),
        Ok(version) => format!(
            "it has format {version}, and this reins knows up to {}: upgrade reins",
            format.version
        ),
        Err(error) => format!("{error}; move it aside to start a new one"),
    };
    Err(io::Error::other(format!("{}: {cause}", path.display())))
}
