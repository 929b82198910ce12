//! `reins record`: writes the past and live events of runners to a file.

use std::{
    collections::HashMap,
    fs::{File, OpenOptions},
    io::{self, BufWriter, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use super::{Failure, note, runners};
use crate::{
    clock::{Now, sleep_until},
    fleet::words,
    link::{Address, LinkRequest, Links, RunnerName, Update},
    protocol::{Event, limits},
    recording::{self, Recorder, RecordingWriter},
    signals,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The file to create. Use - for standard output
    file: PathBuf,
    /// Record this runner, given by name or URL. Give the flag once for each runner [default: every known runner]
    #[arg(long = "runner", value_name = "RUNNER")]
    runners: Vec<Address>,
    #[command(flatten)]
    access: runners::ConnectionFlags,
    /// Continue an existing recording, adding only the events that it lacks
    #[arg(long)]
    append: bool,
    /// Exit once the current state and the history are written, instead of waiting for new events
    #[arg(long)]
    once: bool,
}

struct RecordingSession {
    writer: RecordingWriter<BufWriter<Box<dyn Write>>>,
    recorders: HashMap<RunnerName, Recorder>,
    /// The cause of each current outage, by runner.
    outages: HashMap<RunnerName, String>,
    written: usize,
}

pub async fn run(arguments: Arguments) -> Result<(), Failure> {
    let Arguments { file, runners, access, append, once } = arguments;
    let mut termination = Box::pin(signals::termination()?);
    let mut links = runners::watch(runners, &access, &runners::configuration()?)?;
    runners::log_in(&links).await?;
    if links.names().next().is_none() {
        if once {
            let advice = "no runner is running here: name one with --runner";
            return Err(Failure::Unreachable(advice.into()));
        }
        note("no runner is running here yet; waiting for one");
    }
    let place = if file == Path::new("-") { "stdout".into() } else { file.display().to_string() };
    let failed = |error: io::Error| {
        Failure::Refused(match error.kind() {
            io::ErrorKind::AlreadyExists => {
                format!("{place} exists: give another name, or add --append to go on with it")
            }
            _ => format!("cannot record to {place}: {error}"),
        })
    };
    let mut session = RecordingSession::open(&file, append).map_err(failed)?;
    if !once {
        note(&format!("recording to {place}; Ctrl-C ends it"));
    }
    let mut heard_mono_ms = Now::read().mono_ms;
    while !once || session.unfinished(&links).any(|name| !session.outages.contains_key(name)) {
        let (name, update) = tokio::select! {
            biased;
            _ = &mut termination => break,
            received = links.next() => received,
            () = sleep_until(once.then_some(heard_mono_ms + limits::REDIAL_AFTER_MS)) => break,
        };
        heard_mono_ms = Now::read().mono_ms;
        match session.record(&mut links, &name, update) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                return Ok(());
            }
            recorded => recorded.map_err(failed)?,
        }
    }
    note(&format!("wrote {} to {place}", words::count(session.written, "event")));
    let cause =
        |name| session.outages.get(name).map_or("its past was still loading", String::as_str);
    let lacking =
        session.unfinished(&links).map(|name| format!("{name} is incomplete: {}", cause(name)));
    match lacking.collect::<Vec<_>>() {
        lines if once && !lines.is_empty() => return Err(Failure::Unreachable(lines.join("\n"))),
        lines => lines.iter().for_each(|line| note(line)),
    }
    Ok(())
}

/// The name to record a runner under. If its journal is replaced, sequence numbers start again, so
/// the new journal's events are recorded as `NAME~2`, then `NAME~3`.
fn label(name: &str, recorder: &Recorder) -> String {
    match recorder.new_journals {
        0 => name.into(),
        count => format!("{name}~{}", count + 1),
    }
}

impl RecordingSession {
    fn open(path: &Path, append: bool) -> io::Result<Self> {
        let mut recorders = HashMap::new();
        let buffered = |out: Box<dyn Write>| BufWriter::new(out);
        let mut writer = if path == "-" {
            RecordingWriter::new(buffered(Box::new(io::stdout())))?
        } else {
            let mut options = OpenOptions::new();
            let mut file =
                options.read(true).append(true).create(true).create_new(!append).open(path)?;
            if let Err(std::fs::TryLockError::WouldBlock) = file.try_lock() {
                return Err(io::Error::other("another `reins record` is writing it"));
            }
            if file.metadata()?.len() == 0 {
                RecordingWriter::new(buffered(Box::new(file)))?
            } else {
                recorders = resume(path, &mut file)?;
                RecordingWriter::after_header(buffered(Box::new(file)))
            }
        };
        writer.flush()?;
        Ok(Self { writer, recorders, outages: HashMap::new(), written: 0 })
    }

    fn unfinished<'a>(&'a self, links: &'a Links) -> impl Iterator<Item = &'a RunnerName> {
        let is_complete = |name| self.recorders.get(name).is_some_and(Recorder::is_complete);
        links.names().filter(move |name| !is_complete(*name))
    }

    fn record(&mut self, links: &mut Links, name: &RunnerName, update: Update) -> io::Result<()> {
        match &update {
            Update::Down(outage) => {
                note(&format!("{name}: {}", outage.message));
                self.outages.insert(name.clone(), outage.message.clone());
            }
            Update::Synced { .. } if self.outages.remove(name).is_some() => {
                note(&format!("{name}: connected again"));
            }
            Update::Garbled { cause } => note(&format!("{name}: unreadable message: {cause}")),
            _ => {}
        }
        let recorder = self.recorders.entry(name.clone()).or_default();
        let before = recorder.new_journals;
        let step = recorder.update(update);
        let label = label(name, recorder);
        if recorder.new_journals > before {
            note(&format!("{name} has a new journal, and is recorded from here on as {label}"));
        }
        if step.lost > 0 {
            let lost = words::count(step.lost as usize, "event");
            note(&format!("{name}: its journal no longer has {lost} from meanwhile"));
        }
        if step.load_past {
            links.send(name, LinkRequest::LoadPast { pages: 1 });
        }
        self.written += step.write.len();
        step.write.iter().try_for_each(|event| self.writer.write(&label, event))?;
        self.writer.flush()
    }
}

/// Scans an existing recording to find which events of each runner's newest journal it already has.
fn resume(path: &Path, file: &mut File) -> io::Result<HashMap<RunnerName, Recorder>> {
    let mut start = [0];
    file.read_exact_at(&mut start, 0)?;
    if start != *b"{" {
        return Err(io::Error::other("it is not a recording as `reins record` writes them"));
    }
    let mut recorders = HashMap::<RunnerName, Recorder>::new();
    recording::scan(File::open(path)?, |label, event| {
        let numbered = label.rsplit_once('~').and_then(|(name, n)| Some((name, n.parse().ok()?)));
        let (name, number): (_, u64) = numbered.unwrap_or((label, 1));
        let event = Event::decode(event.json);
        recorders.entry(name.into()).or_default().resume(number.saturating_sub(1), &event);
        Ok(())
    })?;
    let mut end = [0];
    file.read_exact_at(&mut end, file.metadata()?.len() - 1)?;
    if end != *b"\n" {
        file.write_all(b"\n")?;
    }
    Ok(recorders)
}
