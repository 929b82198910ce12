//! Runs a follower as a runner's source. All file access happens on a separate thread.

use std::{
    collections::HashMap,
    io,
    path::Path,
    sync::mpsc::{self as blocking, RecvTimeoutError},
    time::{Duration, Instant},
};

use tokio::sync::{mpsc, oneshot};

use super::{Follower, Reader, intake::Intake, seen};
use crate::{
    clock::Now,
    control::{
        MAX_PENDING,
        mirror::{MirrorEvent, MirrorInstruction},
        objective::ObjectiveChange,
        source::{Instruction, Profile, SourceEvent},
    },
    host::{Host, Port},
    protocol::{
        Body, Event, Json, Level, Method, Refusal, RefusalCode, RunnerState, RunnerUpdated,
    },
    recording::journal,
    sqlite::ReadOnlyDatabase,
};

const POLL_EVERY: Duration = Duration::from_millis(200);
/// A folder that is slow to scan is polled less often, but at least this often.
const SLOWEST_POLL: Duration = Duration::from_secs(2);
const CAVEAT_EVERY: Duration = Duration::from_secs(1);

pub fn profile(control: bool) -> Profile {
    let objective_methods =
        [Method::PauseObjective, Method::ResumeObjective, Method::CancelObjective];
    Profile {
        methods: if control { objective_methods.into() } else { Vec::new() },
        has_stop_sequence: false,
        mirrors: true,
        ..Profile::running("follow")
    }
}

impl Follower {
    /// Resolves once the records that existed at startup are in the journal.
    pub fn first_pass(&mut self) -> oneshot::Receiver<()> {
        let (sender, passed) = oneshot::channel();
        self.first_pass = Some(sender);
        passed
    }

    /// Serves until `until` resolves. Fails if a pipe turns out to hold an unknown kind of record.
    pub async fn serve(
        self,
        host: Host,
        Port { events, mut instructions, .. }: Port,
        until: impl Future<Output = String>,
    ) -> io::Result<()> {
        let (saved_sender, saved) = blocking::sync_channel(1);
        let (change_sender, changes) = blocking::sync_channel(MAX_PENDING);
        let sender = events.clone();
        let mut intake = Intake::new(move |batch| {
            if sender.blocking_send(SourceEvent::Mirror(MirrorEvent::Records(batch))).is_ok() {
                let _ = saved.recv();
            }
        });
        host.recall(&self.remember(&host.journal(), &mut intake)?);
        let (refusal_sender, refused) = oneshot::channel();
        let follow = move || {
            self.poll_forever(intake, &events, &changes).map_err(|error| refusal_sender.send(error))
        };
        std::thread::Builder::new().name("follow".into()).spawn(follow)?;

        let mut outcome = Ok(());
        let ending = async {
            tokio::select! {
                reason = until => reason,
                Ok(error) = refused => {
                    let reason = error.to_string();
                    outcome = Err(error);
                    reason
                }
            }
        };
        let passing_on = async {
            while let Some(instruction) = instructions.recv().await {
                match instruction {
                    Instruction::Mirror(MirrorInstruction::Saved) => {
                        _ = saved_sender.try_send(());
                    }
                    Instruction::Mirror(change) => drop(change_sender.try_send(change)),
                    _ => {}
                }
            }
            std::future::pending().await
        };
        tokio::select! {
            () = host.serve(ending) => {}
            () = passing_on => {}
        }
        outcome
    }

    /// Marks the records in the journal as seen, so that a restart does not add them again. Returns
    /// the newest event of each objective that the store still has.
    fn remember(&self, journal: &Path, intake: &mut Intake) -> io::Result<Vec<Event>> {
        let (mut objectives, mut last_seq, mut follows_gap) = (HashMap::new(), 0, false);
        journal::scan(&ReadOnlyDatabase::open(journal)?, |seq, text| {
            follows_gap |= seq != std::mem::replace(&mut last_seq, seq) + 1;
            let Ok(event) = Json::parse(text).map(Event::decode) else { return };
            match &event.body {
                Body::ObjectiveUpdated(updated) => {
                    objectives
                        .insert(updated.objective.id.clone(), (updated.objective.clone(), event));
                }
                Body::RunnerUpdated(_) | Body::CommandLogged(_) => {}
                Body::Notice(_) => drop(intake.seen.is_new(seen::JOURNAL, 0, &event.body)),
                record => {
                    intake.seen.is_new(seen::JOURNAL, event.at, record);
                    // A gap means the journal dropped older events. They must not return as new.
                    if std::mem::take(&mut follows_gap) {
                        intake.seen.forgotten_until = intake.seen.forgotten_until.max(event.at);
                    }
                }
            }
        })?;
        objectives
            .retain(|id, _| matches!(&self.reader, Some(Reader::Store(store)) if store.has(id)));
        let recalled = objectives.into_iter().map(|(id, (objective, event))| {
            intake.objectives.insert(id, objective);
            event
        });
        Ok(recalled.collect())
    }

    fn poll_forever(
        mut self,
        mut intake: Intake,
        events: &mpsc::Sender<SourceEvent>,
        changes: &blocking::Receiver<MirrorInstruction>,
    ) -> io::Result<()> {
        intake.notify(Level::Info, format!("following {}", self.label));
        let (mut reported, mut reported_at) = (None, None::<Instant>);
        let (mut answer, mut last_took) = (None, Duration::ZERO);
        loop {
            let began = Instant::now();
            self.poll(&mut intake);
            intake.flush();
            self.first_pass.take().map(|sender| sender.send(()));
            if let Some(Reader::Pipe(pipe)) = &self.reader
                && pipe.text.kind().is_none()
                && let Some(failure) = self.failure.take()
            {
                return Err(failure.error);
            }
            let caveat = self.caveat();
            let is_due =
                caveat != reported && reported_at.is_none_or(|at| at.elapsed() >= CAVEAT_EVERY);
            let state = is_due.then(|| {
                (reported, reported_at) = (caveat.clone(), Some(Instant::now()));
                SourceEvent::State(RunnerUpdated::new(RunnerState::Ready, caveat))
            });
            for event in answer.take().into_iter().chain(state) {
                let _ = events.blocking_send(event);
            }
            // Slow down only after two slow polls in a row, since one may just have been a backlog.
            let took = began.elapsed();
            let delay = took.min(std::mem::replace(&mut last_took, took)) * 10;
            match changes.recv_timeout(delay.clamp(POLL_EVERY, SLOWEST_POLL)) {
                Ok(MirrorInstruction::Change { ticket, objective_id, change, expires_mono_ms }) => {
                    let outcome = self.change(&objective_id, &change, expires_mono_ms);
                    tracing::info!(objective_id, ?outcome, "objective change written or refused");
                    answer = Some(SourceEvent::Mirror(MirrorEvent::Changed { ticket, outcome }));
                }
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                _ => {}
            }
        }
    }

    fn change(
        &self,
        id: &str,
        change: &ObjectiveChange,
        expiry: Option<u64>,
    ) -> Result<bool, Refusal> {
        match &self.reader {
            _ if expiry.is_some_and(|expiry| Now::read().mono_ms > expiry) => {
                Err(RefusalCode::Expired.because("the store was too slow to take it in time"))
            }
            Some(Reader::Store(store)) => store.change(id, change),
            _ => Err(RefusalCode::Storage.because(format!("{} is no longer a store", self.label))),
        }
    }
}
