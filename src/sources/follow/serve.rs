//! A follower as a runner's source. All reading and writing is on a thread of its own.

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
/// A folder that is slow to look through is looked at less often, down to this.
const SLOWEST_POLL: Duration = Duration::from_secs(2);
const CAVEAT_EVERY: Duration = Duration::from_secs(1);

pub fn profile(control: bool) -> Profile {
    let steering = [Method::PauseObjective, Method::ResumeObjective, Method::CancelObjective];
    Profile {
        methods: if control { steering.into() } else { Vec::new() },
        has_stop_sequence: false,
        mirrors: true,
        ..Profile::running("follow")
    }
}

impl Follower {
    /// Resolves when what the source held at the start is in the journal.
    pub fn first_pass(&mut self) -> oneshot::Receiver<()> {
        let (sender, passed) = oneshot::channel();
        self.first_pass = Some(sender);
        passed
    }

    /// Serves until `until`. It fails only if a pipe turns out to be of no known kind.
    pub async fn serve(
        self,
        host: Host,
        Port { events: reports, instructions: mut orders, .. }: Port,
        until: impl Future<Output = String>,
    ) -> io::Result<()> {
        let (saved_sender, saved) = blocking::sync_channel(1);
        let (change_sender, changes) = blocking::sync_channel(MAX_PENDING);
        let outlet = reports.clone();
        let mut intake = Intake::new(move |batch| {
            if outlet.blocking_send(SourceEvent::Mirror(MirrorEvent::Records(batch))).is_ok() {
                let _ = saved.recv();
            }
        });
        host.recall(&self.remember(&host.journal(), &mut intake)?);
        let (refusal_sender, refused) = oneshot::channel();
        let follow = move || {
            self.keep_up(intake, &reports, &changes).map_err(|error| refusal_sender.send(error))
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
            while let Some(order) = orders.recv().await {
                match order {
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

    /// Marks what earlier runs took as seen: only the journal knows that after a crash. Returns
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
                    // The journal has dropped its oldest events, and they must not come back as new.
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

    fn keep_up(
        mut self,
        mut intake: Intake,
        reports: &mpsc::Sender<SourceEvent>,
        changes: &blocking::Receiver<MirrorInstruction>,
    ) -> io::Result<()> {
        intake.tell(Level::Info, format!("following {}", self.label));
        let (mut told, mut told_at) = (None, None::<Instant>);
        let (mut answer, mut last_took) = (None, Duration::ZERO);
        loop {
            let began = Instant::now();
            self.poll(&mut intake);
            intake.flush();
            self.first_pass.take().map(|sender| sender.send(()));
            if let Some(Reader::Pipe(pipe)) = &self.reader
                && pipe.text.kind().is_none()
                && let Some(trouble) = self.trouble.take()
            {
                return Err(trouble.error);
            }
            let caveat = self.caveat();
            let is_due = caveat != told && told_at.is_none_or(|at| at.elapsed() >= CAVEAT_EVERY);
            let state = is_due.then(|| {
                (told, told_at) = (caveat.clone(), Some(Instant::now()));
                SourceEvent::State(RunnerUpdated::new(RunnerState::Ready, caveat))
            });
            for report in answer.take().into_iter().chain(state) {
                let _ = reports.blocking_send(report);
            }
            // One slow poll was a backlog; two are a large folder.
            let took = began.elapsed();
            let rest = took.min(std::mem::replace(&mut last_took, took)) * 10;
            match changes.recv_timeout(rest.clamp(POLL_EVERY, SLOWEST_POLL)) {
                Ok(MirrorInstruction::Change { ticket, objective_id, change, expires_mono_ms }) => {
                    let outcome = self.change(&objective_id, &change, expires_mono_ms);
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
