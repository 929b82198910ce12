//! `reins open`: opens the console on a recording, a journal or another system's log.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::{sync::oneshot, time::timeout};

use super::{
    Failure, file, follow,
    input::{Input, unreadable},
    note, runners,
    temporary::TemporaryRunners,
};
use crate::{
    console::{self, Settings, ViewId},
    protocol::Body,
    recording::Recording,
    sources::follow::Kind,
};

/// After this long, the user is told that the log is still being read.
const NOTICE_DELAY: Duration = Duration::from_millis(500);
/// The console opens after this long in any case, since a log can grow as fast as it is read.
const MAX_WAIT: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Arguments {
    /// What to open: a recording, a local runner's name or journal, or another system's log. Use - for standard input
    path: PathBuf,
    #[command(flatten)]
    following: follow::FollowOptions,
    #[command(flatten)]
    options: super::console::ConsoleFlags,
}

pub async fn run(Arguments { path, following, options }: Arguments) -> Result<(), Failure> {
    let config = runners::configuration()?;
    let settings = options.settings(&config)?;
    match Input::open(&path, &path)? {
        Input::Own(recording) => {
            following.profile(&path, None)?;
            // Also print the warnings here, where they can still be read after the console closes.
            recording.warnings.iter().for_each(|warning| note(warning));
            let settings = Settings { view: view_of_recording(&recording), ..settings };
            console::replay(recording.events, &recording.warnings, settings).await?;
        }
        Input::ForeignLog(mut follower) => {
            let profile = following.profile(&path, follower.kind())?;
            let settings = Settings { view: view_of_kind(follower.kind()), ..settings };
            let (mut temporary, name) = (TemporaryRunners::new()?, follower.name());
            let ready = await_reading(follower.first_pass(), &path);
            let (ended, mut outcome) = oneshot::channel();
            let serve = async |host, port, closed| {
                let _ = ended.send(follower.serve(host, port, closed).await);
            };
            temporary.add(name, profile, None, serve).await?;
            temporary.show(settings, &config, ready).await?;
            outcome.try_recv().unwrap_or(Ok(())).map_err(|error| unreadable(&path, error))?;
        }
    }
    Ok(())
}

/// Waits for the first read of the log. A console that opened sooner would select the oldest work,
/// because that is read first.
async fn await_reading(mut first_pass: oneshot::Receiver<()>, path: &Path) {
    if timeout(NOTICE_DELAY, &mut first_pass).await.is_err() {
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

/// The view to start on: the first of Fleet, Objectives and Agents that has something to show.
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
