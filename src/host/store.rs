//! Does all of a runner's disk work, in order, so that the rules never wait for a disk.

use std::{
    collections::VecDeque,
    io::{self, Write as _},
    path::{Path, PathBuf},
    time::Duration,
};

use itertools::Itertools;

use super::{
    jobs::{self, Job, MAX_UNSAVED_WRITES},
    journal::Journal,
    shared_ledger::SharedLedger,
    snapshot::JournalEntry,
};
use crate::{
    clock::Now,
    control::{
        Caller, Commit, ControlInput, Recovered,
        ledger::{FLEET, LedgerRow, LedgerWrite},
    },
    home::last_state,
    protocol::{Event, Refusal, RefusalCode, rpc::HistoryPage},
    text,
};

/// How soon a halt given to another runner of this name, and not to this one, binds here.
const PULL_EVERY: Duration = Duration::from_millis(25);
const RETRY_EVERY_MS: u64 = 1_000;
/// What is kept for a disk that may come back.
const MAX_UNSAVED_BYTES: usize = 16 << 20;

#[derive(Debug)]
pub enum StoreOutput {
    Input(ControlInput),
    History { caller: Caller, page: Result<HistoryPage, Refusal> },
}

pub struct Store {
    journal: Journal,
    ledger: SharedLedger,
    events: VecDeque<JournalEntry>,
    event_bytes: usize,
    /// Writes that are in effect and not on disk, with their tickets.
    writes: VecDeque<(u64, LedgerWrite)>,
    /// Commits that are answered together by the next flush, to share one sync.
    tickets: Vec<u64>,
    last_ticket: u64,
    /// When the disk last failed, until it works again.
    failed_mono_ms: Option<u64>,
    done: Vec<StoreOutput>,
}

pub fn unwritable(cause: impl std::fmt::Display) -> Refusal {
    RefusalCode::Storage.because(format!("the runner cannot write to its disk ({cause})"))
}

impl Store {
    /// `family` has the folders of all runners of this name, as [`crate::home::Home::family`] gives them.
    pub fn open(
        own_folder: &Path,
        family: &[PathBuf],
        journal_bytes: u64,
    ) -> io::Result<(Self, Recovered, Vec<Event>)> {
        let journal = Journal::open(own_folder, journal_bytes)?;
        let mut ledger = SharedLedger::open(family.first().map_or(own_folder, PathBuf::as_path))?;
        let (mut recovered, earlier) = journal.recover().map_err(|error| {
            io::Error::other(format!(
                "the journal in {} cannot be read: {error}",
                own_folder.display()
            ))
        })?;
        let objectives =
            family.iter().flat_map(|folder| last_state::objectives(folder)).flatten().collect();
        recovered.has_restored_rounds = ledger
            .restore(&recovered.robots, &earlier, objectives, Now::read().wall_ms)
            .map_err(io::Error::other)?;
        recovered.rows = ledger.take_changes();
        let store = Self {
            journal,
            ledger,
            events: VecDeque::new(),
            event_bytes: 0,
            writes: VecDeque::new(),
            tickets: Vec::new(),
            last_ticket: 0,
            failed_mono_ms: None,
            done: Vec::new(),
        };
        Ok((store, recovered, earlier))
    }

    /// Blocks its thread until `jobs` is closed and done.
    pub fn run(mut self, jobs: jobs::Receiver, done: tokio::sync::mpsc::Sender<StoreOutput>) {
        while let Some(batch) = jobs.batch(PULL_EVERY) {
            self.process(batch, Now::read, |result| drop(done.blocking_send(result)));
        }
        let _ = self.flush(Now::read());
        self.name_unsaved();
        // The host exits once `done` closes, and closing a database folds its log into it.
        drop(self);
    }

    /// With no disk and no clients left, standard error is the last place to say so.
    fn name_unsaved(&self) {
        let stops = self.writes.iter().filter_map(|(_, write)| match write {
            LedgerWrite::Halt { robot_id, .. } if robot_id == FLEET => {
                Some("the halt of all robots".into())
            }
            LedgerWrite::Halt { robot_id, .. } => Some(format!("the halt of {robot_id}")),
            LedgerWrite::Change { objective_id, .. } => {
                Some(format!("the state of {objective_id}"))
            }
            _ => None,
        });
        let stops = stops.unique().join(", ");
        if !stops.is_empty() {
            let stops = text::clean(&stops);
            let _ =
                writeln!(io::stderr(), "reins: NOT SAVED, and forgotten with this exit: {stops}");
        }
    }

    /// `clock` is read afresh for each job, because the one before may have stalled.
    pub fn process(
        &mut self,
        jobs: Vec<Job>,
        clock: impl Fn() -> Now,
        mut deliver: impl FnMut(StoreOutput),
    ) {
        for job in jobs {
            self.take(job, clock());
            self.done.drain(..).for_each(&mut deliver);
        }
        let now = clock();
        let resting =
            self.failed_mono_ms.is_some_and(|failed| now.mono_ms < failed + RETRY_EVERY_MS);
        if !resting || !self.tickets.is_empty() {
            let _ = self.flush(now);
        } else if self.ledger.pull().is_ok() {
            self.tell_changes();
        }
        self.done.drain(..).for_each(&mut deliver);
        let _ = self.journal.trim();
    }

    fn take(&mut self, job: Job, now: Now) {
        match job {
            Job::Append(event) => {
                self.event_bytes += event.json.text().len();
                self.events.push_back(event);
                while self.failed_mono_ms.is_some()
                    && self.event_bytes > MAX_UNSAVED_BYTES
                    && let Some(oldest) = self.events.pop_front()
                {
                    self.event_bytes -= oldest.json.text().len();
                }
            }
            Job::History { caller, query } => {
                let _ = self.flush(now);
                self.done.push(StoreOutput::History { caller, page: self.journal.history(&query) });
            }
            Job::Commit(Commit { ticket, intent: None, write, .. })
                if write.as_ref().is_none_or(LedgerWrite::is_in_effect) =>
            {
                if self.writes.len() == MAX_UNSAVED_WRITES {
                    self.writes.pop_front();
                }
                self.writes.extend(write.map(|write| (ticket, write)));
                self.tickets.push(ticket);
                self.last_ticket = ticket;
            }
            Job::Commit(commit) => {
                self.last_ticket = commit.ticket;
                let outcome = self.flush(now).and_then(|()| self.start(&commit, now));
                if commit.intent.is_none() {
                    self.tell_changes();
                }
                self.done.push(StoreOutput::Input(ControlInput::Committed {
                    ticket: commit.ticket,
                    outcome,
                }));
                self.tell_changes();
            }
        }
    }

    /// Commits a start or a debit, which is tried once and never later.
    fn start(&mut self, commit: &Commit, now: Now) -> Result<Vec<LedgerRow>, Refusal> {
        if commit.expires_mono_ms.is_some_and(|expiry| now.mono_ms > expiry) {
            return Err(
                RefusalCode::Expired.because("the runner's disk was too slow to commit it in time")
            );
        }
        if let Some(intent) = &commit.intent {
            self.journal.note_intent(intent).map_err(|error| self.fail(error, now))?;
        }
        match &commit.write {
            Some(write) if !self.ledger.plan(write, now.wall_ms)?.is_empty() => self
                .ledger
                .write([write].into_iter(), now.wall_ms)
                .map_err(|error| self.fail(error, now))?,
            _ => Ok(Vec::new()),
        }
    }

    fn flush(&mut self, now: Now) -> Result<(), Refusal> {
        let wrote = !self.writes.is_empty() || !self.events.is_empty();
        let ledger = match self.writes.is_empty() {
            true => self.ledger.pull(),
            false => self
                .ledger
                .write(self.writes.iter().map(|(_, write)| write), now.wall_ms)
                .map(|_| self.writes.clear()),
        };
        let journal = match self.events.is_empty() {
            true => Ok(()),
            false => self
                .journal
                .append(self.events.iter())
                .map(|()| (self.events, self.event_bytes) = Default::default()),
        };
        let outcome = ledger.and(journal).map_err(|error| self.fail(error, now));
        if wrote && outcome.is_ok() && self.failed_mono_ms.take().is_some() {
            self.done.push(StoreOutput::Input(ControlInput::Disk(None)));
        }
        self.tell_changes();
        let answers = self.tickets.drain(..).map(|ticket| ControlInput::Committed {
            ticket,
            outcome: outcome.clone().map(|()| Vec::new()),
        });
        self.done.extend(answers.map(StoreOutput::Input));
        outcome
    }

    fn fail(&mut self, error: rusqlite::Error, now: Now) -> Refusal {
        let refusal = unwritable(error);
        if self.failed_mono_ms.replace(now.mono_ms).is_none() {
            self.done.push(StoreOutput::Input(ControlInput::Disk(Some(format!(
                "{refusal}: stops work but may not survive a restart; starts and rounds are refused"
            )))));
        }
        refusal
    }

    fn tell_changes(&mut self) {
        // Only a row's newest state is told: an older one could undo a stop that came after it.
        let newest: indexmap::IndexMap<_, _> =
            self.ledger.take_changes().into_iter().map(|row| (row.key(), row)).collect();
        if !newest.is_empty() {
            let through = self.writes.front().map_or(self.last_ticket, |(ticket, _)| ticket - 1);
            self.done.push(StoreOutput::Input(ControlInput::Stored {
                rows: newest.into_values().collect(),
                through,
            }));
        }
    }
}
