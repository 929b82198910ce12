//! Saves a mission for a bug report: its lineage, and what was done to it and to its robots.

use std::{
    collections::HashSet,
    fs::File,
    io::{self, BufWriter},
    path::{Path, PathBuf},
};

use indexmap::IndexSet;

use super::{
    app::{App, ConsoleEffect},
    list::MissionKey,
    targets::shown_mission,
};
use crate::{
    fleet::{LogLine, words},
    link::{LinkRequest, RunnerName},
    protocol::{Body, Event, Level, rpc::HistoryQuery},
    recording::RecordingWriter,
    replay::IndexKey,
};

/// How many missions of one lineage are followed, the nearest first.
const MAX_KIN: usize = 50;
/// How long a runner may leave a request for history unanswered.
const TIMEOUT_MS: u64 = 10_000;
const MAX_COPIES: usize = 1_000;

/// A save that waits for a live runner's history, which the console may not have loaded.
pub struct Saving {
    mission: MissionKey,
    path: Option<PathBuf>,
    asked: HashSet<String>,
    unanswered: usize,
    asked_mono_ms: u64,
}

impl Saving {
    pub fn answered(&mut self, runner: &RunnerName) {
        if *runner == self.mission.runner {
            self.unanswered = self.unanswered.saturating_sub(1);
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct MissionExport {
    pub mission: MissionKey,
    /// `None` for a name of its own, in the current folder.
    path: Option<PathBuf>,
    pub events: Vec<Event>,
    missions: usize,
    is_whole: bool,
}

impl App {
    pub fn save(&mut self, path: Option<&str>) {
        let Some((runner, mission)) = shown_mission(self) else {
            return self.say(Level::Warning, "nothing was saved: select a mission first");
        };
        self.saving = Some(Saving {
            mission: MissionKey::of(runner, mission),
            path: path.map(crate::home::expand_user),
            asked: HashSet::new(),
            unanswered: 0,
            asked_mono_ms: 0,
        });
        self.say(Level::Info, "saving");
        self.go_on_saving();
    }

    pub fn go_on_saving(&mut self) {
        let now = self.real_now;
        let is_ready =
            |s: &mut Saving| s.unanswered == 0 || now.mono_ms > s.asked_mono_ms + TIMEOUT_MS;
        let Some(mut saving) = self.saving.take_if(is_ready) else { return };
        let runner = saving.mission.runner.clone();
        let (kin, context) = self.lineage(&saving.mission);
        let own = kin.iter().flat_map(|id| {
            [
                IndexKey::Mission(id.clone()),
                IndexKey::Plan(id.clone()),
                IndexKey::Commands(id.clone()),
            ]
        });
        let events =
            self.event_store.excerpt(&runner, &Vec::from_iter(own), &Vec::from_iter(context));
        let lacks_bulk = events.iter().any(Event::is_abridged);
        let live = self.live_fleet().runner(&runner);
        let has_more =
            live.is_some_and(|live| live.known_from().is_some() || self.event_store.is_trimmed());
        let can_ask = saving.unanswered == 0 && live.is_some_and(|live| live.is_heard(now));
        if (has_more || lacks_bulk) && can_ask {
            for id in kin.iter().filter(|id| saving.asked.insert(id.to_string())) {
                let query = HistoryQuery { about: Some(id.clone()), ..HistoryQuery::default() };
                self.effects.push(ConsoleEffect::Send(runner.clone(), LinkRequest::Find(query)));
                (saving.unanswered, saving.asked_mono_ms) = (saving.unanswered + 1, now.mono_ms);
            }
            if saving.unanswered > 0 {
                self.saving = Some(saving);
                return;
            }
        }
        let saved: HashSet<_> = events.iter().filter_map(|event| event.body.work_id()).collect();
        let missions = saved.len();
        let is_whole = missions == kin.len() && (can_ask || !has_more) && !lacks_bulk;
        let Saving { mission, path, .. } = saving;
        self.effects.push(ConsoleEffect::Save(MissionExport {
            mission,
            path,
            events,
            missions,
            is_whole,
        }));
    }

    /// The mission, what it reran and what reran those; and the records that bear on them.
    fn lineage(&self, mission: &MissionKey) -> (IndexSet<String>, IndexSet<IndexKey>) {
        let mut kin = IndexSet::from([mission.id.to_string()]);
        let mut context = IndexSet::from([IndexKey::Condition, IndexKey::Capabilities]);
        let mut place = 0;
        while let Some(id) = kin.get_index(place).cloned() {
            place += 1;
            kin.extend(self.event_store.reruns_of(&mission.runner, &id).map(String::from));
            for event in self.event_store.excerpt(&mission.runner, &[IndexKey::Mission(id)], &[]) {
                let robot = match event.body {
                    Body::MissionStarted(started) => {
                        kin.extend(started.rerun_of);
                        let keys =
                            |id: String| [IndexKey::Objective(id.clone()), IndexKey::Commands(id)];
                        context.extend(started.objective_id.into_iter().flat_map(keys));
                        started.mission.robot_id().map(String::from)
                    }
                    Body::StepStarted(step) => Some(step.robot_id.into()),
                    Body::Transcript(transcript) => transcript.entry.robot_id.map(String::from),
                    _ => None,
                };
                let keys = |id: String| {
                    [
                        IndexKey::Robot(id.clone()),
                        IndexKey::Stops(id.clone()),
                        IndexKey::Commands(id),
                    ]
                };
                context.extend(robot.into_iter().flat_map(keys));
            }
            kin.truncate(MAX_KIN);
        }
        (kin, context)
    }
}

impl MissionExport {
    /// Returns what to tell the operator. It never writes over a file.
    pub fn save(self) -> LogLine {
        let (level, text) = match (self.write(), self.is_whole) {
            (Ok(path), is_whole) => {
                let (missions, events) = (self.missions, self.events.len());
                let what = [words::count(missions, "mission"), words::count(events, "event")];
                let gap = if is_whole { "" } else { "; some of its history could not be had" };
                let level = if is_whole { Level::Info } else { Level::Warning };
                (level, format!("saved {} to {}{gap}", what.join(", "), path.display()))
            }
            (Err(cause), _) => (
                Level::Warning,
                format!("NOT SAVED: {cause}; the palette's `save FILE` names another file"),
            ),
        };
        LogLine { level, text }
    }

    fn write(&self) -> Result<PathBuf, String> {
        if self.missions == 0 {
            return Err("its events are no longer in memory".into());
        }
        let path = self.path.clone().unwrap_or_else(|| free_name(&self.mission.id));
        let write = || -> io::Result<PathBuf> {
            let mut writer = RecordingWriter::new(BufWriter::new(File::create_new(&path)?))?;
            self.events.iter().try_for_each(|event| writer.write(&self.mission.runner, event))?;
            writer.flush()?;
            std::path::absolute(&path)
        };
        write().map_err(|error| format!("{}: {error}", path.display()))
    }
}

/// The id comes from a runner, so only its harmless characters reach the file system.
fn free_name(id: &str) -> PathBuf {
    let harmless = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '_' };
    let stem: String = id.chars().take(64).map(harmless).collect();
    let usual = format!("reins-{stem}.jsonl");
    let copies = (2..MAX_COPIES).map(|copy| format!("reins-{stem}-{copy}.jsonl"));
    let free = std::iter::once(usual.clone()).chain(copies).find(|name| !Path::new(name).exists());
    free.unwrap_or(usual).into()
}
