//! `reins open`: opens the console on a recording, a journal or another system's log.

use std::{
    io,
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
    recording::{Recording, footprint},
    replay::MAX_TRACKS,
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
    match Input::open(&path, &path, footprint::check_file)? {
        Input::Own(mut recording) => {
            following.profile(&path, None)?;
            let unreadable = |error| unreadable(&path, error);
            footprint::check(&recording).map_err(unreadable)?;
            // Also print the warnings here, where they can still be read after the console closes.
            let mut warnings = std::mem::take(&mut recording.warnings);
            let count = recording.runner_count();
            if count > MAX_TRACKS {
                warnings.push(format!("only {MAX_TRACKS} of its {count} runners are shown"));
            }
            warnings.iter().for_each(|warning| note(warning));
            let view = view_of_recording(&mut recording).map_err(unreadable)?;
            let mut failure = None;
            let events = recording.into_events();
            let events = events.map_while(|event| event.map_err(|it| failure = Some(it)).ok());
            let shown = console::replay(events, &warnings, Settings { view, ..settings }).await;
            failure.map_or(Ok(()), Err).map_err(unreadable)?;
            shown?;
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
        Some(Kind::Namzu | Kind::NamzuGoals) => ViewId::OBJECTIVES,
        Some(Kind::Motebit | Kind::AgenticRos) => ViewId::MISSIONS,
        Some(Kind::Grackle) => ViewId::AGENTS,
        None => ViewId::FLEET,
    }
}

/// The view to start on: the first of Fleet, Objectives and Agents that has something to show.
fn view_of_recording(recording: &mut Recording) -> io::Result<ViewId> {
    let mut view = None;
    for event in recording.events() {
        match event?.1.body {
            Body::ObjectiveUpdated(_) => view = Some(ViewId::OBJECTIVES),
            Body::Agent(_) => view = view.or(Some(ViewId::AGENTS)),
            Body::RobotUpdated(_) => return Ok(ViewId::FLEET),
            body if body.work_id().is_some() => return Ok(ViewId::FLEET),
            _ => {}
        }
    }
    Ok(view.unwrap_or(ViewId::FLEET))
}
