//! `reins export`.

use std::{
    fs::Permissions,
    io::{self, BufWriter, IsTerminal, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
};

use super::{
    Failure,
    headless::describe,
    note,
    records::{MAX_BYTES, Records, pipe, unreadable},
};
use crate::{
    clock::Now,
    fleet::{Fleet, LogEntry, LogLine},
    interchange::{agents, plans},
    link::Update,
    protocol::{Body, Event, Level, MissionStatus, Phase, StepStatus},
    recording::{self, Recording, RecordingWriter},
    text::clean,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A recording, a local runner's name or journal, or another system's log; - is standard input
    path: PathBuf,
    /// [default: mcap if FILE ends in .mcap, else jsonl]
    #[arg(long)]
    format: Option<Format>,
    /// Write to this file [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace FILE if it exists
    #[arg(long, requires = "output")]
    force: bool,
}

// A format is a variant here and an arm of `Format::write`.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// A recording, in order of time
    Jsonl,
    /// For Foxglove, beside ROS bags
    Mcap,
    /// Missions and plans, as motebit's plan-lifecycle events
    Plan,
    /// Agents' activity, as actions of the Agent Host Protocol
    Ahp,
}

impl Format {
    fn write(self, events: &[(Arc<str>, Event)], out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Jsonl => {
                let mut writer = RecordingWriter::new(out)?;
                events.iter().try_for_each(|(runner, event)| writer.write(runner, event))
            }
            Self::Mcap => {
                let mut fleet = Fleet::default();
                recording::mcap::write(out, events, |runner, event| {
                    narrate(&mut fleet, runner, event)
                })
            }
            Self::Plan => plans::write(out, events).map(|written| {
                if written == 0 {
                    note("it has no missions or plans");
                }
            }),
            Self::Ahp => {
                agents::write(out, events)?.iter().for_each(|line| note(&clean(line)));
                Ok(())
            }
        }
    }
}

pub fn run(Arguments { path, format, output, force }: Arguments) -> Result<ExitCode, Failure> {
    let output = output.filter(|file| file != Path::new("-"));
    let is_mcap =
        output.as_ref().and_then(|file| file.extension()).is_some_and(|end| end == "mcap");
    let format = format.unwrap_or(if is_mcap { Format::Mcap } else { Format::Jsonl });
    match &output {
        None if format == Format::Mcap && io::stdout().is_terminal() => {
            return Err(Failure::Usage("MCAP is not text: give a file with -o FILE".into()));
        }
        Some(file) if file.exists() && file.canonicalize().ok() == path.canonicalize().ok() => {
            return Err(Failure::Usage("FILE is the input itself: give another".into()));
        }
        Some(file) if file.is_file() && !force => {
            let file = file.display();
            return Err(Failure::Refused(format!("{file} exists: add --force to replace it")));
        }
        _ => {}
    }
    let Recording { events, warnings } = read(&path)?;
    warnings.iter().for_each(|warning| note(warning));
    if events.is_empty() && matches!(format, Format::Jsonl | Format::Mcap) {
        note("it has no missions, plans, objectives or agent events");
    }
    let write = |out: &mut dyn Write| {
        let mut out = BufWriter::new(out);
        format.write(&events, &mut out).and_then(|()| out.flush())
    };
    let (written, place) = match &output {
        Some(file) => (write_whole(file, force, write), file.display().to_string()),
        None => (write(&mut io::stdout().lock()), "the output".into()),
    };
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::Refused(format!("cannot write {place}: {error}")))
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn read(path: &Path) -> Result<Recording, Failure> {
    // A pipe can be read only once, and telling its kind takes more than one look.
    let spool = spool(path).map_err(|error| unreadable(path, error))?;
    match Records::open(spool.as_ref().map_or(path, |spool| spool.path()), path)? {
        Records::Own(recording) => Ok(recording),
        Records::Other(follower) => follower.read().map_err(|error| unreadable(path, error)),
    }
}

fn spool(path: &Path) -> io::Result<Option<tempfile::NamedTempFile>> {
    let Some(mut pipe) = pipe(path)? else { return Ok(None) };
    let mut spool = tempfile::NamedTempFile::new()?;
    if io::copy(&mut io::Read::take(&mut pipe, MAX_BYTES + 1), &mut spool)? > MAX_BYTES {
        return Err(io::Error::other("it is over the limit of 1 GiB"));
    }
    Ok(Some(spool))
}

/// The file appears whole or not at all.
fn write_whole(
    file: &Path,
    replace: bool,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    // A device or a pipe is written to, never replaced.
    if file.exists() && !file.is_file() {
        return write(&mut std::fs::File::create(file)?);
    }
    let file = std::path::absolute(file)?;
    let mut builder = tempfile::Builder::new();
    let builder = builder.permissions(Permissions::from_mode(0o666));
    let mut draft = builder.tempfile_in(file.parent().unwrap_or(&file))?;
    write(&mut draft)?;
    if replace { draft.persist(file) } else { draft.persist_noclobber(file) }?;
    Ok(())
}

/// The line that `reins tail` prints.
fn narrate(fleet: &mut Fleet, runner: &Arc<str>, event: &Event) -> LogLine {
    fleet.apply(runner, Update::Live(vec![event.clone()]), Now::default());
    let said = fleet.runner(runner).map(|runner| describe::event(runner, &event.body));
    let mission = event.body.mission_id().map(|id| format!("{id} ")).unwrap_or_default();
    let level = match &event.body {
        Body::Notice(notice) => notice.level,
        Body::CommandLogged(command) => LogEntry::Command(command.clone()).line().level,
        Body::RunnerUpdated(runner) => LogEntry::Runner(runner.clone()).line().level,
        Body::StopSent(stop) if !stop.ok => Level::Alert,
        Body::Transcript(step) if step.entry.result.status == StepStatus::Error => Level::Alert,
        Body::MissionFinished(end) if end.result.status == MissionStatus::Error => Level::Alert,
        Body::MissionLost(_) | Body::PlanFailed(_) | Body::PlanStepFailed(_) => Level::Alert,
        Body::ObjectiveUpdated(now) if now.objective.phase == Phase::Blocked => Level::Warning,
        Body::RobotUpdated(robot) if robot.halted.is_some() => Level::Warning,
        Body::AttemptFailed(_) | Body::Unreadable { .. } => Level::Warning,
        _ => Level::Info,
    };
    LogLine { level, text: clean(&(mission + &said.unwrap_or_default())).into_owned() }
}
