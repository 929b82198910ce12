//! A log file of bounded size. When `FILE` is full it is renamed to `FILE.1`, and begins again.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use rustix::fs::OFlags;

use crate::text;

pub struct LogFile {
    path: PathBuf,
    max_bytes: u64,
}

impl LogFile {
    /// Refuses a file that holds something other than a log, which rotation would destroy.
    pub fn open(path: &Path, max_bytes: u64) -> io::Result<Self> {
        if open_to_append(path)?.metadata()?.len() > 0 && !starts_with_a_time(path) {
            return Err(io::Error::other("it holds something other than a log"));
        }
        // Rotation must rename the file, and not a link to it such as /dev/stderr.
        Ok(Self { path: fs::canonicalize(path).unwrap_or_else(|_| path.into()), max_bytes })
    }

    /// Opens the file anew each time, so that several processes can share it and a user can delete it.
    pub fn append(&self, line: &str) -> io::Result<()> {
        let mut file = open_to_append(&self.path)?;
        if file.metadata()?.len() + line.len() as u64 > self.max_bytes {
            fs::rename(&self.path, self.path.with_added_extension("1"))?;
            file = open_to_append(&self.path)?;
        }
        file.write_all(line.as_bytes())
    }
}

fn open_to_append(path: &Path) -> io::Result<File> {
    // Without this flag, a named pipe that nobody reads would block the command for ever.
    let nonblocking = OFlags::NONBLOCK.bits().cast_signed();
    File::options().create(true).append(true).mode(0o600).custom_flags(nonblocking).open(path)
}

fn starts_with_a_time(path: &Path) -> bool {
    let start = File::open(path).and_then(|file| text::read_prefix(file, 64)).unwrap_or_default();
    start.split(' ').next().is_some_and(|word| word.parse::<jiff::Timestamp>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_lines_are_kept_in_two_files_of_bounded_size() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("reins.log");
        let log = LogFile::open(&path, 10).unwrap();
        (10..20).for_each(|number| log.append(&format!("{number}\n")).unwrap());
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
        assert_eq!([read("reins.log.1"), read("reins.log")], ["16\n17\n18\n", "19\n"]);
        assert_eq!(folder.path().read_dir().unwrap().count(), 2);
    }

    #[test]
    fn an_earlier_log_is_continued_and_any_other_file_is_left_alone() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (text, is_log) in
            [("2026-01-02T03:04:05.6Z  INFO x\n", true), ("{\"steps\": []}", false)]
        {
            fs::write(&file, text).unwrap();
            assert_eq!(LogFile::open(file.path(), 100).is_ok(), is_log);
            assert_eq!(fs::read_to_string(&file).unwrap(), text);
        }
    }
}
