//! Where the operator is in an agent's session, and the way from a call to its mission.

use std::sync::Arc;

use super::{
    app::App,
    keymap::{Act, View},
    list::{MissionKey, Row},
    targets::{Run, shown_mission},
    views,
};
use crate::{
    fleet::{AgentSession, ConversationEntry, RunnerView, Stamped, ToolCall},
    link::RunnerName,
    protocol::Level,
};

/// How far back a session is searched for its latest call of some kind.
const RECENT_ENTRIES: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SessionKey {
    pub runner: RunnerName,
    pub id: Arc<str>,
}

/// The operator is on one entry, which stays on screen whatever the agent does next.
pub struct Reading {
    pub session: SessionKey,
    pub seq: u64,
    /// The first line shown of the entry's details, once the operator has gone into them.
    pub line: Option<usize>,
}

/// A session, with the runner that tells of it.
#[derive(Clone, Copy)]
pub struct Talk<'a> {
    pub runner: &'a RunnerView,
    pub session: &'a AgentSession,
}

impl<'a> Talk<'a> {
    pub fn entries(self) -> &'a [Stamped<ConversationEntry>] {
        self.session.conversation().entries()
    }

    /// Such as `silent for 2d`, if it is in a log that has long said nothing of it.
    pub fn silence(self) -> Option<String> {
        self.runner.silence_since(self.session.last_at())
    }

    /// Newest first.
    pub fn recent_calls(self) -> impl Iterator<Item = &'a ToolCall> {
        self.entries().iter().rev().take(RECENT_ENTRIES).filter_map(|entry| entry.call())
    }

    pub fn mission_of(self, app: &'a App, call: &ToolCall) -> Option<Run<'a>> {
        app.fleet.mission_of(self.runner, call)
    }

    pub fn last_mission(self, app: &'a App) -> Option<Run<'a>> {
        self.recent_calls().find_map(|call| self.mission_of(app, call))
    }
}

impl App {
    pub fn talk(&self, key: &SessionKey) -> Option<Talk<'_>> {
        let runner = self.fleet.runner(&key.runner)?;
        Some(Talk { runner, session: runner.record.session(&key.id)? })
    }

    pub fn selected_talk(&self) -> Option<Talk<'_>> {
        match self.list().selected()? {
            Row::Session(key) => self.talk(key),
            _ => None,
        }
    }

    /// It is kept while another view is shown, so that the operator comes back to their place.
    pub fn reading(&self) -> Option<&Reading> {
        self.reading.as_ref().filter(|reading| {
            matches!(self.list().selected(), Some(Row::Session(key)) if *key == reading.session)
        })
    }

    /// The place of the entry that is read. An entry can join an earlier one as history arrives,
    /// or lie beyond the playhead: then it is the one before.
    pub fn read_place(&self) -> Option<usize> {
        let (seq, entries) = (self.reading()?.seq, self.selected_talk()?.entries());
        let up_to = entries.partition_point(|entry| entry.seq <= seq);
        (!entries.is_empty()).then(|| up_to.saturating_sub(1))
    }

    pub fn read_entry(&self) -> Option<&Stamped<ConversationEntry>> {
        self.selected_talk()?.entries().get(self.read_place()?)
    }

    pub fn read(&mut self, seq: u64) {
        if let Some(Row::Session(key)) = self.list().selected() {
            self.reading = Some(Reading { session: key.clone(), seq, line: None });
        }
    }

    pub(super) fn read_on(&mut self, by: isize) -> Option<()> {
        if let Some(line) = self.reading()?.line {
            let last = views::detail_lines(self).len().saturating_sub(self.detail_rows.get());
            self.reading.as_mut()?.line = Some(line.min(last).saturating_add_signed(by).min(last));
            return Some(());
        }
        let entries = self.selected_talk()?.entries();
        let seq = entries.get(self.read_place()?.saturating_add_signed(by)).or(entries.last())?.seq;
        self.read(seq);
        Some(())
    }

    /// From the session to its newest entry, from there to its details, and on to its mission.
    pub(super) fn read_deeper(&mut self) -> Option<()> {
        match self.reading().map(|reading| reading.line) {
            None => self.read(self.selected_talk()?.entries().last()?.seq),
            Some(None) => self.reading.as_mut()?.line = Some(0),
            Some(Some(_)) => self.go_to_mission(),
        }
        Some(())
    }

    pub(super) fn stop_reading(&mut self) {
        self.reading.take_if(|reading| reading.line.take().is_none());
    }

    /// From a plan, it goes to all the plans of its goal.
    pub(super) fn go_to_mission(&mut self) {
        let Some((runner, mission)) = shown_mission(self) else {
            let call = self.read_entry().and_then(|entry| entry.call());
            let why = match call.is_some_and(ToolCall::runs_a_mission) {
                true => "no mission of this call is known",
                false => "there is no mission here",
            };
            return self.say(Level::Warning, why);
        };
        let goal = mission.as_plan().and_then(|plan| plan.goal_id()).map(String::from);
        let (row, from) = (Row::Mission(MissionKey::of(runner, mission)), self.view);
        self.show(View::Missions);
        self.filter(&goal.unwrap_or_default());
        self.reveal(View::Missions, row);
        if from != View::Missions {
            let back = self.key(Act::Show(from));
            self.say(Level::Info, format!("{back} goes back to {}", from.title()));
        }
    }
}
