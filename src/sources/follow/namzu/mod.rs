//! A Namzu objective store: for each objective a folder of immutable revisions, and a copy.

mod change;

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use color_eyre::eyre::{Report, Result, WrapErr, bail, eyre};

use super::{
    intake::{Intake, Reading, Tally},
    record::Record,
    tail::Stamp,
};
use crate::protocol::{Json, Level, Objective, limits};

const REVISIONS: &str = ".revisions";
const SCHEMA_VERSION: f64 = 1.0;
/// How far back an objective's past is read.
const MAX_REVISIONS: u64 = 1_000;
const MAX_OBJECTIVES: usize = 20_000;

pub struct Store {
    folder: PathBuf,
    /// By the name of their folder of revisions.
    objectives: BTreeMap<OsString, Watched>,
    reading: Reading,
}

#[derive(Default)]
struct Watched {
    id: Option<String>,
    /// Of its folder and its copy, when it was last read.
    stamps: [Option<Stamp>; 2],
    /// The newest revision file; 0 with none.
    head: u64,
    is_unreadable: bool,
}

struct Stored {
    objective: Objective,
    fields: Record,
}

/// How Namzu spells an id as a folder's name.
fn escaped(id: &str) -> String {
    let spell = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii_alphanumeric() || b"_-".contains(&byte) => {
            char::from(byte).into()
        }
        _ => format!("~{unit:04x}"),
    };
    if id.is_empty() { "~empty".into() } else { id.encode_utf16().map(spell).collect() }
}

fn revision_file(revisions: &Path, number: u64) -> PathBuf {
    revisions.join(format!("{number}.json"))
}

/// The highest revision in a folder; 0 with none.
fn head(revisions: &Path) -> io::Result<u64> {
    let entries = match revisions.read_dir() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(0),
        entries => entries?,
    };
    let numbers = entries.flatten().filter_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        let digits = name.strip_suffix(".json").filter(|digits| !digits.starts_with(['0', '+']))?;
        digits.parse::<u64>().ok().filter(|number| *number < 1 << 53)
    });
    Ok(numbers.max().unwrap_or(0))
}

impl Stored {
    fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        let most = limits::MISSION_BYTES as u64;
        let read = File::open(path).and_then(|file| file.take(most + 1).read_to_end(&mut bytes));
        if read? as u64 > most {
            bail!("over the limit of 1 MiB");
        }
        let (text, _, false) = encoding_rs::UTF_8.decode(&bytes) else {
            bail!("not UTF-8 text");
        };
        let json = Json::parse(&text).wrap_err("not JSON")?;
        let fields = Record::new(&json);
        let objective = json.read().map_err(|error| {
            eyre!(unknown_schema(&fields).unwrap_or_else(|| format!("not an objective: {error}")))
        })?;
        Ok(Self { objective, fields })
    }
}

/// Namzu reads a record without a version as being of the first.
fn unknown_schema(fields: &Record) -> Option<String> {
    let version = fields.0.get("schemaVersion")?;
    (version.read::<f64>().ok() != Some(SCHEMA_VERSION)).then(|| {
        format!(
            "its schemaVersion is {}, and this reins knows only {SCHEMA_VERSION}",
            version.text()
        )
    })
}

fn copies(folder: &Path) -> io::Result<impl Iterator<Item = PathBuf> + use<>> {
    let paths = folder.read_dir()?.flatten().map(|entry| entry.path());
    Ok(paths
        .filter(|path| path.extension().is_some_and(|ending| ending == "json") && path.is_file()))
}

impl Store {
    /// `path` is the store's `objectives` folder, or the one above it. `None` if it is neither.
    pub fn open(path: &Path) -> Option<Self> {
        let is_store = |folder: &Path| {
            let is_objective = |path: PathBuf| Stored::read(&path).is_ok();
            folder.ends_with("objectives") && folder.is_dir()
                || folder.join(REVISIONS).is_dir()
                || copies(folder).is_ok_and(|copies| copies.take(100).any(is_objective))
        };
        let folder = [path.join("objectives"), path.into()].into_iter().find(|at| is_store(at))?;
        Some(Self { folder, objectives: BTreeMap::new(), reading: Reading::new("", "file") })
    }

    fn revisions(&self, id: &str) -> PathBuf {
        self.folder.join(REVISIONS).join(escaped(id))
    }

    fn copy(&self, id: &str) -> PathBuf {
        let name = if id.contains(['/', '\\', '\0']) { escaped(id) } else { id.into() };
        self.folder.join(name + ".json")
    }

    pub fn has(&self, id: &str) -> bool {
        self.revisions(id).exists() || self.copy(id).exists()
    }

    pub fn tally(&self) -> Tally {
        let unreadable = self.objectives.values().filter(|watched| watched.is_unreadable).count();
        Tally { unreadable: unreadable as u64, encrypted: 0 }
    }

    pub fn poll(&mut self, intake: &mut Intake) -> io::Result<()> {
        let revisions = self.folder.join(REVISIONS);
        let mut present = BTreeMap::<OsString, Option<PathBuf>>::new();
        for copy in copies(&self.folder)? {
            let stem = copy.file_stem().unwrap_or_default();
            // A copy's name is the id, unless the id had to be escaped there too.
            let name = match revisions.join(stem).is_dir() {
                true => stem.into(),
                false => escaped(&stem.to_string_lossy()).into(),
            };
            present.insert(name, Some(copy));
        }
        for entry in revisions.read_dir().into_iter().flatten().flatten() {
            if entry.path().is_dir() {
                present.entry(entry.file_name()).or_default();
            }
        }
        if present.len() > MAX_OBJECTIVES {
            return Err(io::Error::other("it is over the limit of 20,000 objectives"));
        }
        let mut before = std::mem::take(&mut self.objectives);
        for (name, copy) in present {
            let mut watched = before.remove(&name).unwrap_or_default();
            self.refresh(&mut watched, &revisions.join(&name), copy.as_deref(), intake);
            self.objectives.insert(name, watched);
        }
        for id in before.into_values().filter_map(|watched| watched.id).filter(|id| !self.has(id)) {
            intake.objectives.remove(&id);
            intake.tell(
                Level::Warning,
                format!("{id} is gone from the store; it is shown as it last was"),
            );
        }
        Ok(())
    }

    fn refresh(
        &self,
        watched: &mut Watched,
        revisions: &Path,
        copy: Option<&Path>,
        intake: &mut Intake,
    ) {
        let stamps = [Some(revisions), copy].map(|path| Some(path?.metadata().ok()?.into()));
        // Two writes within one tick of the file system's clock leave one stamp.
        let has_next = revision_file(revisions, watched.head + 1).exists();
        if stamps == watched.stamps && !has_next && !watched.is_unreadable {
            return;
        }
        let was_told = watched.is_unreadable && stamps == watched.stamps;
        watched.stamps = stamps;
        let found = head(revisions).map_err(Report::new);
        let path = match (&found, copy) {
            (Ok(0), None) => return,
            (Ok(0), Some(copy)) => copy.into(),
            (Ok(number), _) => revision_file(revisions, *number),
            (Err(_), _) => revisions.into(),
        };
        watched.head = *found.as_ref().unwrap_or(&0);
        let stored = found.and_then(|_| Stored::read(&path));
        watched.is_unreadable = stored.is_err();
        let Stored { objective, fields } = match stored {
            Ok(stored) => stored,
            Err(_) if was_told => return,
            Err(cause) => return self.complain(&path, cause, intake),
        };
        watched.id = Some(objective.id.clone());
        let shown = intake.objectives.get(&objective.id);
        if shown == Some(&objective) {
            return;
        }
        let first = shown.map_or(0, |shown| shown.revision) + 1;
        for number in first.max(watched.head.saturating_sub(MAX_REVISIONS))..watched.head {
            let earlier = revision_file(revisions, number);
            match Stored::read(&earlier) {
                Ok(stored) => intake.objective(stored.objective),
                Err(cause) if earlier.exists() => self.complain(&earlier, cause, intake),
                Err(_) => {}
            }
        }
        if let Some(cause) = unknown_schema(&fields) {
            self.complain(&path, eyre!("{cause}, so it cannot be controlled"), intake);
        }
        intake.objective(objective);
    }

    fn complain(&self, path: &Path, cause: Report, intake: &mut Intake) {
        let file = path.strip_prefix(&self.folder).unwrap_or(path).display();
        intake.complain(&self.reading, format!("{file}: {cause:#}"));
    }
}
