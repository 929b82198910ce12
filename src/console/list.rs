//! The rows of a view. Selection and marks follow ids, so nothing that arrives can move them.

use std::{cell::Cell, cmp::Reverse, collections::HashSet, ops::Range, sync::Arc};

use indexmap::IndexMap;
use itertools::Itertools;

use super::{
    app::App,
    keymap::View,
    reading::SessionKey,
    targets::Run,
    views::{lane_words, log_row, session_look},
};
use crate::{
    fleet::{MissionRun, Plan, RunnerView},
    link::RunnerName,
    protocol::Millis,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Row {
    Robot(String),
    Mission(MissionKey),
    Objective(String),
    Session(SessionKey),
    Log(LogKey),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MissionKey {
    pub runner: RunnerName,
    pub id: Arc<str>,
}

impl MissionKey {
    pub fn of(runner: &RunnerView, mission: &MissionRun) -> Self {
        Self { runner: runner.name.clone(), id: mission.id.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum LogKey {
    Event(RunnerName, u64),
    Link(u64),
    /// What became of a command that no runner has journalled.
    Note(u64),
}

#[derive(Default)]
pub struct List {
    /// A long list has only its first rows, up to a screen or more past the selection.
    pub rows: Vec<Row>,
    pub total: usize,
    selected: Option<Row>,
    /// Where `selected` is in `rows`.
    cursor: Option<usize>,
    pub marks: HashSet<Row>,
    pub filter: String,
    pub scroll: Scroll,
}

/// The first visible row, which moves only as far as it must.
#[derive(Default)]
pub struct Scroll(Cell<usize>);

impl Scroll {
    pub fn window(&self, cursor: Option<usize>, total: usize, height: usize) -> Range<usize> {
        let mut first = self.0.get().min(total.saturating_sub(height));
        if let Some(cursor) = cursor {
            first = first.max((cursor + 1).saturating_sub(height)).min(cursor);
        }
        self.0.set(first);
        first..total.min(first + height)
    }
}

impl List {
    pub fn set_rows(&mut self, rows: Vec<Row>, total: usize) {
        (self.rows, self.total) = (rows, total);
        if let Some(row) = self.selected.take().or_else(|| self.rows.first().cloned()) {
            self.select(row);
        }
    }

    pub fn select(&mut self, row: Row) {
        self.cursor = self.rows.iter().position(|held| *held == row);
        self.selected = Some(row);
    }

    /// The row at `place`, or one that a screen of `height` may show with it, is yet to be made.
    pub fn falls_short(&self, place: usize, height: usize) -> bool {
        self.rows.len() < self.total.min(place.saturating_add(height.max(1)))
    }

    pub fn cursor(&self) -> Option<usize> {
        self.cursor
    }

    /// `None` once its row has gone: no other takes its place until the operator moves.
    pub fn selected(&self) -> Option<&Row> {
        self.cursor.and(self.selected.as_ref())
    }

    pub fn step(&mut self, by: isize) {
        let place = self.cursor.map_or(0, |cursor| cursor.saturating_add_signed(by));
        let place = place.min(self.rows.len().saturating_sub(1));
        if let Some(row) = self.rows.get(place) {
            (self.selected, self.cursor) = (Some(row.clone()), Some(place));
        }
    }

    /// The first row that passes becomes the selection.
    pub fn set_filter(&mut self, filter: &str) {
        self.filter = filter.into();
        if !filter.is_empty() {
            (self.selected, self.cursor) = (None, None);
        }
    }

    pub fn toggle_mark(&mut self) {
        if let Some(row) = self.selected().cloned()
            && !self.marks.remove(&row)
        {
            self.marks.insert(row);
        }
    }

    /// What a key acts on: the marked rows, else the selected one.
    pub fn chosen(&self) -> Vec<&Row> {
        match self.marks.is_empty() {
            true => self.selected().into_iter().collect(),
            false => self.rows.iter().filter(|row| self.marks.contains(row)).collect(),
        }
    }

    pub fn visible(&self, height: usize) -> &[Row] {
        self.rows.get(self.scroll.window(self.cursor, self.rows.len(), height)).unwrap_or_default()
    }
}

/// The rows of the present view before its filter, and how many there are in all. Those that are
/// more than a screen past both `reach` and the selection may be left out.
pub fn rows(app: &App, reach: usize) -> (Vec<Row>, usize) {
    let (list, height) = (app.list(), usize::from(app.size.height).max(1));
    let needs_all = !list.filter.is_empty() || !list.marks.is_empty();
    let mut limit = if needs_all { usize::MAX } else { reach.saturating_add(2 * height) };
    loop {
        let (rows, total) = first_rows(app, limit);
        let with_room = &rows[..rows.len().saturating_sub(height)];
        if total <= limit.max(rows.len())
            || list.selected.as_ref().is_none_or(|row| with_room.contains(row))
        {
            return (rows, total);
        }
        limit = limit.saturating_mul(4);
    }
}

fn first_rows(app: &App, limit: usize) -> (Vec<Row>, usize) {
    let fleet = &app.fleet;
    let rows: Vec<Row> = match app.view {
        View::Fleet => {
            let ids = fleet.lane_ids();
            return (ids.iter().take(limit).map(|&id| Row::Robot(id.into())).collect(), ids.len());
        }
        View::Missions if fleet.runners().any(|runner| runner.record.has_goals()) => {
            let mut runs = Vec::from_iter(fleet.ranked_missions(app.now));
            let live = runs.partition_point(|(_, mission)| mission.is_live());
            let (live, ended) = runs.split_at_mut(live);
            [live, ended].into_iter().for_each(group_by_goal);
            runs.into_iter().map(|(r, m)| Row::Mission(MissionKey::of(r, m))).collect()
        }
        View::Missions => {
            let ranked = fleet.ranked_missions(app.now).take(limit);
            let keys = ranked.map(|(runner, mission)| MissionKey::of(runner, mission));
            return (keys.map(Row::Mission).collect(), fleet.mission_count());
        }
        View::Objectives => {
            let mut ids = Vec::from_iter(fleet.objective_ids());
            ids.sort_by_cached_key(|id| fleet.objective(id, app.now).map(|view| !view.is_open()));
            ids.into_iter().map(|id| Row::Objective(id.into())).collect()
        }
        View::Agents => {
            let all = fleet.runners().flat_map(|r| r.record.sessions().map(move |s| (r, s)));
            let mut sessions: Vec<_> = all.collect();
            sessions.sort_by_key(|&(r, s)| Reverse((r.wall_time(s.started_at(), app.now), &s.id)));
            let keys = sessions.into_iter().map(|(r, s)| (r.name.clone(), s.id.clone()));
            keys.map(|(runner, id)| Row::Session(SessionKey { runner, id })).collect()
        }
        View::Log => {
            let journalled: usize = fleet.runners().map(|runner| runner.record.log_len()).sum();
            let rows = log_keys(app, limit).into_iter().map(Row::Log).collect();
            return (rows, journalled + own_log(app).count());
        }
    };
    let total = rows.len();
    (rows, total)
}

/// Rows that are selected or marked pass any filter, so that a key never acts on what is hidden,
/// and a change of state never takes the selection away.
pub fn filtered(app: &App, mut rows: Vec<Row>) -> Vec<Row> {
    let list = app.list();
    let filter = list.filter.to_lowercase();
    if !filter.trim().is_empty() {
        rows.retain(|row| {
            let text = searchable(app, row).unwrap_or_default().to_lowercase();
            filter.split_whitespace().all(|word| text.contains(word))
                || list.selected.as_ref() == Some(row)
                || list.marks.contains(row)
        });
    }
    rows
}

/// Brings the plans of each goal together. They trade places only with other plans, so a goal with
/// a long past does not push missions down the list.
fn group_by_goal(runs: &mut [Run]) {
    let places = Vec::from_iter((0..runs.len()).filter(|place| runs[*place].1.as_plan().is_some()));
    let mut goals = IndexMap::<&str, Vec<Run>>::new();
    for run @ (_, plan) in places.iter().map(|place| runs[*place]) {
        goals
            .entry(plan.as_plan().and_then(Plan::goal_id).unwrap_or(&plan.id))
            .or_default()
            .push(run);
    }
    for (place, run) in places.into_iter().zip(goals.into_values().flatten()) {
        runs[place] = run;
    }
}

/// The newest `limit` lines of the log, newest first.
pub fn log_keys(app: &App, limit: usize) -> Vec<LogKey> {
    let lines = app.fleet.runners().map(|runner| {
        let entries = runner.record.log().rev();
        entries.map(move |entry| (runner.wall_time(entry.at, app.now), runner, entry.seq))
    });
    let newest =
        lines.kmerge_by(|(at, one, _), (then, other, _)| (at, &other.name) > (then, &one.name));
    let newest = newest.map(|(at, runner, seq)| (at, LogKey::Event(runner.name.clone(), seq)));
    let mut keys = Vec::from_iter(newest.take(limit).chain(own_log(app)));
    keys.sort_by_key(|(wall_ms, _)| Reverse(*wall_ms));
    keys.into_iter().take(limit).map(|(_, key)| key).collect()
}

/// The lines of the log that no runner has, with their times.
fn own_log(app: &App) -> impl Iterator<Item = (Millis, LogKey)> {
    let until_ms = app.past.as_ref().map_or(Millis::MAX, |_| app.now.wall_ms);
    let links = app.live_fleet().link_changes().rev();
    let links = links.map(|change| (change.wall_ms, LogKey::Link(change.number)));
    let notes = app.orders.notes.iter().rev().map(|note| (note.wall_ms, LogKey::Note(note.number)));
    links.chain(notes).filter(move |(wall_ms, _)| *wall_ms <= until_ms)
}

fn searchable(app: &App, row: &Row) -> Option<String> {
    Some(match row {
        Row::Robot(id) => {
            let robot = app.fleet.robot(id, app.now)?;
            let listed = robot.record().into_iter().flat_map(|robot| [&robot.name, &robot.kind]);
            let mut words: Vec<&str> = listed.flatten().map(String::as_str).collect();
            words.extend(robot.runners().map(|runner| &*runner.name));
            let runs = robot.live_missions().into_iter();
            words.extend(runs.flat_map(|(runner, run)| [run.title(), runner.status(run).word()]));
            format!("{id} {} {}", words.join(" "), lane_words(app, &robot).text)
        }
        Row::Mission(key) => {
            let (runner, mission) = app.mission(key)?;
            let failure = mission.failure();
            let started = mission.start().into_iter().flat_map(|start| {
                [start.by.as_deref(), start.objective_id.as_deref(), start.mission.goal()]
            });
            let mut words =
                vec![&key.id, &key.runner, mission.title(), runner.status(mission).word()];
            words.extend(mission.robots().chain(started.flatten()).chain(failure.as_deref()));
            words.extend(
                mission.as_plan().into_iter().flat_map(|p| ["plan"].into_iter().chain(p.goal_id())),
            );
            words.join(" ")
        }
        Row::Session(key) => {
            let talk = app.talk(key)?;
            let state = session_look(app, talk).text;
            let mut words = vec![&*key.id, &key.runner, &state];
            words.extend(talk.session.conversation().last_turn().map(|turn| &*turn.prompt));
            words.extend(talk.recent_calls().map(|call| &*call.tool));
            words.join(" ")
        }
        Row::Objective(id) => {
            let view = app.fleet.objective(id, app.now)?;
            format!(
                "{id} {} {} {}",
                view.record().objective,
                view.phase_words(),
                view.runner().name
            )
        }
        Row::Log(key) => {
            log_row(app, key).map(|row| format!("{} {}", row.runner, row.line.text))?
        }
    })
}
