//! Reads a Namzu store of objectives or of goals. Each has a folder of revisions, and a copy of the
//! latest one.

mod change;
mod goal;

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use color_eyre::eyre::{Report, Result, WrapErr, bail, eyre};

use super::{
    intake::{Intake, ReadPass, SkipCounts},
    record::{Doubt, Kind, Record},
    tail::FileStamp,
};
use crate::protocol::{Json, Level, Objective, limits};

const REVISIONS: &str = ".revisions";
const SCHEMA_VERSION: f64 = 1.0;
/// How many of an objective's earlier revisions are read.
const MAX_REVISIONS: u64 = 1_000;
const MAX_OBJECTIVES: usize = 20_000;

pub struct NamzuStore {
    pub kind: Kind,
    folder: PathBuf,
    /// A folder of goals beside the objectives, of which the operator has not been told yet.
    unshown_goals: Option<PathBuf>,
    /// The objectives, keyed by the name of their folder of revisions.
    objectives: BTreeMap<OsString, WatchedObjective>,
    pass: ReadPass,
}

#[derive(Default)]
struct WatchedObjective {
    id: Option<String>,
    /// The stamps of the revisions folder and of the copy, when they were last read.
    stamps: [Option<FileStamp>; 2],
    /// The highest revision number, or 0 if there are no revision files.
    head: u64,
    is_unreadable: bool,
}

struct Revision {
    objective: Objective,
    fields: Record,
    is_cleared: bool,
    time_doubt: Option<Doubt>,
}

/// Escapes an id the way Namzu does for a folder's name.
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

/// The highest revision number in a folder, or 0 if it has none.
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

impl Revision {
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
        let (mut objective, is_cleared) = match is_goal(&fields) {
            true => goal::read(&json).map_err(|error| eyre!("not a goal: {error}"))?,
            false => json.read().map(|objective| (objective, false)).map_err(|error| {
                let unknown = unknown_schema(&fields);
                eyre!(unknown.unwrap_or_else(|| format!("not an objective: {error}")))
            })?,
        };
        let (at, time_doubt) = fields.time("updatedAt");
        objective.updated_at = at.unwrap_or_default();
        Ok(Self { objective, fields, is_cleared, time_doubt })
    }

    /// The objective to show, given the ones that are shown now.
    fn shown(&self, intake: &Intake) -> Objective {
        match intake.objectives.get(&self.objective.id).filter(|_| self.is_cleared) {
            Some(last) => goal::after_clearing(last, self.objective.clone()),
            None => self.objective.clone(),
        }
    }
}

fn is_goal(fields: &Record) -> bool {
    fields.has(&["storageRevision", "goal"])
}

/// Describes a schema version that reins does not know. As in Namzu, a missing version means 1.
fn unknown_schema(fields: &Record) -> Option<String> {
    let version = fields.0.get("schemaVersion")?;
    (version.read::<f64>().ok() != Some(SCHEMA_VERSION)).then(|| {
        let version = version.text();
        format!("its schemaVersion is {version}, and this reins knows only {SCHEMA_VERSION}")
    })
}

fn copies(folder: &Path) -> io::Result<impl Iterator<Item = PathBuf> + use<>> {
    let paths = folder.read_dir()?.flatten().map(|entry| entry.path());
    Ok(paths
        .filter(|path| path.extension().is_some_and(|ending| ending == "json") && path.is_file()))
}

impl NamzuStore {
    /// Opens an `objectives` or `goals` folder, or its parent. Returns `None` if `path` is neither.
    pub fn open(path: &Path) -> Option<Self> {
        let kind_of = |folder: &Path| {
            let mut records = copies(folder).ok()?.take(100).flat_map(|path| Revision::read(&path));
            match records.next() {
                Some(first) if is_goal(&first.fields) => Some(Kind::NamzuGoals),
                Some(_) => Some(Kind::Namzu),
                None if folder.ends_with("goals") => Some(Kind::NamzuGoals),
                None => (folder.ends_with("objectives") || folder.join(REVISIONS).is_dir())
                    .then_some(Kind::Namzu),
            }
        };
        let goals = path.join("goals");
        let mut folders = [path.join("objectives"), goals.clone(), path.into()].into_iter();
        let (kind, folder) = folders.find_map(|folder| Some((kind_of(&folder)?, folder)))?;
        let unshown_goals = Some(goals).filter(|goals| *goals != folder && goals.is_dir());
        let (objectives, pass) = (BTreeMap::new(), ReadPass::new("", "file"));
        Some(Self { kind, folder, unshown_goals, objectives, pass })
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

    pub fn skipped(&self) -> SkipCounts {
        let unreadable = self.objectives.values().filter(|watched| watched.is_unreadable).count();
        SkipCounts { unreadable: unreadable as u64, ..SkipCounts::default() }
    }

    pub fn poll(&mut self, intake: &mut Intake) -> io::Result<()> {
        if let Some(goals) = self.unshown_goals.take() {
            let message =
                format!("only objectives are shown: follow {} for goals", goals.display());
            intake.warn_once(&self.pass, message);
        }
        let revisions = self.folder.join(REVISIONS);
        let mut present = BTreeMap::<OsString, Option<PathBuf>>::new();
        for copy in copies(&self.folder)? {
            let stem = copy.file_stem().unwrap_or_default();
            // A copy is named by the plain id, unless the id is not a valid file name.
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
            let message = format!("{id} is gone from the store; it is shown as it last was");
            intake.notify(Level::Warning, message);
        }
        Ok(())
    }

    fn refresh(
        &self,
        watched: &mut WatchedObjective,
        revisions: &Path,
        copy: Option<&Path>,
        intake: &mut Intake,
    ) {
        let stamps = [Some(revisions), copy].map(|path| Some(path?.metadata().ok()?.into()));
        // Two writes within one tick of the file system's clock leave the stamp unchanged.
        let has_next = revision_file(revisions, watched.head + 1).exists();
        if stamps == watched.stamps && !has_next && !watched.is_unreadable {
            return;
        }
        let was_reported = watched.is_unreadable && stamps == watched.stamps;
        watched.stamps = stamps;
        let found = head(revisions).map_err(Report::new);
        let path = match (&found, copy) {
            (Ok(0), None) => return,
            (Ok(0), Some(copy)) => copy.into(),
            (Ok(number), _) => revision_file(revisions, *number),
            (Err(_), _) => revisions.into(),
        };
        watched.head = *found.as_ref().unwrap_or(&0);
        let stored = found.and_then(|_| Revision::read(&path));
        watched.is_unreadable = stored.is_err();
        let latest = match stored {
            Ok(stored) => stored,
            Err(_) if was_reported => return,
            Err(cause) => return self.warn_once(&path, cause, intake),
        };
        watched.id = Some(latest.objective.id.clone());
        let shown = intake.objectives.get(&latest.objective.id);
        if shown == Some(&latest.shown(intake)) {
            return;
        }
        let first = shown.map_or(0, |shown| shown.revision) + 1;
        for number in first.max(watched.head.saturating_sub(MAX_REVISIONS))..watched.head {
            let earlier = revision_file(revisions, number);
            match Revision::read(&earlier) {
                Ok(stored) => intake.objective(stored.shown(intake)),
                Err(cause) if earlier.exists() => self.warn_once(&earlier, cause, intake),
                Err(_) => {}
            }
        }
        if let Some(cause) = unknown_schema(&latest.fields).filter(|_| !is_goal(&latest.fields)) {
            self.warn_once(&path, eyre!("{cause}, so it cannot be controlled"), intake);
        }
        if let Some(Doubt::Lost(doubt) | Doubt::Assumed(doubt)) = &latest.time_doubt {
            self.warn_once(&path, eyre!("{doubt}"), intake);
        }
        intake.objective(latest.shown(intake));
    }

    fn warn_once(&self, path: &Path, cause: Report, intake: &mut Intake) {
        let file = path.strip_prefix(&self.folder).unwrap_or(path).display();
        intake.warn_once(&self.pass, format!("{file}: {cause:#}"));
    }
}
