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
    console::{self, Settings, ViewId},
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

fn view_of_kind(kind: Option<Kind>) -> ViewId {
    match kind {
        Some(Kind::Namzu) => ViewId::OBJECTIVES,
        Some(Kind::Motebit | Kind::AgenticRos) => ViewId::MISSIONS,
        Some(Kind::Grackle) => ViewId::AGENTS,
        None => ViewId::FLEET,
    }
}

/// The Fleet view, unless it would be empty.
fn view_of_recording(recording: &Recording) -> ViewId {
    let views = recording.events.iter().filter_map(|(_, event)| match &event.body {
        Body::RobotUpdated(_) => Some(ViewId::FLEET),
        Body::ObjectiveUpdated(_) => Some(ViewId::OBJECTIVES),
        Body::Agent(_) => Some(ViewId::AGENTS),
        body => body.work_id().is_some().then_some(ViewId::FLEET),
    });
    let preferred = [ViewId::FLEET, ViewId::OBJECTIVES, ViewId::AGENTS];
    views.min_by_key(|view| preferred.iter().position(|it| it == view)).unwrap_or(ViewId::FLEET)
}
