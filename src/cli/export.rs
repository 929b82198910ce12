//! `reins export`: converts a recording, a journal or another system's log to a chosen format.

use std::{
    fs::Permissions,
    io::{self, BufWriter, IsTerminal, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Failure, headless::describe, input, note};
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
    /// What to convert: a recording, a local runner's name or journal, or another system's log. Use - for standard input
    path: PathBuf,
    /// The format to write [default: mcap if FILE ends in .mcap, otherwise jsonl]
    #[arg(long)]
    format: Option<ExportFormat>,
    /// Write to this file [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace FILE if it exists
    #[arg(long, requires = "output")]
    force: bool,
}

// To add a format, add a variant here and an arm to `ExportFormat::write`.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum ExportFormat {
    /// A reins recording, sorted by time
    Jsonl,
    /// An MCAP file, to view in Foxglove next to ROS bags
    Mcap,
    /// Missions and plans, as motebit's plan-lifecycle events
    Plan,
    /// Agents' activity, as actions of the Agent Host Protocol
    Ahp,
}

impl ExportFormat {
    fn write(self, recording: &mut Recording, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Jsonl => {
                let mut writer = RecordingWriter::new(out)?;
                recording.events().try_for_each(|event| {
                    let (runner, event) = event?;
                    writer.write(&runner, &event)
                })
            }
            Self::Mcap => {
                let (mut fleet, mut under_way) = (Fleet::default(), 0_usize);
                recording::mcap::write(out, recording, |runner, event| {
                    under_way = match event.body {
                        Body::MissionStarted(_) => under_way + 1,
                        Body::MissionFinished(_) | Body::MissionLost(_) => {
                            under_way.saturating_sub(1)
                        }
                        _ => under_way,
                    };
                    // A fleet never drops unfinished work. Forgetting it costs only the steps' names.
                    if under_way > recording::mcap::MAX_MISSIONS {
                        (fleet, under_way) = (Fleet::default(), 1);
                    }
                    log_line(&mut fleet, runner, event)
                })
            }
            Self::Plan => plans::write(out, recording).map(|written| {
                if written == 0 {
                    note("it has no missions or plans");
                }
            }),
            Self::Ahp => {
                agents::write(out, recording).map(|notes| notes.iter().for_each(|it| note(it)))
            }
        }
    }
}

pub fn run(Arguments { path, format, output, force }: Arguments) -> Result<(), Failure> {
    let output = output.filter(|file| file != Path::new("-"));
    let is_mcap = output.as_ref().is_some_and(|file| file.extension() == Some("mcap".as_ref()));
    let format = format.unwrap_or(if is_mcap { ExportFormat::Mcap } else { ExportFormat::Jsonl });
    match &output {
        None if format == ExportFormat::Mcap && io::stdout().is_terminal() => {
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
    let mut recording = input::read_sorted(&path)?;
    recording.warnings.iter().for_each(|warning| note(warning));
    if recording.is_empty() && matches!(format, ExportFormat::Jsonl | ExportFormat::Mcap) {
        note("it has no missions, plans, objectives or agent events");
    }
    let mut write = |out: &mut dyn Write| {
        let mut out = BufWriter::new(out);
        format.write(&mut recording, &mut out).and_then(|()| out.flush())
    };
    let (written, place) = match &output {
        Some(file) => (write_atomically(file, force, write), file.display().to_string()),
        None => (write(&mut io::stdout().lock()), "the output".into()),
    };
    if matches!(format, ExportFormat::Plan | ExportFormat::Ahp) {
        recording.unreadable_warning().inspect(|warning| note(warning));
    }
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::Refused(format!("cannot write {place}: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes to a temporary file and renames it, so that a failure leaves no partial file.
fn write_atomically(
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
    let mut temporary = builder.tempfile_in(file.parent().unwrap_or(&file))?;
    write(&mut temporary)?;
    if replace { temporary.persist(file) } else { temporary.persist_noclobber(file) }?;
    Ok(())
}

/// Applies the event to `fleet`, and describes it as `reins tail` would, for an MCAP file's log.
fn log_line(fleet: &mut Fleet, runner: &Arc<str>, event: &Event) -> LogLine {
    fleet.apply(runner, Update::Live(vec![event.clone()]), Now::default());
    let text = fleet.runner(runner).map(|runner| describe::event_line(runner, &event.body));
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
    LogLine { level, text: clean(&text.unwrap_or_default()).into_owned() }
}
