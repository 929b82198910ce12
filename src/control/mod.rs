//! The rules of control, shared by every source. [`Control::handle`] takes one input and the time,
//! and returns effects for the host to carry out. Nothing here does I/O.

pub mod admission;
mod approvals;
pub mod bench;
mod commands;
pub mod enforcement;
mod fleet_halt;
pub mod goals;
mod halts;
mod inbox;
mod interface;
pub mod ledger;
mod leftovers;
mod lockout;
pub mod mirror;
mod missions;
pub mod objective;
pub mod paging;
mod pictures;
pub mod robot_link;
mod robots;
mod rollback;
mod rounds;
mod sequence;
pub mod source;
mod starts;
mod steering;
mod stops;
mod telemetry;
mod tokens;
mod watchdog;

use std::collections::{BTreeMap, HashMap};

use hashlink::LruCache;
use indexmap::IndexMap;
pub use interface::{
    Caller, Commit, CommitResult, ControlEffect, ControlInput, Identity, Recovered,
};
use ledger::{Ledger, LedgerRow, LedgerWrite};
pub use lockout::Unlocking;
use mirror::MirrorInstruction;
use source::{Instruction, SourceEvent};

use crate::{
    clock::Now,
    protocol::{
        Accepted, Body, CapabilitiesListed, Capability, Command, CommandLogged, Event,
        InboxUpdated, Level, Millis, MissionLost, Notice, Params, Refusal, RunnerState,
        RunnerUpdated, Target, Telemetry,
    },
};

/// How many ended missions, answered commands and stopped targets are remembered.
pub const MAX_REMEMBERED: usize = 20_000;
/// The most commands and calls that may wait for the disk. With more, it has clearly stalled.
pub const MAX_PENDING: usize = 4_096;

/// Work that continues when the store, or a mirroring source, answers its ticket.
#[derive(Debug)]
enum PendingWork {
    Start { command: Box<Command>, accepted: Accepted },
    Stop { command_id: String, accepted: Accepted, until_mono_ms: u64 },
    Budget(Box<ledger::StoredObjective>),
    Call(Box<admission::Admission>),
    Round { objective_id: String, mission_id: String },
    Records,
    Source(Box<Command>),
}

pub struct Control {
    identity: Identity,
    now: Now,
    seq: u64,
    effects: Vec<ControlEffect>,
    state: RunnerUpdated,
    cannot_run: Option<&'static str>,
    shutting_down: bool,
    /// During a shutdown, the robot link is still waiting for a robot to confirm a stop.
    is_link_busy: bool,

    capabilities: Option<Vec<Capability>>,
    robots: robots::RobotTable,
    telemetry: HashMap<String, Telemetry>,
    leftovers: leftovers::Leftovers,
    missions: IndexMap<String, missions::RunningMission>,
    ended_missions: LruCache<String, ()>,
    calls: HashMap<String, admission::OpenCall>,
    sequences: sequence::Sequences,

    enforced: enforcement::Enforced,
    approvals: approvals::Approvals,
    watchdog: watchdog::Watchdog,
    /// By robot, the words of a steer that the agent gets in place of its next call.
    unheard: LruCache<String, String>,
    console_heard_mono_ms: Option<u64>,
    inbox: InboxUpdated,
    pub pictures: pictures::PictureStore,

    ledger: Ledger,
    progress: BTreeMap<String, rounds::ObjectiveProgress>,
    /// For each row that was changed in memory and is not yet stored, the ticket of that write.
    unsaved: HashMap<String, u64>,
    /// The newest revision that consoles were sent of each mirrored objective.
    mirrored: LruCache<String, u64>,
    last_ticket: u64,
    pending: BTreeMap<u64, PendingWork>,

    commands: LruCache<String, commands::RememberedCommand>,
    /// The `seq` of each target's newest stop. A start command must have seen that event.
    stopped_at: LruCache<Target, u64>,
    /// The `seq` of the newest halt of any robot.
    any_halted_at: u64,
    /// The `seq` of the newest halt of the whole fleet.
    fleet_halted_at: u64,
    /// Replies to halts of the fleet, which wait briefly for the stop sequences to be sent.
    fleet_answers: Vec<fleet_halt::PendingFleetAnswer>,
    /// The id of the only remembered command whose answer still lists the robots.
    last_listing: Option<String>,
}

impl Control {
    /// The returned effects report what the last run left unfinished. None of them moves a robot.
    pub fn start(identity: Identity, recovered: Recovered, now: Now) -> (Self, Vec<ControlEffect>) {
        let mut control = Self {
            identity,
            now,
            seq: recovered.last_seq,
            effects: Vec::new(),
            state: RunnerUpdated::new(RunnerState::Ready, None),
            cannot_run: None,
            shutting_down: false,
            is_link_busy: false,
            capabilities: None,
            robots: Default::default(),
            telemetry: Default::default(),
            leftovers: Default::default(),
            missions: IndexMap::new(),
            ended_missions: LruCache::new(MAX_REMEMBERED),
            calls: HashMap::new(),
            sequences: Default::default(),
            enforced: Default::default(),
            approvals: Default::default(),
            watchdog: Default::default(),
            unheard: LruCache::new(MAX_REMEMBERED),
            console_heard_mono_ms: None,
            inbox: Default::default(),
            pictures: Default::default(),
            ledger: Ledger::default(),
            progress: BTreeMap::new(),
            unsaved: HashMap::new(),
            mirrored: LruCache::new(MAX_REMEMBERED),
            last_ticket: 0,
            pending: BTreeMap::new(),
            commands: LruCache::new(MAX_REMEMBERED),
            stopped_at: LruCache::new(MAX_REMEMBERED),
            any_halted_at: 0,
            fleet_halted_at: 0,
            fleet_answers: Vec::new(),
            last_listing: None,
        };
        control.recover(recovered);
        let effects = std::mem::take(&mut control.effects);
        (control, effects)
    }

    fn recover(&mut self, recovered: Recovered) {
        recovered.rows.into_iter().for_each(|row| self.ledger.put(row));
        // This event replaces the `exited` state that the last run left in the journal.
        self.set_state(self.identity.profile.first_state.clone());
        if recovered.has_restored_rounds {
            let message = "the ledger had lost spent rounds; they are restored from the journal";
            self.notify(Level::Warning, message);
        }
        recovered.ended_missions.into_iter().for_each(|id| _ = self.ended_missions.insert(id, ()));
        for logged in recovered.unlogged_starts {
            let message = Some("the runner died as it was carrying this out".into());
            self.emit(Body::CommandLogged(CommandLogged { result: None, message, ..logged }));
        }
        for mission_id in recovered.unfinished_missions {
            self.ended_missions.insert(mission_id.clone(), ());
            let reason = "the runner died while it was running".into();
            self.emit(Body::MissionLost(MissionLost { mission_id, reason }));
        }
        self.recover_approvals(recovered.unanswered_approvals);
        self.recover_policy(recovered.policy);
        self.recover_inbox(recovered.inbox);
        self.recover_robots(recovered.robots);
        self.recover_objectives();
        let profile = &self.identity.profile;
        if !profile.can_stop() && !profile.mirrors && !profile.shares_tools {
            self.notify(Level::Warning, crate::protocol::StopSent::NO_SEQUENCE);
        }
    }

    pub fn handle(&mut self, input: ControlInput, now: Now) -> Vec<ControlEffect> {
        self.now = now;
        match input {
            ControlInput::Command { caller, access, method, params } => {
                self.receive(caller, &access, method, Params::new(params.as_ref()));
            }
            ControlInput::Source(event) => self.source_event(event),
            ControlInput::Link(report) => self.link_report(report),
            ControlInput::Stored { rows, through } => {
                self.unsaved.retain(|_, ticket| *ticket > through);
                self.adopt_stored(rows);
            }
            ControlInput::Committed { ticket, outcome } => self.committed(ticket, outcome),
            ControlInput::Policy(input) => self.policy_input(input),
            ControlInput::PageFailed(cause) => {
                let notice = Notice::new(Level::Alert, format!("on_alert failed: {cause}"));
                self.emit_at(now.wall_ms, Body::Notice(notice));
            }
            ControlInput::Disk(disk_fault) => {
                disk_fault.iter().for_each(|fault| self.page(None, None, fault.clone()));
                self.state.disk_fault = disk_fault;
                self.set_state(self.state.clone());
            }
            ControlInput::Site(fault) if fault == self.state.site_fault => {}
            ControlInput::Site(fault) => {
                self.state.site_fault = fault;
                self.set_state(self.state.clone());
            }
            ControlInput::Tick => {
                self.answer_slow_stops();
                self.retry_sequences();
                self.begin_due_rounds();
                self.page_unseen_requests();
                self.lapse_approvals();
                self.end_old_velocities();
            }
            ControlInput::ShutDown => self.shut_down(),
            ControlInput::Exit { reason } => {
                self.shut_down();
                self.reconsider_approvals();
                self.lose_all_missions("the runner exited before it ended");
                self.set_state(RunnerUpdated::new(RunnerState::Exited, Some(reason)));
            }
        }
        self.reconsider_approvals();
        self.answer_fleet_halts();
        std::mem::take(&mut self.effects)
    }

    fn committed(&mut self, ticket: u64, outcome: CommitResult) {
        let Some(work) = self.pending.remove(&ticket) else { return };
        match work {
            PendingWork::Start { command, accepted } => {
                self.start_committed(*command, accepted, outcome)
            }
            PendingWork::Stop { command_id, accepted, .. } => {
                self.stop_committed(&command_id, accepted, outcome.is_ok())
            }
            PendingWork::Budget(entry) => _ = outcome.map_err(|it| self.budget_failed(*entry, &it)),
            PendingWork::Call(held) => self.call_debited(*held, outcome),
            PendingWork::Round { objective_id, mission_id } => {
                self.round_debited(&objective_id, mission_id, outcome)
            }
            PendingWork::Records => self.instruct(Instruction::Mirror(MirrorInstruction::Saved)),
            PendingWork::Source(_) => {}
        }
    }

    pub fn deadline_mono_ms(&self) -> Option<u64> {
        let stops = self.pending.values().find_map(|waiting| match waiting {
            PendingWork::Stop { until_mono_ms, .. } => Some(*until_mono_ms),
            _ => None,
        });
        let rounds = self.progress.values().filter_map(|progress| progress.next_round_mono_ms);
        let fleet = self.fleet_answers.iter().map(|unanswered| unanswered.until_mono_ms);
        let others = [
            self.sequences.deadline_mono_ms(),
            self.approvals.deadline_mono_ms(self.console_gone_mono_ms()),
            self.velocity_deadline_mono_ms(),
        ];
        rounds.chain(stops).chain(fleet).chain(others.into_iter().flatten()).min()
    }

    /// True once no mission is running and every stop has been sent, so a shutdown can finish.
    pub fn has_finished_stopping(&self) -> bool {
        self.missions.is_empty()
            && self.sequences.deadline_mono_ms().is_none()
            && !self.is_link_busy
    }

    /// As far as this runner knows, ending it now would leave no robot in motion.
    pub fn is_at_rest(&self) -> bool {
        self.missions.is_empty() && !self.robots.may_be_moving()
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub fn policy(&self) -> std::sync::Arc<crate::policy::Policy> {
        self.enforced.policy.clone()
    }

    pub fn seq(&self) -> u64 {
        self.seq
    }

    fn source_event(&mut self, event: SourceEvent) {
        match event {
            SourceEvent::State(update) => self.set_state(update),
            SourceEvent::CannotRun(cause) => self.cannot_run = cause,
            SourceEvent::Capabilities(capabilities) => {
                if self.capabilities.as_ref() != Some(&capabilities) {
                    self.capabilities = Some(capabilities.clone());
                    self.emit(Body::CapabilitiesListed(CapabilitiesListed { capabilities }));
                    self.check_policy_names();
                }
            }
            SourceEvent::Robots(robots) => self.list_robots(robots),
            SourceEvent::Link { robot_id, link } => {
                let link = self.robots.note_source_link(&robot_id, link);
                self.update_robot(&robot_id, |robot| robot.link = link)
            }
            SourceEvent::Caveat(caveat) => self.show_source_caveat(caveat),
            SourceEvent::Motion { robot_id, active, sensed } => {
                self.show_motion(&robot_id, active, sensed)
            }
            SourceEvent::VelocitySet { robot_id, name, mission_id } => {
                self.velocity_set(robot_id, name, mission_id)
            }
            SourceEvent::Telemetry(robots) => {
                robots.into_iter().for_each(|(id, telemetry)| self.record_telemetry(id, telemetry))
            }
            SourceEvent::Failed { robots, cause } => self.source_failed(robots, &cause),
            SourceEvent::Budget { objective, max_rounds } => {
                self.ensure_budget(&objective, max_rounds)
            }
            SourceEvent::Admission(request) => self.request_admission(request),
            SourceEvent::CallAbandoned { call_id } => self.call_abandoned(&call_id),
            SourceEvent::CallEnded { call_id, outcome } => self.call_ended(call_id, outcome),
            SourceEvent::MissionStarted { started, call_id } => {
                self.agent_mission(started, call_id)
            }
            SourceEvent::AttemptFailed(failed) => self.attempt_failed(failed),
            SourceEvent::Transcript(entry) => self.transcript(entry),
            SourceEvent::AgentToken { mission_id, token } => self.agent_token(&mission_id, token),
            SourceEvent::Finished(finished) => self.mission_finished(finished),
            SourceEvent::Lost(lost) => self.mission_lost(lost),
            SourceEvent::Stopped { stop_id, results } => self.sequence_answered(stop_id, results),
            SourceEvent::Command { by, action } => self.own_command(by, None, action),
            SourceEvent::Event(body) => self.emit(body),
            SourceEvent::Picture { picture, base64 } => self.pictures.add(picture, base64),
            SourceEvent::Mirror(report) => self.mirror_report(report),
        }
    }

    fn set_state(&mut self, update: RunnerUpdated) {
        let fleet_halt = self.ledger.fleet_halt().map(|halted| halted.halt.clone());
        let (disk_fault, site_fault) = (self.state.disk_fault.take(), self.state.site_fault.take());
        self.state = RunnerUpdated { disk_fault, site_fault, fleet_halt, ..update };
        self.emit(Body::RunnerUpdated(self.state.clone()));
        self.approvals.are_in_doubt = true;
        self.stop_leftovers();
    }

    /// Why the runner can start no work at all, or `None` if it can.
    fn unavailable_reason(&self) -> Option<&'static str> {
        match self.state.state {
            _ if self.shutting_down => Some("the runner is shutting down"),
            RunnerState::Ready => None,
            _ => Some("the runner is NOT SUPERVISED, so nothing that it started could be stopped"),
        }
    }

    fn adopt(&mut self, row: LedgerRow) {
        match row {
            LedgerRow::Robot { ref robot_id, .. } if robot_id == ledger::FLEET => {
                self.adopt_fleet_halt(row)
            }
            LedgerRow::Robot { ref robot_id, .. } => self.adopt_halt(robot_id.clone(), row),
            LedgerRow::Objective(entry) => self.adopt_objective(*entry),
        }
    }

    /// Applies a write in memory at once, then sends it to the store. Returns the commit's ticket.
    fn apply_and_store(&mut self, write: LedgerWrite) -> Result<u64, Refusal> {
        let rows = self.ledger.plan(&write, self.now.wall_ms)?;
        let ticket = self.commit(Some(write), None);
        for row in rows {
            self.unsaved.insert(row.key(), ticket);
            self.adopt(row);
        }
        Ok(ticket)
    }

    /// Sends `write`, and every event so far, to the store. `then` waits for the outcome.
    fn commit_then(&mut self, write: Option<LedgerWrite>, then: PendingWork) {
        let ticket = self.commit(write, None);
        self.pending.insert(ticket, then);
    }

    fn commit(&mut self, write: Option<LedgerWrite>, start: Option<&Command>) -> u64 {
        let intent = start.map(|command| commands::log_entry(command).into());
        let expires_mono_ms = start.and_then(|command| self.expiry_mono_ms(command));
        self.last_ticket += 1;
        let ticket = self.last_ticket;
        self.effects.push(ControlEffect::Commit(Commit { ticket, intent, write, expires_mono_ms }));
        ticket
    }

    fn instruct(&mut self, instruction: Instruction) {
        self.effects.push(ControlEffect::Source(instruction));
    }

    fn emit(&mut self, body: Body) {
        self.page_for_event(&body);
        self.emit_at(self.now.wall_ms, body);
    }

    fn emit_at(&mut self, at: Millis, body: Body) {
        self.seq += 1;
        self.effects.push(ControlEffect::Emit(Event::new(self.seq, at, body)));
    }

    fn notify_of_robot(&mut self, robot_id: &str, level: Level, message: String) {
        let robot_id = Some(robot_id.into());
        self.emit(Body::Notice(Notice { robot_id, ..Notice::new(level, message) }));
    }

    fn notify(&mut self, level: Level, message: impl Into<String>) {
        self.emit(Body::Notice(Notice::new(level, message)));
    }
}

#[cfg(test)]
mod tests;
