//! A view's rows, selection and marks. These follow ids, so rows that arrive cannot move them.

use std::{collections::HashSet, sync::Arc};

use super::bindings::ViewId;
use crate::{
    fleet::{Fleet, MissionRun, RunnerView, Subject},
    link::RunnerName,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Row {
    Robot(String),
    Mission(MissionKey),
    Objective(String),
    Session(SessionKey),
    /// A row that only its own view understands, such as a line of the log.
    Custom(CustomKey),
}

impl Row {
    /// Returns `None` for a runner, which has no row.
    pub fn of(subject: Subject) -> Option<Self> {
        match subject {
            Subject::Robot(id) => Some(Self::Robot(id)),
            Subject::Mission(runner, id) => Some(Self::Mission(MissionKey { runner, id })),
            Subject::Objective(id) => Some(Self::Objective(id)),
            Subject::Runner(_) => None,
        }
    }

    /// The view that lists every row of this kind.
    pub fn home_view(&self) -> Option<ViewId> {
        match self {
            Self::Robot(_) => Some(ViewId::FLEET),
            Self::Mission(_) => Some(ViewId::MISSIONS),
            Self::Objective(_) => Some(ViewId::OBJECTIVES),
            Self::Session(_) => Some(ViewId::AGENTS),
            Self::Custom(_) => None,
        }
    }
}

/// The view that makes the row chooses what these fields mean.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CustomKey {
    pub kind: &'static str,
    pub name: Arc<str>,
    pub number: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SessionKey {
    pub runner: RunnerName,
    pub id: Arc<str>,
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

    pub fn find<'a>(&self, fleet: &'a Fleet) -> Option<(&'a RunnerView, &'a MissionRun)> {
        let runner = fleet.runner(&self.runner)?;
        Some((runner, runner.record.mission(&self.id)?))
    }
}

#[derive(Default)]
pub struct List {
    /// For a long list, this holds only the first rows, up to at least a screen past the selection.
    pub rows: Vec<Row>,
    pub total: usize,
    /// The row that was last selected, even if it has left the list.
    pub wanted: Option<Row>,
    /// The index of `wanted` in `rows`.
    cursor: Option<usize>,
    pub marks: HashSet<Row>,
    pub filter: String,
    /// The first visible row in the last frame.
    pub top: usize,
    /// The operator has moved the selection since the last frame.
    pub has_moved: bool,
}

impl List {
    pub fn set_rows(&mut self, rows: Vec<Row>, total: usize) {
        (self.rows, self.total) = (rows, total);
        if let Some(row) = self.wanted.take().or_else(|| self.rows.first().cloned()) {
            self.place(row);
        }
    }

    pub fn select(&mut self, row: Row) {
        self.has_moved = true;
        self.place(row);
    }

    fn place(&mut self, row: Row) {
        self.cursor = self.rows.iter().position(|held| *held == row);
        self.wanted = Some(row);
    }

    /// Whether `rows` lacks the row at `index`, or one of the `height` rows after it.
    pub fn lacks_rows_at(&self, index: usize, height: usize) -> bool {
        self.rows.len() < self.total.min(index.saturating_add(height.max(1)))
    }

    pub fn cursor(&self) -> Option<usize> {
        self.cursor
    }

    /// Returns `None` if the selected row has gone. None is selected until the cursor moves.
    pub fn selected(&self) -> Option<&Row> {
        self.cursor.and(self.wanted.as_ref())
    }

    pub fn step(&mut self, by: isize) {
        let index = self.cursor.map_or(0, |cursor| cursor.saturating_add_signed(by));
        let index = index.min(self.rows.len().saturating_sub(1));
        if let Some(row) = self.rows.get(index) {
            (self.wanted, self.cursor, self.has_moved) = (Some(row.clone()), Some(index), true);
        }
    }

    /// A filter clears the selection, so that the first matching row is selected next.
    pub fn set_filter(&mut self, filter: &str) {
        self.filter = filter.into();
        if !filter.is_empty() {
            (self.wanted, self.cursor, self.top) = (None, None, 0);
        }
    }

    pub fn toggle_mark(&mut self) {
        if let Some(row) = self.selected().cloned()
            && !self.marks.remove(&row)
        {
            self.marks.insert(row);
        }
    }

    /// The rows that a key acts on: the marked rows, or else the selected one.
    pub fn chosen(&self) -> Vec<&Row> {
        match self.marks.is_empty() {
            true => self.selected().into_iter().collect(),
            false => self.rows.iter().filter(|row| self.marks.contains(row)).collect(),
        }
    }
}
