//! One runner's entries for the Log view. A run of entries that say the same is listed once.

use std::{collections::VecDeque, sync::OnceLock};

use crate::{
    fleet::{LogEntry, Stamped},
    protocol::{Method, RunnerState, RunnerUpdated},
};

const MAX_ENTRIES: usize = 2_000;
/// Stop sequences that are sent this close together come from one halt of many robots.
const SAME_HALT_MS: u64 = 250;
/// A command is logged once it is stored, which takes up to this long on a busy disk.
const PRELUDE_MS: u64 = 2_000;

#[derive(Clone, Debug, Default)]
pub struct Logbook {
    /// Sorted by `seq`.
    entries: VecDeque<Stamped<LogEntry>>,
    listed: OnceLock<usize>,
}

fn continues(before: &Stamped<LogEntry>, entry: &Stamped<LogEntry>) -> bool {
    match (&before.value, &entry.value) {
        (LogEntry::AgentRefused(one), LogEntry::AgentRefused(other)) => one == other,
        (LogEntry::Stop(one), LogEntry::Stop(other)) => {
            one.ok && other.ok && before.at.abs_diff(entry.at) <= SAME_HALT_MS
        }
        _ => false,
    }
}

/// A runner says `ready` again when a halt of its fleet begins or ends, just before it logs the
/// command, which tells more.
fn is_prelude(entry: &Stamped<LogEntry>, next: &Stamped<LogEntry>) -> bool {
    let (LogEntry::Runner(runner), LogEntry::Command(command)) = (&entry.value, &next.value) else {
        return false;
    };
    matches!(runner, RunnerUpdated { state: RunnerState::Ready, disk_fault: None, .. })
        && matches!(Method::named(&command.method), Some(Method::HaltFleet | Method::ReleaseFleet))
        && entry.at.abs_diff(next.at) <= PRELUDE_MS
}

impl Logbook {
    /// Returns true if the entry is new.
    pub(super) fn write(&mut self, entry: Stamped<LogEntry>) -> bool {
        let Err(position) = self.position(entry.seq) else { return false };
        self.entries.insert(position, entry);
        self.listed.take();
        self.keep_newest(MAX_ENTRIES);
        true
    }

    pub(super) fn keep_newest(&mut self, most: usize) {
        if self.entries.drain(..self.entries.len().saturating_sub(most)).count() > 0 {
            self.entries.shrink_to(2 * most);
            self.listed.take();
        }
    }

    fn position(&self, seq: u64) -> Result<usize, usize> {
        self.entries.binary_search_by_key(&seq, |entry| entry.seq)
    }

    fn begins_run(&self, position: usize) -> bool {
        position == 0 || !continues(&self.entries[position - 1], &self.entries[position])
    }

    /// Lists the first entry of each run, oldest first.
    pub fn listed(&self) -> impl DoubleEndedIterator<Item = &Stamped<LogEntry>> {
        let is_listed = |at: &usize| {
            let next = self.entries.get(at + 1);
            self.begins_run(*at) && !next.is_some_and(|next| is_prelude(&self.entries[*at], next))
        };
        (0..self.entries.len()).filter(is_listed).map(|at| &self.entries[at])
    }

    pub fn listed_count(&self) -> usize {
        *self.listed.get_or_init(|| self.listed().count())
    }

    /// Lists the run that begins at the entry `seq`. It is empty if there is no such entry.
    pub fn run_from(&self, seq: u64) -> impl Iterator<Item = &Stamped<LogEntry>> {
        let first = self.position(seq).unwrap_or(self.entries.len());
        let run =
            (first..self.entries.len()).take_while(move |at| *at == first || !self.begins_run(*at));
        run.map(|at| &self.entries[at])
    }
}
