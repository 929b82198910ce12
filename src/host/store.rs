//! Does all of a runner's disk work in order, on its own thread, so that `control` never waits.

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

/// How often the ledger is reread, to pick up halts sent to another runner of the same name.
const PULL_EVERY: Duration = Duration::from_millis(25);
const RETRY_EVERY_MS: u64 = 1_000;
/// How many bytes of events are kept in memory while the disk is failing.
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
    /// Ledger writes that are already in effect but not yet on disk, each with its ticket.
    writes: VecDeque<(u64, LedgerWrite)>,
    /// Commits that the next flush will answer together, so that they share one disk sync.
    tickets: Vec<u64>,
    last_ticket: u64,
    /// When the disk last failed, or `None` while it works.
    failed_mono_ms: Option<u64>,
    is_trim_failing: bool,
    done: Vec<StoreOutput>,
}

pub fn unwritable(cause: impl std::fmt::Display) -> Refusal {
    RefusalCode::Storage.because(format!("the runner cannot write to its disk ({cause})"))
}

impl Store {
    /// `family` is the folders of all runners of this name, from [`crate::home::Home::family`].
    pub fn open(
        own_folder: &Path,
        family: &[PathBuf],
        journal_bytes: u64,
    ) -> io::Result<(Self, Recovered, Vec<Event>)> {
        let journal = Journal::open(own_folder, journal_bytes)?;
        let mut ledger = SharedLedger::open(family.first().map_or(own_folder, PathBuf::as_path))?;
        let (mut recovered, earlier) = journal.recover().map_err(|error| journal.explain(error))?;
        let objectives =
            family.iter().flat_map(|folder| last_state::objectives(folder)).flatten().collect();
        recovered.has_restored_rounds = ledger
            .restore(&recovered.robots, &earlier, objectives, Now::read().wall_ms)
            .map_err(|error| ledger.explain(error))?;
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
            is_trim_failing: false,
            done: Vec::new(),
        };
        Ok((store, recovered, earlier))
    }

    /// Handles jobs on the calling thread until the queue is closed and empty.
    pub fn run(mut self, jobs: jobs::Receiver, done: tokio::sync::mpsc::Sender<StoreOutput>) {
        while let Some(batch) = jobs.batch(PULL_EVERY) {
            self.process(batch, Now::read, |result| drop(done.blocking_send(result)));
        }
        let _ = self.flush(Now::read());
        self.report_unsaved();
        // Close the databases before `done`, because the host exits as soon as `done` closes.
        drop(self);
    }

    /// Prints the stops that could not be saved. At exit there is no client left to tell.
    fn report_unsaved(&self) {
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
            tracing::warn!(%stops, "exiting with stops that are not saved");
            let _ =
                writeln!(io::stderr(), "reins: NOT SAVED, and forgotten with this exit: {stops}");
        }
    }

    /// Handles a batch of jobs. `clock` is read for each, as the previous job may have stalled.
    pub fn process(
        &mut self,
        jobs: Vec<Job>,
        clock: impl Fn() -> Now,
        mut deliver: impl FnMut(StoreOutput),
    ) {
        for job in jobs {
            self.handle(job, clock());
            self.done.drain(..).for_each(&mut deliver);
        }
        let now = clock();
        let backing_off =
            self.failed_mono_ms.is_some_and(|failed| now.mono_ms < failed + RETRY_EVERY_MS);
        if !backing_off || !self.tickets.is_empty() {
            let _ = self.flush(now);
        } else if self.ledger.pull().is_ok() {
            self.report_changes();
        }
        self.done.drain(..).for_each(&mut deliver);
        let error = self.journal.trim().err();
        let was_failing = std::mem::replace(&mut self.is_trim_failing, error.is_some());
        if let Some(error) = error.filter(|_| !was_failing) {
            tracing::warn!(%error, "the journal cannot be trimmed");
        }
    }

    fn handle(&mut self, job: Job, now: Now) {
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
                let outcome = self.flush(now).and_then(|()| self.commit_once(&commit, now));
                if commit.intent.is_none() {
                    self.report_changes();
                }
                self.done.push(StoreOutput::Input(ControlInput::Committed {
                    ticket: commit.ticket,
                    outcome,
                }));
                self.report_changes();
            }
        }
    }

    /// Saves a start command or a round's debit. Unlike a stop, it is never retried if this fails.
    fn commit_once(&mut self, commit: &Commit, now: Now) -> Result<Vec<LedgerRow>, Refusal> {
        if commit.expires_mono_ms.is_some_and(|expiry| now.mono_ms > expiry) {
            let cause = "the runner's disk was too slow to commit it in time";
            return Err(RefusalCode::Expired.because(cause));
        }
        if let Some(intent) = &commit.intent {
            self.journal
                .note_intent(intent)
                .map_err(|error| self.fail(self.journal.explain(error), now))?;
        }
        match &commit.write {
            Some(write) if !self.ledger.plan(write, now.wall_ms)?.is_empty() => self
                .ledger
                .write([write].into_iter(), now.wall_ms)
                .map_err(|error| self.fail(self.ledger.explain(error), now))?,
            _ => Ok(Vec::new()),
        }
    }

    fn flush(&mut self, now: Now) -> Result<(), Refusal> {
        let wrote = !self.writes.is_empty() || !self.events.is_empty();
        let writes = self.writes.iter().map(|(_, write)| write);
        let ledger = match self.writes.is_empty() {
            true => self.ledger.pull(),
            false => self.ledger.write(writes, now.wall_ms).map(|_| self.writes.clear()),
        };
        let journal = match self.events.is_empty() {
            true => Ok(()),
            false => self.journal.append(self.events.iter()),
        };
        if journal.is_ok() {
            (self.events, self.event_bytes) = Default::default();
        }
        let ledger = ledger.map_err(|error| self.ledger.explain(error));
        let journal = journal.map_err(|error| self.journal.explain(error));
        let outcome = ledger.and(journal).map_err(|error| self.fail(error, now));
        if wrote && outcome.is_ok() && self.failed_mono_ms.take().is_some() {
            tracing::info!("the disk works again");
            self.done.push(StoreOutput::Input(ControlInput::Disk(None)));
        }
        self.report_changes();
        let answers = self.tickets.drain(..).map(|ticket| ControlInput::Committed {
            ticket,
            outcome: outcome.clone().map(|()| Vec::new()),
        });
        self.done.extend(answers.map(StoreOutput::Input));
        outcome
    }

    fn fail(&mut self, error: io::Error, now: Now) -> Refusal {
        let refusal = unwritable(error);
        if self.failed_mono_ms.replace(now.mono_ms).is_none() {
            tracing::warn!(%refusal, "storage failed");
            self.done.push(StoreOutput::Input(ControlInput::Disk(Some(format!(
                "{refusal}: stops work but may not survive a restart; starts and rounds are refused"
            )))));
        }
        refusal
    }

    fn report_changes(&mut self) {
        // Report only each row's newest state, since an older one could undo a later stop.
        let newest: indexmap::IndexMap<_, _> =
            self.ledger.take_changes().into_iter().map(|row| (row.key(), row)).collect();
        if !newest.is_empty() {
            let through = self.writes.front().map_or(self.last_ticket, |(ticket, _)| ticket - 1);
            let rows = newest.into_values().collect();
            self.done.push(StoreOutput::Input(ControlInput::Stored { rows, through }));
        }
    }
}
