//! Reads another process's SQLite database without creating or changing any of its files.

use std::{
    fs::{self, File},
    io::{self, Read},
    ops::Deref,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::Duration,
};

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, ErrorCode, OpenFlags};

const MAGIC: &[u8] = b"SQLite format 3\0";
/// The offset of the header byte that is 2 if the database uses a write-ahead log.
const WRITE_VERSION_AT: usize = 18;
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

pub struct ReadOnlyDatabase {
    connection: Connection,
    path: PathBuf,
    _copy: Option<tempfile::TempDir>,
}

fn header(path: &Path) -> io::Result<Vec<u8>> {
    let mut header = Vec::new();
    File::open(path)?.take(WRITE_VERSION_AT as u64 + 1).read_to_end(&mut header)?;
    Ok(header)
}

pub fn is_database(path: &Path) -> io::Result<bool> {
    Ok(header(path)?.starts_with(MAGIC))
}

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

impl ReadOnlyDatabase {
    /// Even a read-only connection creates or rewrites the write-ahead log's index (the `-shm`
    /// file), so this picks the options that prevent it for the files that exist.
    pub fn open(path: &Path) -> io::Result<Self> {
        let given = path.to_owned();
        let (mut path, mut copy) = (path.canonicalize()?, None);
        let log = with_suffix(&path, "-wal");
        let options = match (log.exists(), with_suffix(&path, "-shm").exists()) {
            (true, true) => "readonly_shm=1",
            // The log has no index, as after a copy from another machine. SQLite must write one, so
            // give it a temporary copy of the database.
            (true, false) => {
                let private = copy.insert(tempfile::tempdir()?).path().join("copy.db");
                fs::copy(&path, &private)?;
                fs::copy(&log, with_suffix(&private, "-wal"))?;
                path = private;
                "mode=ro"
            }
            (false, _) if header(&path)?.get(WRITE_VERSION_AT) == Some(&2) => "immutable=1",
            (false, _) => "mode=ro",
        };
        let uri = percent_encode(path.as_os_str().as_bytes(), NON_ALPHANUMERIC);
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let connection = Connection::open_with_flags(format!("file:{uri}?{options}"), flags)
            .map_err(io::Error::other)?;
        connection.busy_timeout(BUSY_TIMEOUT).map_err(io::Error::other)?;
        Ok(Self { connection, path: given, _copy: copy })
    }

    pub fn has_columns(&self, table: &str, wanted: &[&str]) -> io::Result<bool> {
        let columns = || -> rusqlite::Result<Vec<String>> {
            let mut select = self.prepare("SELECT name FROM pragma_table_info(?1)")?;
            select.query_map([table], |row| row.get(0))?.collect()
        };
        let columns = columns().map_err(|error| match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt) => io::Error::other(format!(
                "{} is damaged or cut short: copy it again, with its -wal file, or salvage it with \
                 sqlite3's .recover",
                self.path.display()
            )),
            _ => io::Error::other(error),
        })?;
        Ok(wanted.iter().all(|wanted| columns.iter().any(|column| column == wanted)))
    }
}

impl Deref for ReadOnlyDatabase {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}
