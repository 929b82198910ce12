//! `reins open`.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use tokio::{sync::oneshot, time::timeout};

use super::{
    Failure, file, follow, note,
    records::{Records, unreadable},
    runners,
    scratch::Scratch,
};
use crate::{
    console::{self, Settings, View},
    protocol::Body,
    recording::Recording,
    sources::follow::Kind,
};

const SILENT_WAIT: Duration = Duration::from_millis(500);
/// A source can grow as fast as it is read.
const MAX_WAIT: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Arguments {
    /// A recording, a local runner's name or journal, or another system's log; - is standard input
    path: PathBuf,
    #[command(flatten)]
    following: follow::Options,
    #[command(flatten)]
    options: super::console::Options,
}

pub async fn run(Arguments { path, following, options }: Arguments) -> Result<ExitCode, Failure> {
    let config = runners::configuration()?;
    let settings = options.settings(&config)?;
    match Records::open(&path, &path)? {
        Records::Own(recording) => {
            following.profile(&path, None)?;
            // The console's screen goes when it closes, and these stay.
            recording.warnings.iter().for_each(|warning| note(warning));
            let settings = Settings { view: view_of_recording(&recording), ..settings };
            console::replay(recording.events, &recording.warnings, settings).await?;
        }
        Records::Other(mut follower) => {
            let profile = following.profile(&path, follower.kind())?;
            let settings = Settings { view: view_of_kind(follower.kind()), ..settings };
            let (mut scratch, name) = (Scratch::new()?, follower.name());
            let ready = await_reading(follower.first_pass(), &path);
            let (ended, mut outcome) = oneshot::channel();
            let serve = async |host, port, closed| {
                let _ = ended.send(follower.serve(host, port, closed).await);
            };
            scratch.add(name, profile, serve).await?;
            scratch.show(settings, &config, ready).await?;
            outcome.try_recv().unwrap_or(Ok(())).map_err(|error| unreadable(&path, error))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// A console that opened sooner would select the oldest work, which is read first.
async fn await_reading(mut first_pass: oneshot::Receiver<()>, path: &Path) {
    if timeout(SILENT_WAIT, &mut first_pass).await.is_err() {
        note(&format!("reading {}", file::label(path)));
        let _ = timeout(MAX_WAIT, first_pass).await;
    }
}

fn view_of_kind(kind: Option<Kind>) -> View {
    match kind {
        Some(Kind::Namzu) => View::Objectives,
        Some(Kind::Motebit | Kind::AgenticRos) => View::Missions,
        Some(Kind::Grackle) => View::Agents,
        None => View::Fleet,
    }
}

/// The Fleet view, unless it would be empty.
fn view_of_recording(recording: &Recording) -> View {
    let views = recording.events.iter().filter_map(|(_, event)| match &event.body {
        Body::RobotUpdated(_) => Some(View::Fleet),
        Body::ObjectiveUpdated(_) => Some(View::Objectives),
        Body::Agent(_) => Some(View::Agents),
        body => body.work_id().is_some().then_some(View::Fleet),
    });
    views.min_by_key(|view| *view as usize).unwrap_or_default()
}
