//! One robot on the link: its connection, what it says, and its stop.

mod listening;
mod status;

use std::collections::BTreeSet;

use self::listening::Subscriptions;
use super::{
    RobotLinkOutput,
    actions::{Actions, Change, Origin},
    connection::{Connection, Timing},
    senses::Senses,
    standing::{Certainty, Entry, Standings},
    stopping::{FIRST_ROUNDS_EVERY_MS, IN_FLIGHT_MS, Scene, Stopping},
};
use crate::{
    clock::Now,
    control::{
        goals::{GoalStage, ObservedGoal},
        robot_link::{AdmittedStep, RobotLinkEvent, RobotLinkStatus},
        source::StopScope,
    },
    protocol::{Level, Notice, StopSent, StopState, json::shorten_text, limits},
    ros::{
        Endpoint, MotionKind, SourceMotion,
        driver::{DriverCommand, DriverEvent, RosMessage},
        names::RobotNames,
    },
};

/// A connection on which odometry has come and then stopped for this long is made again.
const ODOMETRY_SILENCE_MS: u64 = 5_000;
const COMPLAINT_MS: u64 = 60_000;
/// The id of whatever stands that the source has not told of.
const OWN_ID: u64 = u64::MAX;

pub struct LinkedRobot {
    id: String,
    pub endpoint: Endpoint,
    pub names: RobotNames,
    timing: Timing,
    connection: Connection,
    session: Subscriptions,
    senses: Senses,
    actions: Actions,
    pub standing: Standings,
    stopping: Option<Stopping>,
    /// Connections given up during this stop because a cancel had no answer.
    stuck_connections: u32,
    /// `None` until the actions have been listed, or the usual ones have been guessed.
    is_listed: Option<bool>,
    /// Listed actions that may be this robot's, though it has no namespace by which to tell.
    unplaced: BTreeSet<String>,
    /// Actions that the user named, and that the listing lacks.
    unfound: Vec<String>,
    /// Something unreadable that came lately, and when.
    complaint: Option<(String, u64)>,
    shown: RobotLinkStatus,
    next_still_ms: u64,
    is_busy: bool,
    now_ms: u64,
    commands: Vec<DriverCommand>,
    reports: Vec<RobotLinkEvent>,
}

impl LinkedRobot {
    pub fn new(id: String, endpoint: Endpoint, names: RobotNames) -> Self {
        let timing = Timing::of(&endpoint);
        let mut robot = Self {
            id,
            endpoint,
            names,
            timing,
            connection: Connection::new(timing),
            session: Subscriptions::default(),
            senses: Senses::default(),
            actions: Actions::default(),
            standing: Standings::default(),
            stopping: None,
            stuck_connections: 0,
            is_listed: None,
            unplaced: BTreeSet::new(),
            unfound: Vec::new(),
            complaint: None,
            shown: RobotLinkStatus::default(),
            next_still_ms: 0,
            is_busy: false,
            now_ms: 0,
            commands: Vec::new(),
            reports: Vec::new(),
        };
        robot.names.actions.clone().iter().for_each(|name| robot.add_action(name, Origin::Known));
        robot
    }

    /// After a change of the configuration. A stop that is under way carries on.
    pub fn moved_to(self, endpoint: Endpoint, names: RobotNames) -> Self {
        if (&endpoint, &names) == (&self.endpoint, &self.names) {
            return self;
        }
        let mut robot = Self {
            standing: self.standing,
            stopping: self.stopping,
            ..Self::new(self.id, endpoint, names)
        };
        robot.standing.actions().iter().for_each(|action| robot.watch(action));
        robot
    }

    pub fn is_busy(&self) -> bool {
        self.is_busy
    }

    fn active_stop(&self) -> Option<&Stopping> {
        self.stopping.as_ref().filter(|stopping| !stopping.is_finished)
    }

    pub fn deadline_ms(&self) -> u64 {
        let stop = self.active_stop();
        let round = stop.filter(|_| self.connection.is_open()).map(|stop| stop.next_round_ms);
        let times = [
            round,
            stop.map(Stopping::overdue_ms),
            self.senses.expiry_ms(),
            self.senses.report_due_ms(),
        ];
        let ahead = times.into_iter().flatten().filter(|ms| *ms > self.now_ms);
        ahead.fold(self.connection.deadline_ms(stop.is_some()), u64::min)
    }

    fn add_action(&mut self, name: &str, origin: Origin) {
        if !self.names.left_alone.iter().any(|it| it == name) {
            self.actions.add(name, origin);
        }
    }

    /// An action on which the source has sent a goal.
    fn watch(&mut self, action: &str) {
        self.add_action(
            action,
            if self.names.owns(action) { Origin::Known } else { Origin::Foreign },
        );
    }

    pub fn began(&mut self, standing: SourceMotion, now: Now) {
        if let MotionKind::Goal { action } = &standing.kind {
            if self.names.left_alone.contains(action) {
                return;
            }
            self.watch(action);
        }
        self.standing.begin(standing, &self.actions, now.mono_ms);
    }

    /// `step` is given only where the source does not say what it sends.
    pub fn work_started(&mut self, step: Option<AdmittedStep>, now: Now) {
        self.stopping.iter_mut().for_each(Stopping::supersede);
        if let Some(AdmittedStep { mission_id, must_finish }) = step {
            let (kind, mission_id) = (MotionKind::Inferred, Some(mission_id));
            let standing =
                SourceMotion { id: OWN_ID, kind, mission_id, by_operator: true, must_finish };
            self.standing.add(standing, None, now.mono_ms);
        }
    }

    pub fn attempt_ended(&mut self, mission_id: &str, is_retried: bool, now: Now) {
        self.standing.attempt_ended(mission_id);
        let scope = StopScope::Missions(vec![mission_id.into()]);
        let is_left =
            |entry: &Entry| is_retried && entry.action().is_some() && entry.is_covered_by(&scope);
        if !self.standing.stop(is_left, now.mono_ms).is_empty() {
            self.begin_stop(false, now);
        }
    }

    pub fn release(&mut self) {
        self.stopping.iter_mut().for_each(Stopping::supersede);
    }

    pub fn stop(&mut self, scope: &StopScope, now: Now) {
        if let StopScope::Missions(mission_ids) = scope {
            self.adopt_goals(mission_ids, now.mono_ms);
        }
        let covered = self.standing.stop(|entry| entry.is_covered_by(scope), now.mono_ms);
        let is_halt = *scope == StopScope::Halt;
        if covered.is_empty() && !is_halt {
            return;
        }
        let zeroes_all = is_halt || covered.contains(&MotionKind::Inferred);
        let usual = self.names.velocity.iter().filter(|_| zeroes_all);
        let usual = Vec::from_iter(
            usual.map(|topic| (topic.clone(), RosMessage::Zero { is_stamped: None })),
        );
        let published = covered.into_iter().filter_map(|kind| match kind {
            MotionKind::Published { topic, ending } => Some((topic, ending)),
            _ => None,
        });
        self.begin_stop(is_halt, now).publishes.extend(published.chain(usual));
        if is_halt {
            self.guess_actions();
            self.session.list_at_ms = now.mono_ms + FIRST_ROUNDS_EVERY_MS;
        }
    }

    /// Takes the goals that are shown as these missions for the source's own.
    fn adopt_goals(&mut self, mission_ids: &[String], now: u64) {
        for (action, known) in self.actions.busy() {
            let meant = known.goals.iter().filter(|goal| mission_ids.contains(&goal.mission_id));
            for goal in meant.filter(|goal| !self.standing.claims(goal.id)).collect::<Vec<_>>() {
                let (kind, mission_id) =
                    (MotionKind::Goal { action: action.clone() }, Some(goal.mission_id.clone()));
                let standing = SourceMotion {
                    id: OWN_ID,
                    kind,
                    mission_id,
                    by_operator: true,
                    must_finish: false,
                };
                self.standing.add(
                    standing,
                    Some((action.clone(), goal.id, Certainty::Certain)),
                    now,
                );
            }
        }
    }

    fn begin_stop(&mut self, is_halt: bool, now: Now) -> &mut Stopping {
        (self.stuck_connections, self.next_still_ms) = (0, 0);
        self.actions.forget_cancels();
        let stopping = Stopping::new(self.stopping.take(), is_halt, now);
        self.stopping.insert(stopping)
    }

    pub fn handle_driver_event(&mut self, event: DriverEvent, now: Now) {
        let now_ms = now.mono_ms;
        match event {
            DriverEvent::Connected => {
                self.connection.opened(now_ms);
                self.session = Subscriptions::default();
                self.actions.reconnected();
                self.stopping.iter_mut().for_each(Stopping::reconnected);
            }
            DriverEvent::Lost(cause) => self.connection.lost(shortened(cause), now_ms),
            DriverEvent::ProbeAnswered(number) => {
                self.connection.answered(number, now_ms);
                if self.stopping.as_mut().is_some_and(|stop| stop.probe_answered(number, now_ms)) {
                    self.report_sent(
                        true,
                        self.stopping.as_ref().and_then(Stopping::what_was_sent),
                    );
                }
            }
            DriverEvent::Actions(names) => self.listed(names),
            DriverEvent::Odometry(odometry) => {
                if !self.senses.odometry(odometry, self.connection.heard_since_ms, now) {
                    self.complain(
                        format!("{} holds numbers that are not finite", self.names.odometry),
                        now_ms,
                    );
                }
                self.odometry_came(now_ms);
            }
            DriverEvent::Battery(charge) => self.senses.battery(charge, now),
            DriverEvent::Goals { action, goals } => {
                let changes = self.actions.status(&action, &goals, now);
                self.follow(changes, now);
            }
            DriverEvent::CancelAnswered { action, is_served } => {
                self.actions.cancel_answered(&action, is_served)
            }
            DriverEvent::Unreadable(cause) => self.complain(cause, now_ms),
        }
    }

    /// The first stands for a while, so that a stream of them is not a stream of events.
    fn complain(&mut self, cause: String, now: u64) {
        self.complaint.get_or_insert((shortened(cause), now));
    }

    fn follow(&mut self, changes: Vec<Change>, now: Now) {
        // Of goals that are first seen together, the source's is most likely the newest.
        let mut is_late = false;
        changes.iter().rev().for_each(|change| is_late |= self.standing.follow(change));
        for Change { action, goal, stage } in changes {
            if !self.actions.get(&action).is_some_and(|known| known.is_own()) {
                continue;
            }
            let was_in_flight =
                |stop: &Stopping| stop.is_halt && now.mono_ms < stop.began_ms + IN_FLIGHT_MS;
            is_late |=
                stage == GoalStage::Started && self.stopping.as_ref().is_some_and(was_in_flight);
            let (mission_id, robot_id, started_at) =
                (goal.mission_id, self.id.clone(), goal.started_at);
            self.reports.push(RobotLinkEvent::Goal(ObservedGoal {
                mission_id,
                robot_id,
                action,
                started_at,
                stage,
            }));
        }
        match &mut self.stopping {
            Some(stopping) if !stopping.is_finished => stopping.next_round_ms = now.mono_ms,
            Some(stopping) if is_late => stopping.take_up_again(now),
            _ => {}
        }
    }

    /// Does all that is due, and tells what has changed.
    pub fn advance(&mut self, now: Now, outputs: &mut Vec<RobotLinkOutput>) {
        self.now_ms = now.mono_ms;
        self.keep_connected(now.mono_ms);
        // A stop goes ahead of all else, on a new connection too.
        self.see_to_stop(now);
        if self.connection.is_open() {
            self.listen(now);
        }
        let senses = &self.senses;
        self.standing.prune(|from_ms| senses.still_for_ms(from_ms, now.mono_ms), now.mono_ms);
        self.complaint.take_if(|(_, at)| now.mono_ms >= *at + COMPLAINT_MS);

        let robot_id = || self.id.clone();
        outputs.extend(
            self.commands
                .drain(..)
                .map(|command| RobotLinkOutput::Command { robot_id: robot_id(), command }),
        );
        let telemetry = self.senses.take_report(now.mono_ms);
        let telemetry = telemetry
            .map(|telemetry| RobotLinkEvent::Telemetry { robot_id: robot_id(), telemetry });
        let status = self.take_status(now.mono_ms);
        outputs.extend(
            telemetry
                .into_iter()
                .chain(status)
                .chain(self.reports.drain(..))
                .map(RobotLinkOutput::Report),
        );
    }

    fn keep_connected(&mut self, now: u64) {
        let is_stopping = self.active_stop().is_some();
        let time_limit = self.timing.cancel_ms << self.stuck_connections.min(5);
        let is_stuck =
            is_stopping && self.actions.unanswered_ms().is_some_and(|at| now >= at + time_limit);
        let has_gone_quiet = self.session.has_odometry
            && self.senses.received_ms().is_some_and(|at| now >= at + ODOMETRY_SILENCE_MS);
        if self.connection.is_open() && (is_stuck || has_gone_quiet) {
            self.stuck_connections += u32::from(is_stuck);
            self.commands.push(self.connection.redial(now));
        }
        self.commands.extend(self.connection.dial(is_stopping, now));
    }

    fn see_to_stop(&mut self, now: Now) {
        let missing_word = self.missing_word(now.mono_ms);
        let Some(stopping) = self.stopping.as_mut().filter(|stopping| !stopping.is_finished) else {
            return self.is_busy = false;
        };
        let scene = &mut Scene {
            actions: &mut self.actions,
            standing: &mut self.standing,
            senses: &self.senses,
            now,
        };
        let was_undelivered = stopping.state() == StopState::Undelivered;
        let fault =
            self.connection.fault.as_ref().map(|fault| format!("{}: {fault}", self.endpoint));
        stopping.judge(scene, fault.as_deref(), missing_word);
        if !stopping.is_finished
            && self.connection.is_open()
            && stopping.next_round_ms <= now.mono_ms
        {
            let round = stopping.round(scene);
            self.commands.extend(round.commands);
            if stopping.receipt.is_none() {
                let (number, probe) = self.connection.probe(now.mono_ms);
                stopping.receipt = Some(number);
                self.commands.push(probe);
            }
            self.reports.extend(round.widened.into_iter().map(|action| {
                let message = format!("the cancel of one goal did not take effect, so every goal of {action} is cancelled");
                RobotLinkEvent::Notice(Notice { robot_id: Some(self.id.clone()), ..Notice::new(Level::Warning, message) })
            }));
        }
        self.is_busy = stopping.needs_time(scene);
        match stopping.progress() {
            Some(stop) if stop.state == StopState::Undelivered && !was_undelivered => {
                self.report_sent(false, stop.detail)
            }
            // A confirmed robot must not go on reading as moving.
            _ if stopping.is_finished => self.next_still_ms = 0,
            _ => {}
        }
    }

    fn report_sent(&mut self, ok: bool, detail: Option<String>) {
        self.reports.push(RobotLinkEvent::StopSent(StopSent {
            robot_id: self.id.clone(),
            ok,
            detail,
        }));
    }
}

fn shortened(mut text: String) -> String {
    shorten_text(&mut text, limits::ID_BYTES);
    text
}
